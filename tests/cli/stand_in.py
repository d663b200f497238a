"""A stand-in for the API server, which holds what the components render and the pods that a test gives them."""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

from raycomponents import from_config, testing

LONG_AGO = "2020-01-01T00:00:00Z"
READY = {
    "phase": "Running",
    "podIP": "192.0.2.1",
    "conditions": [{"type": "Ready", "status": "True"}],
    "container": {"ready": True, "state": {"running": {}}},
}


def waiting(reason, message=""):
    return {"phase": "Pending", "container": {"state": {"waiting": {"reason": reason, "message": message}}}}


def exited(code, reason="Error", message="", phase="Running"):
    ended = {"exitCode": code, "reason": reason, "message": message}
    return {"phase": phase, "container": {"state": {"terminated": ended}}}


def unschedulable(message):
    return {"phase": "Pending", "conditions": [{"type": "PodScheduled", "status": "False", "message": message}]}


class StandIn(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.objects, self.calls, self.forbidden, self.logs = {}, [], set(), {}
        self.on_call = lambda method, path: None
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def deploy(self, **config):
        """Every workload gets its pods, all of them ready."""
        for each in testing.run(from_config, {"namespace": "ml", **config}).objects():
            added = self.add(json.loads(json.dumps(each.manifest, default=lambda secret: secret.value)))
            if added["kind"] in ("StatefulSet", "Deployment", "Job"):
                count = added["spec"].get("replicas", 1)
                added["status"] = {"replicas": count, "readyReplicas": count, "active": count}
                for ordinal in range(count):
                    self.add_pod(added, f"{added['metadata']['name']}-{ordinal}")

    def add(self, manifest):
        metadata = manifest["metadata"]
        manifest["metadata"] = {"namespace": "ml", "uid": metadata["name"], "creationTimestamp": LONG_AGO, **metadata}
        self.objects[f"{manifest['kind'].lower()}s/{metadata['name']}"] = manifest
        return manifest

    def add_pod(self, workload, name, status=READY, labels=None):
        template = workload["spec"]["template"]
        metadata = {"name": name, "labels": {**template["metadata"]["labels"], **(labels or {})}}
        self.add({"kind": "Pod", "metadata": metadata, "spec": {**template["spec"], "nodeName": "node"}})
        self.set_status(name, status)

    def set_status(self, name, status):
        pod = self.objects[f"pods/{name}"]
        main = {"name": pod["spec"]["containers"][0]["name"], "image": "an-image", **status.get("container", {})}
        pod["status"] = {**status, "containerStatuses": [main]}

    def add_refusal(self, kind, name, message, at=None):
        metadata = {"name": f"{name}.1", "creationTimestamp": at or time.strftime("%FT%TZ", time.gmtime())}
        about = {"kind": kind, "name": name}
        self.add({"kind": "Event", "metadata": metadata, "involvedObject": about, "message": message})

    def save_run(self, name, exit_code=None, final=True, **state):
        result = {"exit_code": exit_code, "reason": "why", "final": final}
        ended = {} if exit_code is None else {"result": result, "endedAt": time.time()}
        state = {"job": f"{name}-supervisor", "attempt": 1, "startedAt": 1, **ended, **state}
        self.annotations(f"configmaps/{name}-run")["raycomponents/run"] = json.dumps(state)

    def annotations(self, path):
        return self.objects[path]["metadata"].setdefault("annotations", {})

    def matching(self, namespace, resource, selector):
        terms = [term.partition("=") for term in selector.split(",") if term]
        return [
            each
            for path, each in list(self.objects.items())
            if path.startswith(f"{resource}/") and namespace in (None, each["metadata"]["namespace"])
            if all(_has_label(each, key, value) for key, _, value in terms)
        ]


def _has_label(resource, key, value):
    found = resource["metadata"].get("labels", {}).get(key)
    return found == value if value else found is not None


def _merge(target, patch):
    for key, value in patch.items():
        if isinstance(value, dict):
            _merge(target.setdefault(key, {}), value)
        else:
            target[key] = value


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        url, server = urlsplit(self.path), self.server
        before, _, after = url.path.partition("/namespaces/")
        namespace, path = after.split("/", 1) if after else (None, before.rpartition("/")[2])
        server.calls.append((self.command, path))
        server.on_call(self.command, path)
        if path.partition("/")[0] in server.forbidden:
            self._send(403, json.dumps({"message": f"{path} is forbidden"}))
        elif self.command == "PATCH":
            patch = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            _merge(server.objects[path.removesuffix("/scale")], patch)
            self._send(200, "{}")
        elif path.endswith("/log"):
            self._send(200, self._log(path.split("/")[1], dict(parse_qsl(url.query))))
        else:
            selector = dict(parse_qsl(url.query)).get("labelSelector", "")
            self._send(200, json.dumps({"items": server.matching(namespace, path, selector)}))

    do_PATCH = do_DELETE = do_GET

    def _log(self, pod, query):
        stamp = "2020-01-01T00:00:00.5Z " if query.get("timestamps") else ""
        return "".join(f"{stamp}{line}\n" for line in self.server.logs.get(pod, []))

    def _send(self, status, body):
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        pass

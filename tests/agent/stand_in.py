"""Just enough of a Kubernetes API server, on the loopback address, to put faults in the way of our client."""

import json
import threading
import time
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

from raycomponents.agent.kube import Api

LABELS = {
    "ray.io/cluster": "c",
    "ray.io/node-type": "worker",
    "raycomponents/pool": "floor",
    "raycomponents/node-type": "g.floor",
}
GROUP = {
    "metadata": {"name": "c-g", "namespace": "ns", "uid": "group"},
    "spec": {"template": {"metadata": {"labels": LABELS}, "spec": {}}},
}


class StandIn(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, account):
        super().__init__(("127.0.0.1", 0), Handler)
        self.account, self.token = account, "first"
        self.pods, self.events, self.calls = {}, [], []
        self.joined = []
        self.faults = []
        """What the next calls meet: a status, "stall", or "lost" for an answer that never arrives."""
        self.before_create = lambda: None
        self.room = 10**6
        (account / "namespace").write_text("ns")
        (account / "token").write_text(self.token)
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def server_close(self):
        """A thread that went on serving the closed socket would spin, and take a whole core."""
        self.shutdown()
        super().server_close()

    def api(self, **options):
        return Api(f"http://127.0.0.1:{self.server_port}", self.account, **{"patience": 5, **options})

    def add(self, name, labels=LABELS, phase="Running", **metadata):
        metadata = {"name": name, "uid": str(uuid.uuid4()), "labels": labels, **metadata}
        self.pods[name] = {"metadata": metadata, "spec": {}, "status": {"phase": phase, "podIP": "192.0.2.1"}}
        self.joined += [metadata["uid"]] if phase == "Running" else []
        return metadata["uid"]

    def answer(self, method, resource, name, body):
        if resource == "statefulsets":
            return 200, GROUP
        if resource == "events":
            self.events.append(body["message"])
            return 201, {}
        if method == "POST":
            return self.create(body)
        if method == "GET":
            return 200, {"items": list(self.pods.values())}
        if name not in self.pods:
            return 404, {"message": "not found"}
        if method == "PATCH":
            self.pods[name]["metadata"] |= body["metadata"]
        return 200, self.pods.pop(name) if method == "DELETE" else self.pods[name]

    def create(self, pod):
        self.before_create()
        name = pod["metadata"]["name"]
        if name in self.pods:
            return 409, {"message": "exists"}
        if len(self.pods) >= self.room:
            return 403, {"message": f'pods "{name}" is forbidden: exceeded quota: team'}
        self.add(phase="Pending", **pod["metadata"])
        self.pods[name]["spec"] = pod["spec"]
        return 201, {}

    def handle_error(self, *_):
        """A client that gave up on a stalled reply is no error."""


class Handler(BaseHTTPRequestHandler):
    def serve(self):
        server = self.server
        resource, _, name = urlsplit(self.path).path.partition("/namespaces/ns/")[2].partition("/")
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "null")
        server.calls.append(f"{self.command} {resource}")
        fault = server.faults.pop(0) if server.faults else None
        if self.headers["Authorization"] != f"Bearer {server.token}":
            fault = 401
        if fault == "stall":
            return time.sleep(1)
        status, answer = (
            (fault, {"message": "fault"})
            if isinstance(fault, int)
            else server.answer(self.command, resource, name, body)
        )
        if fault != "lost":
            self.send_response_only(status)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(answer).encode())
        return None

    do_GET = do_POST = do_PATCH = do_DELETE = serve

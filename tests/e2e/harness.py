"""Drives the real Pulumi CLI and kubectl, as a user would. Run under dev/env."""

import json
import os
import secrets
import shutil
import signal
import subprocess
import sys
import textwrap
import time
import urllib.error
import urllib.request
from pathlib import Path

import yaml

ROOT = Path(__file__).parents[2]
# The second is another name for the first, for tests that change an image.
IMAGE, RENAMED_IMAGE = {
    "newest": ("sandbox.local/ray:1", "rayproject/ray:2.61.0"),
    "oldest": ("sandbox.local/ray:oldest", "rayproject/ray:2.52.0"),
}[os.environ.get("RAYCOMPONENTS_TEST_RAY", "newest")]
INGRESS = "http://10.200.0.1"
# The node has two cores, so the pods ask for little of them.
SMALL = {"image": IMAGE, "resources": {"requests": {"cpu": "20m", "memory": "64Mi"}}}

ON_EVERY_WORKER = (ROOT / "tests/e2e/on_every_worker.py").read_text()


def heed_ctrl_c():
    """A run in the background ignores Ctrl-C, and so would its children.

    Tests interrupt commands with that signal. Pulumi stops its plugins with it, and waits five seconds for a deaf one.
    """
    signal.signal(signal.SIGINT, signal.default_int_handler)


def ray_cluster(workers=1, **more):
    """A head that takes no tasks, and a group named cpu."""
    groups = {"cpu": {"replicas": workers, "cpu": 1, "memory": "2Gi"}} if workers else {}
    head = {"cpu": 2, "memory": "4Gi", "rayStartParams": {"num-cpus": 0}}
    return {**SMALL, "head": head, "workerGroups": groups, "readyTimeoutSeconds": 90, **more}


def mpi_job(command, image="openmpi4", workers=2, **more):
    return {"image": f"sandbox.local/mpi:{image}", "command": command, "worker": {"replicas": workers}, **more}


def eventually(check, seconds=60, what=None):
    """Returns the first result of `check` that is true."""
    give_up = time.monotonic() + seconds
    while not (result := check()):
        assert time.monotonic() < give_up, f"not within {seconds} s: {what or check}"
        time.sleep(0.25)
    return result


def run(*command, check=True, timeout=180, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=timeout, **options)
    assert not check or done.returncode == 0, f"{command[:6]} exited {done.returncode}\n{done.stdout}\n{done.stderr}"
    return done


def last_printed(output):
    """Ray 2.52 adds warnings of its own to what a driver prints."""
    return [line for line in output.splitlines() if "(raylet)" not in line][-1]


def http(url, headers=None, data=None, timeout=10):
    """The status and the body. Status 0 means no answer."""
    request = urllib.request.Request(url, data, headers or {})
    try:
        with urllib.request.urlopen(request, timeout=timeout) as response:
            return response.status, response.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()
    except OSError as error:
        return 0, str(error)


class Namespace:
    def __init__(self, prefix="test", labels=None):
        self.name = f"{prefix}-{secrets.token_hex(3)}"
        self.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": self.name, "labels": labels or {}}})

    @classmethod
    def existing(cls, name):
        namespace = cls.__new__(cls)
        namespace.name = name
        return namespace

    def kubectl(self, *arguments, **options):
        return run("kubectl", "-n", self.name, *arguments, **options).stdout

    def apply(self, *objects):
        self.kubectl("apply", "-f", "-", input=yaml.safe_dump_all(objects))

    def get(self, kind, name):
        return json.loads(self.kubectl("get", kind, name, "-o", "json", "--ignore-not-found") or "null")

    def all(self, kinds, selector=""):
        return json.loads(self.kubectl("get", kinds, "-l", selector, "-o", "json"))["items"]

    def names(self, kinds, selector=""):
        return sorted(each["metadata"]["name"] for each in self.all(kinds, selector))

    def lives(self, selector=""):
        """By pod name, something that changes when the pod is replaced or a container restarts.

        A deleted pod that has ended is left out: the API lists it for a moment longer, and it goes by itself.
        """
        return {
            pod["metadata"]["name"]: (
                pod["metadata"]["uid"],
                sum(status["restartCount"] for status in pod["status"].get("containerStatuses", [])),
            )
            for pod in self.all("pods", selector)
            if not ("deletionTimestamp" in pod["metadata"] and pod["status"]["phase"] in ("Succeeded", "Failed"))
        }

    def is_ready(self, pod):
        conditions = (self.get("pod", pod) or {}).get("status", {}).get("conditions", [])
        return any(each["type"] == "Ready" and each["status"] == "True" for each in conditions)

    def logs(self, selector):
        """Of all matching pods, oldest first."""
        pods = sorted(self.all("pods", selector), key=lambda pod: pod["metadata"]["creationTimestamp"])
        return "".join(self.kubectl("logs", pod["metadata"]["name"], check=False) for pod in pods)

    def python(self, pod, code, *arguments, **options):
        """The last line that the code prints, as JSON."""
        output = self.kubectl("exec", pod, "--", "python3", "-c", textwrap.dedent(code), *arguments, **options)
        return json.loads(last_printed(output))

    def start_python(self, pod, code):
        command = ["kubectl", "-n", self.name, "exec", pod, "--", "python3", "-uc", textwrap.dedent(code)]
        return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True)

    def hosts_of_tasks(self, cluster, expected=0):
        """Runs a task on every worker, once `expected` have joined."""
        return self.python(f"{cluster}-head-0", ON_EVERY_WORKER, str(expected))

    def state_of(self, job):
        return json.loads(self.get("configmap", f"{job}-run")["metadata"]["annotations"].get("raycomponents/run", "{}"))

    def result_of(self, job, seconds=120):
        return eventually(lambda: self.state_of(job).get("result"), seconds, f"the end of {job}")

    def evict(self, pod):
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}}
        url = f"/api/v1/namespaces/{self.name}/pods/{pod}/eviction"
        self.kubectl("create", "--raw", url, "-f", "-", input=json.dumps(eviction))

    def start_pod(self, name, command=("sleep", "infinity"), image=IMAGE, config_map=None):
        """A pod that is none of ours."""
        container = {"name": name, "image": image, "command": list(command)}
        spec = {"containers": [container], "terminationGracePeriodSeconds": 0}
        if config_map:
            container["volumeMounts"] = [{"name": config_map, "mountPath": f"/{config_map}"}]
            spec["volumes"] = [{"name": config_map, "configMap": {"name": config_map}}]
        self.apply({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec})
        eventually(lambda: self.is_ready(name))

    def reaches(self, pod, host, port):
        code = f"import socket; s = socket.socket(); s.settimeout(2); print(s.connect_ex(({host!r}, {port})))"
        return self.python(pod, code) == 0

    def leftovers(self):
        kinds = "po,sts,deploy,jobs,cronjobs,svc,cm,secrets,sa,roles,rolebindings,netpol,ing,pvc"
        return [f"{each['kind']}/{each['metadata']['name']}" for each in self.all(kinds, "raycomponents/kind")]

    def describe(self):
        """For a failed test's report."""
        logs = [
            f"--- {pod}\n{self.kubectl('logs', pod, '--tail=15', '--all-containers', check=False)}"
            for pod in self.names("pods")
        ]
        events = self.kubectl("get", "events", "--field-selector=type=Warning,reason!=Unhealthy", check=False)
        return "\n".join([self.kubectl("get", "pods,jobs,statefulsets", check=False), events[-3000:], *logs])

    def remove(self):
        self.kubectl("delete", "statefulsets,deployments,cronjobs,jobs,pods", "--all", "--wait=false", check=False)
        run("kubectl", "delete", "namespace", self.name, "--wait=false")


class Stack:
    """A copy of the project with a stack and a backend of its own."""

    def __init__(self, folder, namespace, program=ROOT, name="test"):
        self.folder, self.namespace, self.name = Path(folder), namespace, name
        self.folder.mkdir(exist_ok=True)
        if program == ROOT:
            for file in ("Pulumi.yaml", "__main__.py"):
                shutil.copy(ROOT / file, self.folder)
        else:
            shutil.copytree(program, self.folder, dirs_exist_ok=True)
        (self.folder / ".venv").symlink_to(sys.prefix)
        self.env = {**os.environ, "PULUMI_BACKEND_URL": f"file://{self.folder}"}
        self._file = self.folder / f"Pulumi.{name}.yaml"
        self.pulumi("stack", "init", name)

    def configure(self, **config):
        """Replaces the stack's config, all but its secrets."""
        saved = yaml.safe_load(self._file.read_text())
        kept = {key: value for key, value in saved.get("config", {}).items() if key == "raycomponents:secrets"}
        given = {f"raycomponents:{key}": value for key, value in {"namespace": self.namespace.name, **config}.items()}
        self._file.write_text(yaml.safe_dump({**saved, "config": {**kept, **given}}))
        return self

    def set(self, path, value, *flags):
        self.pulumi("config", "set", "--path", *flags, path, "--", str(value))
        return self

    def write(self, files):
        for name, content in files.items():
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name).write_text(textwrap.dedent(content))
        return self

    def command(self, *arguments):
        return ["pulumi", "--non-interactive", "--color=never", *arguments]

    def pulumi(self, *arguments, **options):
        return run(*self.command(*arguments), cwd=self.folder, env=self.env, **options)

    def up(self, *flags, **options):
        return self.pulumi("up", "--yes", "--skip-preview", *flags, **options).stdout

    def start_up(self, *flags, **options):
        command = self.command("up", "--yes", "--skip-preview", *flags)
        output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        return subprocess.Popen(command, cwd=self.folder, env=self.env, **output, **options)

    def failing_up(self, *flags):
        done = self.pulumi("up", "--yes", "--skip-preview", *flags, check=False)
        assert done.returncode != 0, done.stdout
        return done.stdout + done.stderr

    def assert_settled(self):
        """A second `up --refresh` changes nothing, in Pulumi's view and in the cluster."""
        before = self.namespace.lives()
        self.up("--refresh", "--expect-no-changes")
        assert self.namespace.lives() == before

    def outputs(self):
        return json.loads(self.pulumi("stack", "output", "--json", "--show-secrets").stdout)

    def destroy(self):
        self.pulumi("destroy", "--yes", "--skip-preview")
        assert self.namespace.leftovers() == []


def changed(before, after):
    """The pods that are new, gone or restarted."""
    return sorted(name for name in {*before, *after} if before.get(name) != after.get(name))

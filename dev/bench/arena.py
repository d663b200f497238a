"""The work that every contender does, and how its end is seen. Each is timed to the same event."""

import json
import os
import subprocess
import time
import urllib.request
from contextlib import contextmanager
from pathlib import Path

from tests.e2e.harness import IMAGE, Namespace, http

MPI_IMAGE = "sandbox.local/mpi:openmpi4"
MPIRUN = ["mpirun", "hostname"]
# Small requests, so that all pods fit on the one node.
HEAD_SIZE = {"requests": {"cpu": "100m", "memory": "128Mi"}, "limits": {"cpu": "2", "memory": "4Gi"}}
WORKER_SIZE = {"requests": {"cpu": "100m", "memory": "128Mi"}, "limits": {"cpu": "1", "memory": "2Gi"}}
RAY_IMAGE = IMAGE
CODE = {
    "job.py": "import ray\nprint(ray.get(ray.remote(lambda: 42).remote()))\n",
    "hello.py": "from ray import serve\napp = serve.deployment(name='hello')(lambda request: 'hello').bind()\n",
}
SERVE_CONFIG = {"applications": [{"name": "default", "import_path": "hello:app"}]}

DEMAND = """
    import time, ray
    ray.init(log_to_driver=False)
    started = time.monotonic()
    ray.get(ray.remote(lambda: 42).remote())
    print(time.monotonic() - started)
"""
EIGHT = """
    import time, ray
    ray.init(log_to_driver=False)
    started = time.monotonic()
    ray.get(ray.util.placement_group([{"CPU": 1}] * 8).ready())
    print(time.monotonic() - started)
"""
# The proportional set size counts shared pages once.
AUTOSCALER_MEMORY = """
    import ray, psutil
    mine = [each for each in psutil.process_iter() if each.pid != psutil.Process().pid]
    print(sum(each.memory_full_info().pss for each in mine) / 2**20)
"""


@contextmanager
def api_proxy():
    """Looking through one long-lived proxy takes far less from the two cores than running kubectl each time."""
    with subprocess.Popen(["kubectl", "proxy", "--port=0"], stdout=subprocess.PIPE, text=True) as proxy:
        try:
            yield f"http://{proxy.stdout.readline().split()[-1]}"
        finally:
            proxy.terminate()


class Arena(Namespace):
    """A fresh namespace for one trial."""

    def __init__(self, api):
        super().__init__("bench")
        self._api = api
        self.apply({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "code"}, "data": CODE})

    def look(self, group, resource, selector=""):
        url = f"{self._api}/{group}/namespaces/{self.name}/{resource}?labelSelector={selector}"
        with urllib.request.urlopen(url) as response:
            return json.load(response)["items"]

    def ready(self, selector):
        return [
            pod["metadata"]["name"]
            for pod in self.look("api/v1", "pods", selector)
            if "deletionTimestamp" not in pod["metadata"]
            and {"type": "Ready", "status": "True"}.items()
            <= next((each for each in pod["status"].get("conditions", []) if each["type"] == "Ready"), {}).items()
        ]

    def head(self):
        """Once its container runs."""
        for pod in self.look("api/v1", "pods", "ray.io/node-type=head"):
            if pod["status"]["phase"] == "Running" and "deletionTimestamp" not in pod["metadata"]:
                return pod["metadata"]["name"]
        return None

    def launchers(self):
        return [pod["status"] for pod in self.look("api/v1", "pods", "training.kubeflow.org/job-role=launcher")]

    def mpirun_ended_well(self):
        containers = (each for status in self.launchers() for each in status.get("containerStatuses", []))
        return any(each["state"].get("terminated", {}).get("exitCode") == 0 for each in containers)

    def launcher_succeeded(self):
        return any(status["phase"] == "Succeeded" for status in self.launchers())

    def serves(self):
        services = [each for each in self.look("api/v1", "services") if each["metadata"]["name"] == "b-serve-svc"]
        return services and http(f"http://{services[0]['spec']['clusterIP']}:8000", timeout=0.5)[1] == "hello"

    def clear(self):
        """Leaves the machine idle for the next trial."""
        self.kubectl("delete", "rayservices,rayjobs,rayclusters,mpijobs", "--all", check=False)
        self.remove()
        self.kubectl("delete", "pods", "--all", "--grace-period=1", check=False)
        wait_for_quiet()


def wait_for_quiet():
    """Pods that have left the API are still being torn down, which would count against whoever is next."""

    def idle_seconds():
        return float(Path("/proc/uptime").read_text().split()[1]) / os.cpu_count()

    def is_quiet():
        before = idle_seconds()
        time.sleep(0.5)
        return idle_seconds() - before > 0.4

    seconds_until(is_quiet)


def seconds_until(done, start=lambda: None, limit=240):
    started = time.monotonic()
    start()
    while not done():
        if time.monotonic() - started > limit:
            raise TimeoutError(f"not within {limit} s")
        time.sleep(0.1)
    return time.monotonic() - started

"""How each contender is asked for the same work."""

import json
import os
import tempfile

import yaml

from tests.e2e.harness import ROOT, Stack

from .arena import HEAD_SIZE, MPI_IMAGE, MPIRUN, RAY_IMAGE, SERVE_CONFIG, WORKER_SIZE


class Ours:
    """With its defaults, token authentication and NetworkPolicy included. Timed from the start of `pulumi up`."""

    name = "raycomponents"
    autoscaler = ("raycomponents/role=autoscaler", "helper")

    def __init__(self, arena):
        self.arena, self._folder = arena, tempfile.TemporaryDirectory()
        self.stack = Stack(self._folder.name, arena)
        self._up = None

    @classmethod
    def start(cls):
        """There is no operator to start."""

    def cluster_spec(self, floor, ceiling):
        counts = {"replicas": floor, **({"maxReplicas": ceiling} if ceiling > floor else {})}
        return {
            "image": RAY_IMAGE,
            "env": {"PYTHONPATH": "/code"},
            "volumes": {"/code": {"configMap": "code"}},
            "head": {"resources": HEAD_SIZE, "rayStartParams": {"num-cpus": 0}},
            "workerGroups": {"cpu": {**counts, "resources": WORKER_SIZE}},
        }

    def cluster(self, floor, ceiling):
        return self._prepared(rayClusters={"b": self.cluster_spec(floor, ceiling)})

    def job(self):
        return self._prepared(rayJobs={"b": {"entrypoint": "python /code/job.py", "cluster": self.cluster_spec(1, 1)}})

    def job_succeeded(self):
        records = self.arena.look("api/v1", "configmaps", "raycomponents/name=b")
        states = (json.loads(each["metadata"]["annotations"].get("raycomponents/run", "{}")) for each in records)
        return any(state.get("result", {}).get("exit_code") == 0 for state in states)

    def service(self):
        return self._prepared(rayServices={"b": {"serveConfig": SERVE_CONFIG, "cluster": self.cluster_spec(1, 1)}})

    def mpi(self, workers):
        return self._prepared(mpiJobs={"b": {"image": MPI_IMAGE, "command": MPIRUN, "worker": {"replicas": workers}}})

    def settle(self):
        output = self._up.communicate()[0]
        assert self._up.returncode == 0, output

    def _prepared(self, **config):
        # The operators are running when their clock starts. This has Pulumi's files in memory when ours does.
        self.stack.configure(**config).pulumi("preview")
        return lambda: setattr(self, "_up", self.stack.start_up())


class Operators:
    """KubeRay 1.8.0 and mpi-operator 0.8.2 with their defaults, already running. Timed from `kubectl apply`."""

    name = "operator"
    autoscaler = ("ray.io/node-type=head", "autoscaler")
    operator_env = {}
    node_env = {}
    probe = {}
    autoscaler_env = {}
    job_options = {}
    mpi_options = {}

    def __init__(self, arena):
        self.arena = arena

    @classmethod
    def start(cls):
        # Its output is not captured: the operators would hold the pipe open.
        assert os.spawnve(os.P_WAIT, ROOT / "dev/peers", ["peers", "restart"], {**os.environ, **cls.operator_env}) == 0

    def cluster_spec(self, floor, ceiling):
        def template(size):
            container = {
                "name": "ray",
                "image": RAY_IMAGE,
                "resources": size,
                "env": _env({"PYTHONPATH": "/code", **self.node_env}),
                "volumeMounts": [{"name": "code", "mountPath": "/code"}],
                **self.probe,
            }
            return {"spec": {"containers": [container], "volumes": [{"name": "code", "configMap": {"name": "code"}}]}}

        group = {"groupName": "cpu", "replicas": floor, "minReplicas": floor, "maxReplicas": ceiling}
        # Its default limits, with a request that leaves room for eight workers.
        size = {"requests": {"cpu": "50m", "memory": "64Mi"}, "limits": {"cpu": "500m", "memory": "512Mi"}}
        return {
            "rayVersion": "2.61.0",
            "enableInTreeAutoscaling": ceiling > floor,
            "autoscalerOptions": {"resources": size, "env": _env(self.autoscaler_env)},
            "headGroupSpec": {"rayStartParams": {"num-cpus": "0"}, "template": template(HEAD_SIZE)},
            "workerGroupSpecs": [{**group, "template": template(WORKER_SIZE)}],
        }

    def cluster(self, floor, ceiling):
        return self._prepared("ray.io/v1", "RayCluster", self.cluster_spec(floor, ceiling))

    def job(self):
        spec = {"entrypoint": "python /code/job.py", "rayClusterSpec": self.cluster_spec(1, 1), **self.job_options}
        return self._prepared("ray.io/v1", "RayJob", spec)

    def job_succeeded(self):
        return self.arena.look("apis/ray.io/v1", "rayjobs")[0].get("status", {}).get("jobStatus") == "SUCCEEDED"

    def service(self):
        cluster = self.cluster_spec(1, 1)
        return self._prepared(
            "ray.io/v1", "RayService", {"serveConfigV2": yaml.safe_dump(SERVE_CONFIG), "rayClusterConfig": cluster}
        )

    def mpi(self, workers):
        def role(replicas, **container):
            return {
                "replicas": replicas,
                "template": {"spec": {"containers": [{"name": "mpi", "image": MPI_IMAGE, **container}]}},
            }

        # What the operator's own images have built in.
        sshd = "mkdir -p /run/sshd && exec /usr/sbin/sshd -De -h /root/.ssh/id_rsa -o StrictModes=no"
        ssh = "-o ConnectionAttempts=10 -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null"
        mpirun = ["mpirun", "--allow-run-as-root", "--bind-to", "none", "--mca", "plm_rsh_args", ssh, *MPIRUN[1:]]
        roles = {"Launcher": role(1, command=mpirun), "Worker": role(workers, command=["sh", "-c", sshd])}
        return self._prepared("kubeflow.org/v2beta1", "MPIJob", {"mpiReplicaSpecs": roles, **self.mpi_options})

    def settle(self):
        pass

    def _prepared(self, api_version, kind, spec):
        return lambda: self.arena.apply(
            {"apiVersion": api_version, "kind": kind, "metadata": {"name": "b"}, "spec": spec}
        )


class TunedOperators(Operators):
    """With every documented setting that we know to make them quicker."""

    name = "operator, tuned"
    operator_env = {"ENABLE_INIT_CONTAINER_INJECTION": "false"}
    node_env = {"RAY_raylet_liveness_self_check_interval_ms": "1000"}
    probe = {"readinessProbe": {"httpGet": {"path": "/api/healthz", "port": 52365}, "periodSeconds": 1}}
    autoscaler_env = {"AUTOSCALER_UPDATE_INTERVAL_S": "1"}
    job_options = {"submissionMode": "HTTPMode"}
    mpi_options = {"launcherCreationPolicy": "WaitForWorkersReady"}


def _env(values):
    return [{"name": name, "value": value} for name, value in values.items()]

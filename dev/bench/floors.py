"""What the same work costs with no operator and none of our code."""

import json
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from tests.e2e.harness import Stack

from .arena import MPI_IMAGE, seconds_until
from .report import FLOOR, PLAIN
from .trials import CLUSTER, DEMAND_ROW, EIGHT_ROW, JOB, MPI, SERVICE

_START = "ray start --object-store-memory=1000000000"


def bare_commands(arena):
    """The bare commands, in pods that are already running: no pod start, no Pulumi."""
    workers = [f"bare-{index}" for index in range(8)]
    for pod in ("bare", *workers):
        arena.start_pod(pod, config_map="code")
    arena.start_pod("mpi", image=MPI_IMAGE)
    join = f"{_START} --num-cpus=1 --address={arena.get('pod', 'bare')['status']['podIP']}:6379"
    head = (["bare"], f"{_START} --head --num-cpus=0")
    serve = "serve deploy hello:app; until wget -qO- localhost:8000; do sleep 0.1; done"

    def in_turn(*steps):
        def shell(pod, line):
            arena.kubectl(
                "exec",
                pod,
                "--",
                "bash",
                "-ec",
                f"export PYTHONPATH=/code RAY_AUTH_MODE=disabled; ({line}) >/tmp/out 2>&1 || ! cat /tmp/out",
            )

        started = time.monotonic()
        with ThreadPoolExecutor(9) as threads:
            for pods, line in steps:
                list(threads.map(shell, pods, [line] * len(pods)))
        return time.monotonic() - started

    def stopped():
        in_turn((["bare", *workers], "pkill -9 -x 'raylet|gcs_server|python3|ray.*' || true; rm -rf /tmp/ray"))

    in_turn(head)
    yield EIGHT_ROW, in_turn((workers, join))
    stopped()
    yield CLUSTER, in_turn(head, (workers[:2], join))
    stopped()
    head_seconds, one_worker = in_turn(head), in_turn((workers[:1], join))
    yield DEMAND_ROW, one_worker
    yield JOB, head_seconds + one_worker + in_turn((["bare"], "python /code/job.py"))
    yield SERVICE, head_seconds + one_worker + in_turn((["bare"], serve))
    stopped()
    for size in (4, 32):
        # Open MPI now and then hangs with many ranks in one pod. That fails the trial, and should not hold up the rest.
        mpirun = f"timeout -k 1 10 mpirun --allow-run-as-root --oversubscribe -np {size} hostname"
        yield MPI.format(size), in_turn((["mpi"], mpirun))


# Pulumi waits for the StatefulSet to be ready before it makes the Job.
_PLAIN_PODS = """
    import json, pathlib, pulumi
    from pulumi_kubernetes.apps.v1 import StatefulSet
    from pulumi_kubernetes.batch.v1 import Job
    workers, launcher = json.loads(pathlib.Path("input.json").read_text())
    before = [StatefulSet("workers", **workers)] if workers["spec"]["replicas"] else []
    Job("launcher", **launcher, opts=pulumi.ResourceOptions(depends_on=before))
"""


def plain_pods(arena, workers):
    """An MPI job's steps with no MPI, ssh, volume or policy: all of it is Pulumi's time and the kubelet's."""

    def body(role, command, restart):
        labels = {"training.kubeflow.org/job-role": role}
        container = {"name": role, "image": MPI_IMAGE, "command": command}
        pod = {"containers": [container], "restartPolicy": restart, "automountServiceAccountToken": False}
        template = {"metadata": {"labels": labels}, "spec": pod}
        return {"metadata": {"namespace": arena.name}, "spec": {"template": template}}

    idle, launcher = body("worker", ["sleep", "infinity"], "Always"), body("launcher", ["true"], "Never")
    selector = {"matchLabels": idle["spec"]["template"]["metadata"]["labels"]}
    idle["spec"] |= {"replicas": workers, "selector": selector, "podManagementPolicy": "Parallel", "serviceName": "b"}
    with tempfile.TemporaryDirectory() as folder:
        stack = Stack(folder, arena).write({"__main__.py": _PLAIN_PODS, "input.json": json.dumps([idle, launcher])})
        stack.pulumi("preview")
        with stack.start_up() as up:
            seconds = seconds_until(arena.launcher_succeeded)
            output = up.communicate()[0]
        assert up.returncode == 0, output
    yield f"{workers} idle pods, then one that runs `true`" if workers else "One pod that runs `true`", seconds


FLOORS = [(FLOOR, bare_commands), *((PLAIN, partial(plain_pods, workers=workers)) for workers in (0, 4, 32))]

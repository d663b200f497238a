"""Each trial yields rows: a name and a figure."""

import subprocess
import time

from tests.e2e.harness import ON_EVERY_WORKER, run

from .arena import AUTOSCALER_MEMORY, DEMAND, EIGHT, MPI_IMAGE, seconds_until
from .contenders import Ours

CLUSTER = "Head and 2 workers ready"
RECOVERY = "Head deleted, to a task on every worker"
DEMAND_ROW = "Task that no node can hold, to its result"
EIGHT_ROW = "0 to 8 workers"
MEMORY = "Memory of an idle cluster's autoscaler (MB)"
JOB = "Ray job on its own cluster, to success"
SERVICE = "Service, to its first response"
MPI = "MPI job with {} workers, to success"


def cluster(who, arena):
    yield CLUSTER, seconds_until(lambda: len(arena.ready("ray.io/cluster")) == 3, who.cluster(2, 2))
    who.settle()

    def tasks_run():
        # Asking GCS's port first spares the cores a Python start for each look.
        wait = 'until (: </dev/tcp/127.0.0.1/8265) 2>/dev/null; do sleep 0.1; done; exec python3 -c "$0" 2'
        return (head := arena.head()) and "cpu" in arena.kubectl(
            "exec", head, "--", "bash", "-c", wait, ON_EVERY_WORKER, check=False
        )

    yield RECOVERY, seconds_until(tasks_run, lambda: arena.kubectl("delete", "pod", arena.head()))
    if isinstance(who, Ours):
        yield from day_two(who, arena)


def day_two(who, arena):
    def timed(action):
        return seconds_until(lambda: True, action)

    for command in (
        ["--help"],
        ["status"],
        ["nodes", "b"],
        ["logs", "b"],
        ["exec", "b", "--", "true"],
        ["validate"],
        ["render"],
        ["schema"],
    ):
        seconds = timed(lambda command=command: run("raycomponents", "-n", arena.name, *command, cwd=who.stack.folder))
        yield f"`raycomponents {command[0]}`", seconds
    yield "`up` with nothing to do", timed(who.stack.up)
    yield "2 to 3 workers by config", timed(who.stack.set("rayClusters.b.workerGroups.cpu.replicas", 3).up)
    yield (
        "A new image for 3 workers",
        timed(who.stack.set("rayClusters.b.workerGroups.cpu.image", "rayproject/ray:2.61.0").up),
    )
    yield "`destroy`", timed(lambda: who.stack.pulumi("destroy", "--yes", "--skip-preview"))


def _idle_autoscaling_cluster(who, arena):
    seconds_until(lambda: arena.ready("ray.io/node-type=head") and arena.ready(who.autoscaler[0]), who.cluster(0, 8))
    who.settle()
    time.sleep(2)  # KubeRay's autoscaler has no probe, and is still starting.


def demand(who, arena):
    _idle_autoscaling_cluster(who, arena)
    selector, container = who.autoscaler
    code = AUTOSCALER_MEMORY.replace("\n    ", "\n")
    yield MEMORY, float(arena.kubectl("exec", arena.ready(selector)[0], "-c", container, "--", "python3", "-c", code))
    yield DEMAND_ROW, arena.python(arena.head(), DEMAND)


def eight(who, arena):
    _idle_autoscaling_cluster(who, arena)
    yield EIGHT_ROW, arena.python(arena.head(), EIGHT)


def job(who, arena):
    yield JOB, seconds_until(who.job_succeeded, who.job())
    who.settle()


def service(who, arena):
    yield SERVICE, seconds_until(arena.serves, who.service())
    who.settle()


def mpi_4(who, arena, workers=4):
    yield MPI.format(workers), seconds_until(arena.launcher_succeeded, who.mpi(workers))
    who.settle()


def mpi_32(who, arena):
    yield from mpi_4(who, arena, 32)


TRIALS = [cluster, demand, eight, job, service, mpi_4, mpi_32]

_HEAD = "ray start --head --num-cpus=0 --object-store-memory=100000000"
_WORKER = "ray start --address=127.0.0.1:6379 --num-cpus=1 --object-store-memory=100000000"
_WORKERS = f"for n in $(seq {{}}); do {_WORKER} --dashboard-agent-listen-port=0 & done; wait"
_TASK = "python /code/job.py"
_SERVE = "cd /code; serve deploy hello:app; until wget -qO- localhost:8000; do sleep 0.1; done"
_FLOORS = {
    CLUSTER: ("", f"{_HEAD}; {_WORKERS.format(2)}"),
    DEMAND_ROW: (_HEAD, _WORKERS.format(1)),
    EIGHT_ROW: (_HEAD, _WORKERS.format(8)),
    JOB: ("", f"{_HEAD}; {_WORKERS.format(1)}; {_TASK}"),
    SERVICE: ("", f"{_HEAD}; {_WORKERS.format(1)}; {_SERVE}"),
    **{MPI.format(size): ("", f"mpirun --allow-run-as-root --oversubscribe -np {size} hostname") for size in (4, 32)},
}


def floor(arena):
    """The bare commands, in one pod that is already running: no Kubernetes, no Pulumi."""
    for index, (row, (before, timed)) in enumerate(_FLOORS.items()):
        pod = f"bare-{index}"
        arena.start_pod(pod, **({"image": MPI_IMAGE} if "mpirun" in timed else {}), config_map="code")

        def shell(line, pod=pod):
            command = [
                "kubectl",
                "-n",
                arena.name,
                "exec",
                pod,
                "--",
                "bash",
                "-ec",
                f"({line or ':'}) >/dev/null 2>&1",
            ]
            subprocess.run(command, check=True, timeout=120)

        shell(before)
        yield row, seconds_until(lambda: True, lambda timed=timed: shell(timed))
        arena.kubectl("delete", "pod", pod)

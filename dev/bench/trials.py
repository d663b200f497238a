"""Each trial yields rows: a name and a figure."""

import json
import subprocess
import time

from tests.e2e.harness import ON_EVERY_WORKER, ROOT, run

from .arena import AUTOSCALER_MEMORY, DEMAND, EIGHT, seconds_until
from .contenders import Ours

CLUSTER = "Head and 2 workers ready"
RECOVERY = "Head deleted, to a task on every worker"
DEMAND_ROW = "Task that no node can hold, to its result"
EIGHT_ROW = "0 to 8 workers"
MEMORY = "Memory of an idle cluster's autoscaler (MB)"
JOB = "Ray job on its own cluster, to success"
SERVICE = "Service, to its first response"
MPI = "MPI job with {} workers, to success"
MPI_EXIT = "MPI job with {} workers, to mpirun's exit"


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


def timed(action):
    return seconds_until(lambda: True, action)


def commands(who, *lines):
    for words in lines:
        line = ["raycomponents", "-n", who.arena.name, *words]
        yield f"`raycomponents {words[0]}`", timed(lambda line=line: run(*line, cwd=who.stack.folder))


def day_two(who, arena):
    yield from commands(who, ["--help"], ["status"], ["nodes", "b"], ["logs", "b"], ["exec", "b", "--", "true"])
    dashboard = ["raycomponents", "-n", arena.name, "dashboard", "b", "--port=0", "--client-port=0", "--json"]
    with subprocess.Popen(dashboard, stdout=subprocess.PIPE) as forward:
        yield "`raycomponents dashboard`, to its link", timed(lambda: json.loads(forward.stdout.readline()))
        forward.terminate()
    manifests = ROOT / "tests/importers/manifests/kuberay.yaml"
    yield from commands(who, ["validate"], ["render"], ["schema"], ["convert", manifests])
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
    to_exit = seconds_until(arena.mpirun_ended_well, who.mpi(workers))
    yield MPI.format(workers), to_exit + seconds_until(arena.launcher_succeeded)
    yield MPI_EXIT.format(workers), to_exit
    who.settle()
    if isinstance(who, Ours) and workers == 4:
        yield from commands(who, ["wait", "b"], ["stop", "b"])


def mpi_32(who, arena):
    yield from mpi_4(who, arena, 32)


TRIALS = [cluster, demand, eight, job, service, mpi_4, mpi_32]

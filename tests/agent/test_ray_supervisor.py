"""What the supervisor does when the head or the API misbehaves at the worst moment."""

from types import SimpleNamespace

import pytest

from raycomponents.agent.dashboard import Unreachable
from raycomponents.agent.driver_log import Echo
from raycomponents.agent.kube import ApiError
from raycomponents.agent.ray_supervisor import RayWork
from raycomponents.agent.supervisor import Run


class Head:
    """Runs attempt 1, and misses the first question."""

    def __init__(self):
        self.jobs, self.silent = {"/api/jobs/run-1": {"status": "RUNNING"}}, True

    def head(self):
        return True

    def find(self, path):
        if self.silent:
            self.silent = False
            raise Unreachable("timed out")
        return self.jobs.get(path)

    def call(self, method, path, **_):
        if path.endswith("/stop"):
            self.jobs[path.removesuffix("/stop")]["status"] = "STOPPED"
        return {"session_name": "the same"}


@pytest.fixture
def work():
    made = RayWork(SimpleNamespace(id="run", state={"attempt": 1}, options={}, api=None, pods=None))
    made._dashboard = Head()
    return made


def test_one_failed_request_does_not_leave_the_job_running(work):
    work.clear_away(retrying=False)
    assert work._dashboard.jobs["/api/jobs/run-1"]["status"] == "STOPPED"


def test_a_retry_first_stops_an_attempt_that_outlived_the_heads_silence(work):
    work._dashboard.silent, work._run.state["attempt"] = False, 2
    assert work._step() is None
    assert work._dashboard.jobs == {"/api/jobs/run-1": {"status": "STOPPED"}}


def test_a_workload_that_cannot_be_freed_does_not_hold_the_others():
    freed = []

    def scale(workload, _):
        if workload == "removed":
            raise ApiError(403, "forbidden")
        freed.append(workload)

    Run.scale_away(SimpleNamespace(api=SimpleNamespace(scale=scale)), ["removed", "gpus"])
    assert freed == ["gpus"]


@pytest.mark.parametrize("entrypoint", ["run --key hunter2", "done\n\nrun --key hunter2\n", "a\r\nrun hunter2 \u00e9"])
def test_the_entrypoint_is_left_out_of_the_log_wherever_that_is_cut(entrypoint):
    job = {"submission_id": "run-1", "entrypoint": entrypoint}
    lines = f"setting up\nRunning entrypoint for job run-1: {entrypoint}\ndone\n\n".encode().splitlines(keepends=True)
    for cut in range(len(lines)):
        echo, top, tail = Echo(job), b"".join(lines[:cut]), b"".join(lines[cut:])
        assert echo.removed_from(top) + echo.removed_from(tail) == b"setting up\ndone\n\n"
        assert b"hunter2" not in Echo(job).removed_from(tail)

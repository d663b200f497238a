import json

import pytest

from raycomponents.cli import stop
from tests.cli.stand_in import exited, waiting

PI = {"image": "mpi:1", "command": ["mpirun", "pi"], "worker": {"replicas": 2}}
ETL = {"entrypoint": "true", "cluster": {"image": "ray:1", "workerGroups": {"cpu": {"maxReplicas": 3}}}}


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(stop, "PATIENCE_SECONDS", 0)
    monkeypatch.setattr(stop, "SHARED_PATIENCE_SECONDS", 0)


@pytest.mark.parametrize(
    ("state", "phase", "code"),
    [
        ({}, "Pending", 0),
        ({"launched": 1}, "Running", 0),
        ({"launched": 1, "attempt": 2}, "Pending", 0),
        ({"exit_code": 0}, "Succeeded", 0),
        ({"exit_code": 130}, "Stopped", 0),
        ({"exit_code": 130, "final": False}, "Failed", 3),
        ({"exit_code": 7}, "Failed", 3),
        ({"exit_code": 7, "job": "an-earlier-run"}, "Pending", 0),
    ],
)
def test_phases(server, status, state, phase, code):
    server.deploy(mpiJobs={"pi": PI})
    server.save_run("pi", **state)
    assert status(exits=code)[0]["phase"] == phase


def test_queued(server, status):
    server.deploy(mpiJobs={"pi": PI})
    server.objects["pods/pi-worker-0"]["spec"]["schedulingGates"] = [{"name": "kueue.x-k8s.io/admission"}]
    assert status()[0]["phase"] == "Queued"


def test_a_schedule_before_its_first_run(server, status, cli):
    server.deploy(rayJobs={"etl": {**ETL, "schedule": "0 3 * * *"}})
    assert status()[0]["phase"] == "Scheduled"
    assert "no run to stop" in cli("stop", "etl").stdout


def test_wait_exits_with_the_jobs_code_and_prints_each_line_once(server, cli):
    server.deploy(rayJobs={"etl": ETL})
    log = server.logs["etl-supervisor-0"] = ["12:00:00 raycomponents: submitted", "same", "same"]

    def end_after_the_first_read(method, path):
        if path == "pods" and ("GET", "pods/etl-supervisor-0/log") in server.calls and len(log) == 3:
            log.extend(["\x1b[36mlast\x1b[0m", "12:00:01 raycomponents: The job failed: its last lines:", "last"])
            server.set_status("etl-supervisor-0", exited(1, phase="Failed"))
            server.save_run("etl", exit_code=7)

    server.on_call = end_after_the_first_read
    result = cli("wait", "etl", "--logs", exits=7)
    assert result.stdout == "same\nsame\nlast\n"
    assert "raycomponents: submitted" in result.stderr


def test_wait_says_what_holds_the_job_up(server, cli):
    server.deploy(mpiJobs={"pi": PI})
    server.set_status("pi-worker-1", waiting("ErrImagePull"))
    server.on_call = lambda *call: server.calls.count(("GET", "configmaps")) == 3 and server.save_run("pi", exit_code=0)
    assert "ImagePull: pi-worker-1" in cli("wait", "pi").stderr


def test_waits_own_failures_are_not_the_jobs(server, cli):
    server.deploy(mpiJobs={"pi": PI})
    assert "has not ended" in cli("wait", "pi", "--timeout", "0.01", exits=125).stderr
    assert "did you mean pi?" in cli("wait", "pie", exits=125).stderr
    server.objects["jobs/pi-supervisor"]["status"] = {"conditions": [{"type": "Failed", "status": "True"}]}
    assert "ended with no result" in cli("wait", "pi", exits=125).stderr


def test_following_a_log_ends_when_the_supervisor_has_ended_with_no_result(server, cli):
    server.deploy(rayJobs={"etl": ETL})
    server.logs["etl-supervisor-0"] = ["last"]
    server.set_status("etl-supervisor-0", exited(1, phase="Failed"))
    server.objects["jobs/etl-supervisor"]["status"] = {"conditions": [{"type": "Failed", "status": "True"}]}
    assert cli("logs", "etl", "-f").stdout == "last\n"


@pytest.mark.parametrize(("words", "code"), [("logs -f", 1), ("stop", 1), ("wait", 125), ("wait --logs", 125)])
def test_a_damaged_record_is_no_traceback(server, cli, words, code):
    server.deploy(mpiJobs={"pi": PI})
    server.annotations("configmaps/pi-run")["raycomponents/run"] = "[oops"
    assert "is not as we wrote it" in cli(*words.split(), "pi", exits=code).stderr


def test_stop_leaves_the_ending_to_a_supervisor_that_acts(server, cli):
    server.deploy(mpiJobs={"pi": PI})
    server.save_run("pi", launched=1)
    server.on_call = lambda method, path: method == "PATCH" and server.save_run("pi", exit_code=130)
    assert cli("stop", "pi").stderr == ""
    assert server.annotations("configmaps/pi-run")["raycomponents/stop"] == "pi-supervisor"
    assert ("PATCH", "jobs/pi-launcher") not in server.calls


def test_stop_frees_the_pods_when_the_supervisor_is_stuck(server, cli, impatient):
    server.deploy(mpiJobs={"pi": {**PI, "retries": 2}})
    assert json.loads(cli("stop", "pi", "--json").stdout)["phase"] == "Stopped"
    assert server.objects["statefulsets/pi-worker"]["spec"]["replicas"] == 0
    assert server.objects["jobs/pi-launcher"]["spec"]["backoffLimit"] == 0
    assert server.objects["pods/pi-launcher-0"]["spec"]["activeDeadlineSeconds"] == 1


def test_stop_never_scales_a_shared_cluster(server, cli, impatient):
    job = {"entrypoint": "true", "clusterName": "train"}
    server.deploy(rayClusters={"train": {"image": "ray:1"}}, rayJobs={"train": job})
    server.save_run("train", submitted=1, submissionId="the-id")
    assert "exec train -- ray job stop the-id" in cli("stop", "train", exits=1).stderr
    assert [path for method, path in server.calls if method != "GET"] == ["configmaps/train-run"]

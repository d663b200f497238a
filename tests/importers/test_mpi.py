import subprocess

import pytest

from tests.importers.samples import entry, mpi_job, notes, refusal

PLAIN = {"image": "app:1", "command": ["mpirun", "app"], "worker": {"replicas": 2}}
TWO_GPUS = {"resources": {"limits": {"nvidia.com/gpu": 2}}}


@pytest.mark.parametrize(
    "worker",
    [
        {"command": ["/usr/sbin/sshd"], "args": ["-De", "-f", "/home/me/config"]},
        {"args": ["sleep", "infinity"]},
        {"command": ["bash", "-c", "tail -f /dev/null"]},
        {"command": ["sh", "-c", "/usr/sbin/sshd && sleep 365d"]},
    ],
)
def test_a_command_that_only_keeps_a_worker_up_is_dropped_with_a_note(worker):
    assert entry(mpi_job(worker=worker)) == PLAIN
    assert "our own sshd keeps each worker up" in notes(mpi_job(worker=worker))


def test_any_other_worker_command_is_kept():
    command = ["sh", "-c", "pip install x && sleep infinity"]
    assert entry(mpi_job(worker={"command": command}))["worker"]["command"] == command


def test_steps_before_sshd_run_on_workers_alone():
    converted = entry(mpi_job(worker={"command": ["/bin/sh", "-c", "echo 'a b'; exec /usr/sbin/sshd -De"]}))
    outputs = [
        subprocess.check_output(["/bin/sh", "-c", converted["setup"]], env=env, text=True)
        for env in (converted["worker"]["env"], {})
    ]
    assert outputs == ["a b\n", ""]


def test_a_launcher_without_a_command_keeps_its_entrypoint():
    converted = entry(mpi_job({"args": ["mpirun", "app"]}))
    assert (converted["args"], "command" in converted) == (["mpirun", "app"], False)


@pytest.mark.parametrize(
    ("launcher", "worker", "note"),
    [
        ("command", {"args": ["serve"]}, "args: skips the image's entrypoint"),
        ("command", {"args": ["/usr/sbin/sshd", "-De"]}, "args: skips the image's entrypoint"),
        ("command", {"command": ["serve"], "args": ["-v"]}, None),
        ("command", {}, None),
        ("args", {"command": ["/usr/sbin/sshd"]}, "command: no longer replaces the image's entrypoint"),
        ("args", {"command": ["serve"]}, None),
        ("args", {"args": ["/usr/sbin/sshd", "-De"]}, None),
    ],
)
def test_a_change_in_whether_a_workers_entrypoint_runs_is_noted(launcher, worker, note):
    noted = notes(mpi_job({launcher: ["mpirun", "app"]}, worker))
    assert note in noted if note else "entrypoint" not in noted


def test_what_a_launcher_takes_from_the_workers_is_noted():
    launcher = {"command": ["mpirun"], "env": [{"name": "A", "value": "1"}]}
    worker = {"spec": {"nodeSelector": {"pool": "ml"}}, "env": [{"name": "B", "value": "1"}], **TWO_GPUS}
    assert "the workers' env, nodeSelector\n" in notes(mpi_job(launcher, worker, runLauncherAsWorker=True))
    assert "the launcher the workers'" not in notes(mpi_job(launcher, worker)) + notes(
        mpi_job(runLauncherAsWorker=True)
    )


def test_a_command_that_kubernetes_expands_stays_in_the_template():
    command = ["mpirun", "-n", "$(N)", "app"]
    assert entry(mpi_job({"command": command}))["launcher"]["podTemplate"] == {
        "spec": {"containers": [{"name": "mpi", "command": command}]}
    }


def test_slots_do_not_follow_gpus_and_a_launcher_keeps_its_own():
    converted = entry(mpi_job({"command": ["mpirun"], **TWO_GPUS}, TWO_GPUS))
    assert (converted["slotsPerWorker"], converted["launcher"]) == (1, {"gpu": 2})
    assert entry(mpi_job(worker=TWO_GPUS, runLauncherAsWorker=True))["launcher"] == {"gpu": 0}


def test_the_run_policy_is_kept():
    manifest = mpi_job(mpiImplementation="MPICH", runPolicy={"backoffLimit": 3, "activeDeadlineSeconds": 60})
    assert entry(manifest) == {**PLAIN, "implementation": "MPICH", "retries": 3, "deadlineSeconds": 60}


@pytest.mark.parametrize(
    ("manifest", "message"),
    [
        (
            mpi_job({"command": ["horovodrun", "--host-discovery-script", "/etc/mpi/discover_hosts.sh"]}),
            "size is fixed",
        ),
        (mpi_job(worker={"command": ["sh", "-c", "sshd; serve"]}), "we start sshd"),
        (mpi_job(worker={"spec": {"volumes": [{"name": "raycomponents", "emptyDir": {}}]}}), "a volume of ours"),
    ],
)
def test_what_would_not_work_is_refused(manifest, message):
    assert message in refusal(manifest)

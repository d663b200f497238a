"""The command against a real cluster, with each fault provoked for real."""

import json
import os
import pty
import signal
import stat
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
import yaml

from tests.e2e.harness import SMALL, eventually, http, ray_cluster, run

MPI = {**SMALL, "image": "sandbox.local/mpi:openmpi4", "worker": {"replicas": 1}}
HELPER = {"image": SMALL["image"], "resources": {"requests": {"cpu": "10m"}}}
MISSING_IMAGE = "sandbox.local/missing:1"
NEVER_PULL = {"podTemplate": {"spec": {"containers": [{"name": "helper", "imagePullPolicy": "Never"}]}}}
CHROMIUM = [
    "chromium",
    "--headless",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
    *(["--no-sandbox"] if os.geteuid() == 0 else []),
]


class Command:
    def __init__(self, stack):
        self.stack = stack

    def line(self, *words):
        return [sys.executable, "-m", "raycomponents", "-n", self.stack.namespace.name, *words]

    def __call__(self, *words, exits=0, **options):
        done = run(*self.line(*words), check=False, timeout=90, **options)
        assert done.returncode == exits, done.stdout + done.stderr
        return done

    def status(self, name):
        return json.loads(run(*self.line("status", name, "--json"), check=False).stdout or "[{}]")[0]

    def await_phase(self, name, phase):
        eventually(lambda: self.status(name).get("phase") == phase, what=f"{name} is {phase}")

    def await_problem(self, name, reason):
        def found():
            return next((each for each in self.status(name).get("problems", []) if each["reason"] == reason), None)

        return eventually(found, what=f"{name} shows {reason}")


@contextmanager
def interrupted_at_last(process):
    try:
        yield process
    finally:
        process.send_signal(signal.SIGINT)
        process.communicate(timeout=60)


@pytest.fixture(scope="module")
def cli(shared_stack):
    shared_stack.configure(
        helper=HELPER,
        rayClusters={"train": ray_cluster()},
        rayJobs={
            "etl": {"entrypoint": "echo from the driver; exit 7", "clusterName": "train"},
            "endless": {"entrypoint": "sleep 600", "clusterName": "train"},
        },
        mpiJobs={
            "hello": {**MPI, "command": ["mpirun", "echo", "from a rank"]},
            "stuck": {**MPI, "command": ["true"], "helper": {"image": MISSING_IMAGE, **NEVER_PULL}},
        },
    ).up()
    return Command(shared_stack)


def test_status_and_nodes(cli):
    report = cli.status("train")
    assert (report["phase"], report["problems"]) == ("Running", [])
    assert [(each["available"], each["desired"], each["max"]) for each in report["groups"]] == [(1, 1, 1)]
    [worker] = json.loads(cli("nodes", "train", "--tag", "ray-node-type=worker", "--json").stdout)
    assert worker["ip"] == cli.stack.namespace.get("pod", "train-cpu-0")["status"]["podIP"]


def test_exec(cli):
    done = cli("exec", "train", "--", "sh", "-c", 'hostname; echo "$0" >&2; exit 9', "a b&$(c)", exits=9)
    assert (done.stdout, done.stderr) == ("train-head-0\n", "a b&$(c)\n")
    assert (
        cli("exec", "train", "--node", "train-cpu-0", "-i", "--", "wc", "-c", input="x" * 10**6).stdout == "1000000\n"
    )
    assert "no-such-program" in cli("exec", "train", "--", "no-such-program", exits=125).stderr


def test_exec_with_a_terminal(cli):
    ours, theirs = pty.openpty()
    cli("exec", "train", "-it", "--", "test", "-t", "0", stdin=theirs)
    cli("exec", "train", "-i", "--", "test", "-t", "0", stdin=theirs, exits=1)
    os.close(ours)
    os.close(theirs)


def test_wait_and_logs(cli):
    assert cli("wait", "hello", "--logs").stdout.count("from a rank\n") == 1
    followed = cli("wait", "etl", "--logs", exits=7).stdout
    assert followed.splitlines().count("from the driver") == 1
    assert cli("logs", "etl").stdout == followed
    assert len(cli("logs", "train", "--node", "train-cpu-0", "--tail", "1").stdout.splitlines()) == 1


def test_stop(cli):
    cli.await_phase("endless", "Running")
    assert cli("stop", "endless").stderr == ""
    cli("wait", "endless", exits=130)


def test_stop_with_a_stuck_supervisor(cli):
    assert "raycomponents stop stuck" in cli.await_problem("stuck", "HelperStuck")["remedy"]
    assert "did not act" in cli("stop", "stuck").stderr
    eventually(lambda: not cli.stack.namespace.names("pods", "raycomponents/name=stuck,raycomponents/role=worker"))
    assert cli.status("stuck")["phase"] == "Stopped"


def page(url, folder):
    options = [f"--user-data-dir={folder}", "--virtual-time-budget=5000", f"--screenshot={folder}.png"]
    return run(*CHROMIUM, *options, "--window-size=1280,800", "--dump-dom", url, timeout=60).stdout


def test_dashboard(cli, tmp_path):
    line = cli.line("dashboard", "train", "--port", "0", "--client-port", "0", "--json")
    with interrupted_at_last(
        subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    ) as forward:
        access = json.loads(forward.stdout.readline())
        token_file = Path(access["env"]["RAY_AUTH_TOKEN_PATH"])
        assert stat.S_IMODE(token_file.stat().st_mode) == 0o600
        assert token_file.read_text() not in json.dumps(access)

        jobs, signed = f"{access['url']}/api/jobs/", {"Authorization": f"Bearer {token_file.read_text()}"}
        assert http(jobs)[0] == 401
        assert http(jobs, signed, b'{"entrypoint": "echo through-the-forward"}')[0] == 200
        assert "through-the-forward" in page(access["browserUrl"], tmp_path / "browser")

        port = access["url"].rpartition(":")[2]
        assert "--port" in cli("dashboard", "train", "--port", port, exits=1).stderr
        forward.send_signal(signal.SIGINT)
        assert (forward.stderr.read(), forward.wait()) == ("", 130)
    assert not token_file.exists()


def test_the_api_server_takes_what_render_prints(cli, stack):
    stack.configure(
        **{key.partition(":")[2]: value for key, value in config_of(cli.stack).items() if "namespace" not in key}
    )
    stack.set("secrets.hf", "hunter2", "--secret").set("rayClusters.train.env.HF.configSecret", "hf")
    assert "RayCluster/train" in cli("validate", "-C", stack.folder).stdout
    rendered = cli("render", "-C", stack.folder).stdout
    accepted = stack.namespace.kubectl("apply", "--dry-run=server", "-f", "-", input=rendered)
    assert len(accepted.splitlines()) == len(list(yaml.safe_load_all(rendered))) > 20


def config_of(stack):
    return yaml.safe_load((stack.folder / f"Pulumi.{stack.name}.yaml").read_text())["config"]


def test_causes_while_up_still_waits(stack):
    """The quota covers only pods with a deadline, so it stops just the one group that has one."""
    quota = {"hard": {"pods": "0"}, "scopes": ["Terminating"]}
    stack.namespace.apply({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "none"}, "spec": quota})
    groups = {
        "nowhere": {"nodeSelector": {"pool": "absent"}},
        "typo": {"image": MISSING_IMAGE},
        "hungry": {"memory": "256Mi", "setup": "tail /dev/zero"},
    }
    over_quota = {**MPI, "command": ["true"], "launcher": {"podTemplate": {"spec": {"activeDeadlineSeconds": 600}}}}
    stack.configure(helper=HELPER, rayClusters={"sick": ray_cluster(workerGroups=groups)}, mpiJobs={"big": over_quota})
    cli = Command(stack)
    with interrupted_at_last(stack.start_up()) as up:
        assert "node affinity/selector" in cli.await_problem("sick", "Unschedulable")["detail"]
        assert MISSING_IMAGE in cli.await_problem("sick", "ImagePull")["detail"]
        assert "sick-hungry-0" in cli.await_problem("sick", "OutOfMemory")["detail"]
        assert "exceeded quota: none" in cli.await_problem("big", "Quota")["detail"]
        assert cli("status", exits=3).stdout.count("Next: ") == 4
        assert up.poll() is None


def test_a_version_mismatch(stack):
    cluster = ray_cluster()
    cluster["head"]["image"] = "sandbox.local/ray:oldest"
    with interrupted_at_last(stack.configure(rayClusters={"mixed": cluster}).start_up()):
        assert "mixed-cpu-0" in Command(stack).await_problem("mixed", "VersionMismatch")["detail"]

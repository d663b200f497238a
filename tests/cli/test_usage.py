import json
import os
import signal
import subprocess
import sys
import tempfile

import pytest

from raycomponents.cli.commands import command
from raycomponents.cli.dashboard import SignIn

COMMAND = [sys.executable, "-m", "raycomponents"]
PIPES = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}


@pytest.fixture
def train(server):
    job = {"entrypoint": "true", "clusterName": "train"}
    server.deploy(rayClusters={"train": {"image": "ray:1"}}, rayJobs={"train": job})
    return server


@pytest.mark.parametrize(
    ("words", "count"),
    [
        ("status", 2),
        ("-n other status", 0),
        ("status -n other", 0),
        ("-n other status --namespace=ml", 2),
        ("--context other status", 0),
        ("status --context other -n ml", 2),
        ("status -n other -A", 2),
        ("status rayjob/train", 1),
        ("status clusters/train", 1),
    ],
)
def test_where_it_looks(train, cli, words, count):
    assert len(json.loads(cli(*words.split(), "--json").stdout)) == count


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["status", "trian"], "did you mean train?"),
        (["status", "train,raycomponents/kind"], "there is no train,raycomponents/kind"),
        (["status", "train", "-n", "other"], "check -n"),
        (["nodes", "train"], "write RayCluster/train or RayJob/train"),
        (["stop", "cluster/train"], "is not a RayJob or MPIJob"),
        (["logs", "cluster/train", "--node", "train-haed-0"], "did you mean train-head-0?"),
        (["dashboard", "job/train"], "it runs on RayCluster/train"),
        (["status", "--context", "nope"], "No such context nope"),
    ],
)
def test_mistakes(train, cli, words, message):
    assert message in cli(*words, exits=1).stderr


@pytest.mark.parametrize(
    "words", [*(["status", "-n", name] for name in ("..", ".", "a/b", "\udcff")), ["exec", "train", "--", "\udcff"]]
)
def test_what_cannot_be_part_of_a_url_is_wrong_usage(server, cli, words):
    cli(*words, exits=2)
    assert server.calls == []


def test_no_cluster(server, cli):
    server.shutdown()
    server.server_close()
    assert "no answer from the cluster" in cli("status", exits=1).stderr


def test_no_rights(train, cli):
    cli("status")
    train.forbidden.update(path for _, path in train.calls)
    assert "pods is forbidden" in cli("status", exits=1).stderr


def test_a_damaged_kubeconfig_is_not_quoted(tmp_path, cli):
    (tmp_path / "config").write_text("users: [{token: hunter2")
    said = cli("status", "--kubeconfig", tmp_path / "config", exits=1).stderr
    assert "cannot use the kubeconfig" in said
    assert "hunter2" not in said


@pytest.mark.parametrize(
    ("token", "code"), [("hunter2\n", 0), ("hunter2 ", 0), ("hunter2\nx", 1), ("hunter2\0", 1), ("hunter2\xa0x", 1)]
)
def test_a_token_with_a_stray_character_is_not_quoted(server, cli, tmp_path, token, code):
    kubeconfig = json.loads((tmp_path / "kubeconfig").read_text())
    kubeconfig["users"][0]["user"]["token"] = token
    (tmp_path / "kubeconfig").write_text(json.dumps(kubeconfig))
    assert "hunter2" not in cli("status", exits=code).output


def test_no_key_is_left_on_disk(server, cli, tmp_path, monkeypatch):
    kubeconfig = json.loads((tmp_path / "kubeconfig").read_text())
    kubeconfig["users"][0]["user"]["client-key-data"] = "a2V5"
    (tmp_path / "kubeconfig").write_text(json.dumps(kubeconfig))
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    cli("status")
    assert list(scratch.iterdir()) == []


def test_ctrl_c(train):
    with subprocess.Popen([*COMMAND, "status", "--watch", "--json"], **PIPES) as watching:
        watching.stdout.readline()
        watching.send_signal(signal.SIGINT)
        assert (watching.stderr.read(), watching.wait()) == (b"", 130)


def test_a_closed_pipe(train):
    train.logs["train-head-0"] = ["line"] * 10
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([*COMMAND, "logs", "cluster/train"], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.stderr, done.returncode) == (b"", 141)


@pytest.mark.parametrize(
    ("module", "heavy"),
    [
        ("cli", {"kr8s", "pulumi", "pydantic"}),
        ("cli.wait", {"pulumi", "pydantic"}),
        ("stack.program", {"click", "kr8s"}),
    ],
)
def test_imports_stay_light(module, heavy):
    code = f"import sys, raycomponents.{module}; print(*sys.modules)"
    assert heavy.isdisjoint(subprocess.check_output([sys.executable, "-c", code], text=True).split())


def test_the_overview_cuts_no_summary(cli):
    overview = cli("--help").stdout.partition("Commands:")[2]
    assert [line.split()[0] for line in overview.strip().splitlines()] == sorted(command.commands)
    assert "..." not in overview


def test_only_the_secret_link_gets_the_token():
    sign_in = SignIn("the-token")
    answer = sign_in.answer(f"GET {sign_in.path} HTTP/1.1\r\n\r\n".encode())
    assert b"=the-token; Path=/; HttpOnly; SameSite=Strict" in answer
    for path in ("/", "/sign-in/", sign_in.path[:-1], SignIn("the-token").path):
        assert sign_in.answer(f"GET {path} HTTP/1.1\r\n\r\n".encode()) is None

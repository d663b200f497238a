import json

import pytest
from click.testing import CliRunner

from raycomponents.cli.commands import command
from tests.cli.stand_in import StandIn


@pytest.fixture
def server(tmp_path, monkeypatch):
    stand_in = StandIn()
    cluster = {"server": f"http://127.0.0.1:{stand_in.server_port}", "insecure-skip-tls-verify": True}
    contexts = [{"name": name, "context": {"cluster": "c", "user": "u", "namespace": name}} for name in ("ml", "other")]
    kubeconfig = {
        "clusters": [{"name": "c", "cluster": cluster}],
        "users": [{"name": "u", "user": {"token": "t"}}],
        "contexts": contexts,
        "current-context": "ml",
    }
    (tmp_path / "kubeconfig").write_text(json.dumps(kubeconfig))
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "kubeconfig"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    yield stand_in
    stand_in.shutdown()
    stand_in.server_close()


@pytest.fixture
def cli():
    """An exception that would be a traceback fails the test. With `color`, click strips no escape sequence for us."""

    def run(*words, exits=0, input=None):
        result = CliRunner().invoke(command, list(map(str, words)), input, catch_exceptions=False, color=True)
        assert result.exit_code == exits, result.output
        return result

    return run


@pytest.fixture
def status(cli):
    return lambda *words, exits=0: json.loads(cli("status", "--json", *words, exits=exits).stdout)

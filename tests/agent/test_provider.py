import ast
import sys
import threading
from pathlib import Path

import pytest

from raycomponents import agent
from raycomponents.agent.kube import ApiError
from raycomponents.agent.provider import PodProvider
from tests.agent.stand_in import LABELS, StandIn

BURST = {**LABELS, "raycomponents/pool": "burst", "raycomponents/node-type": "g"}


@pytest.fixture
def server(tmp_path):
    with StandIn(tmp_path) as stand_in:
        yield stand_in


def provider_of(server, **options):
    return PodProvider(server.api(**options), "ray.io/cluster=c", {"g", "g.floor"}, lambda: server.joined)


def launch(provider, count):
    provider.create_node({"statefulSet": "c-g"}, {"ray-user-node-type": "g", "mine": "yes"}, count)


def test_a_nodes_whole_life(server, capsys):
    provider, floor = provider_of(server), server.add("c-g-0")
    launch(provider, 2)
    nodes = provider.non_terminated_nodes({"mine": "yes"})
    assert len({*nodes, floor}) == len(provider.non_terminated_nodes({"ray-node-type": "worker"})) == 3
    assert (provider.is_running(floor), provider.is_running(nodes[0]), provider.is_terminated(nodes[0])) == (
        True,
        False,
        False,
    )
    assert [pod["spec"].get("restartPolicy") for pod in server.pods.values()] == [None, "Never", "Never"]
    assert provider.internal_ip(floor) == "192.0.2.1"
    with pytest.raises(NotImplementedError, match="no external address"):
        provider.external_ip(floor)

    provider.set_node_tags(nodes[0], {"any text": "a, b = c"})
    assert provider.node_tags(nodes[0])["mine"] == "yes"
    assert provider.non_terminated_nodes({"any text": "a, b = c"}) == nodes[:1]

    provider.terminate_nodes([*nodes, floor])
    provider.terminate_node(nodes[0])
    assert f"warning: node {nodes[0]} is already gone" in capsys.readouterr().err
    assert (provider.non_terminated_nodes({}), provider.is_terminated(nodes[0])) == ([floor], True)


def test_nodes_that_died_before_the_autoscaler_started_are_no_news(server, capsys):
    provider_of(server).terminate_nodes(["long gone", "gone too"])
    assert (capsys.readouterr().err, server.calls) == ("", [])


def test_a_round_is_one_list_call_at_a_thousand_nodes(server):
    for ordinal in range(1000):
        server.add(f"c-g-{ordinal}")
    provider = provider_of(server)
    nodes = provider.non_terminated_nodes({})
    assert sum(provider.is_running(node) and bool(provider.node_tags(node)) for node in nodes) == 1000
    assert server.calls == ["GET pods"]


def test_launches_run_in_parallel_with_one_write_each(server):
    server.before_create = threading.Barrier(10, timeout=5).wait
    launch(provider_of(server), 300)
    assert server.calls == ["GET statefulsets", *["POST pods"] * 300]


def test_pods_that_ray_must_not_see(server):
    server.add("leaving", BURST, deletionTimestamp="now")
    server.add("of-a-removed-group", {**BURST, "raycomponents/node-type": "gone"})
    server.add("failed", BURST, phase="Failed")
    assert provider_of(server).non_terminated_nodes({}) == []
    assert sorted(server.pods) == ["leaving", "of-a-removed-group"]


def test_a_floor_pod_is_a_new_node_each_time_that_it_joins(server):
    provider, uid = provider_of(server), server.add("c-g-0")
    for joined in ([], [f"{uid}.1"], [], [f"{uid}.2"]):
        server.joined = joined
        assert provider.non_terminated_nodes({}) == joined


@pytest.mark.parametrize("fault", [429, 500, 503, "stall", "lost"])
def test_a_launch_outlives_a_fault_and_makes_one_pod(server, fault):
    server.faults = [fault, None, fault, fault]
    launch(provider_of(server, timeout=0.3), 1)
    assert len(server.pods) == 1


def test_it_follows_a_rotated_token(server):
    provider, node = provider_of(server), server.add("c-g-0")
    server.token = "second"
    threading.Timer(0.05, (server.account / "token").write_text, ["second"]).start()
    assert provider.non_terminated_nodes({}) == [node]


def test_an_outage_fails_the_round_instead_of_reporting_no_nodes(server):
    provider, node = provider_of(server, patience=0), server.add("c-g-0")
    server.faults = [500]
    with pytest.raises(ApiError):
        provider.non_terminated_nodes({})
    assert provider.non_terminated_nodes({}) == [node]


def test_a_full_quota_is_reported_once(server, capsys):
    provider, server.room = provider_of(server), 0
    for _ in range(3):
        with pytest.raises(ApiError, match="exceeded quota"):
            launch(provider, 1)
    assert capsys.readouterr().err.count("cannot launch a pod of c-g: exceeded quota: team") == 1
    assert server.events == ["cannot launch a burst pod: exceeded quota: team"]


@pytest.mark.parametrize("module", sorted(Path(agent.__file__).parent.glob("*.py")), ids=lambda path: path.name)
def test_an_agent_needs_only_python_3_10_to_load(module):
    for statement in ast.parse(module.read_text(), feature_version=(3, 10)).body:
        if isinstance(statement, ast.Import):
            assert {alias.name.split(".")[0] for alias in statement.names} <= sys.stdlib_module_names
        if isinstance(statement, ast.ImportFrom):
            assert statement.level == 1 or statement.module.split(".")[0] in sys.stdlib_module_names

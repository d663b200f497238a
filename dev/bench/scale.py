"""How our own cost grows: previews of many clusters, and the autoscaler's rounds with many nodes."""

import json
import os
import tempfile
import time
from pathlib import Path

from raycomponents import from_config, testing
from raycomponents.agent.provider import PodProvider
from tests.agent.stand_in import StandIn
from tests.e2e.harness import Stack, run

from .report import OURS, WAYS

CLUSTER = {"image": "rayproject/ray:2.61.0", "workerGroups": {name: {"cpu": 2, "memory": "4Gi"} for name in "abc"}}
FROM_PYTHON = """
    import json, pathlib
    from raycomponents import RayCluster
    for name, spec in json.loads(pathlib.Path("input.json").read_text())["clusters"].items():
        RayCluster(name, spec)
"""
BARE = """
    import json, pathlib, pulumi
    from pulumi_kubernetes.apps.v1 import StatefulSet
    from pulumi_kubernetes.core.v1 import ConfigMap, Secret, Service
    from pulumi_kubernetes.networking.v1 import NetworkPolicy
    made = {}
    for urn, kind, name, parent, after, body in json.loads(pathlib.Path("input.json").read_text())["resources"]:
        options = pulumi.ResourceOptions(parent=made.get(parent), depends_on=[made[each] for each in after])
        made[urn] = globals()[kind](name, opts=options, **body) if body else pulumi.ComponentResource(kind, name)
"""


def previews(arena, count):
    """Yields who, a row and its figure, for each way to register the same objects."""
    clusters = {f"c{index}": {**CLUSTER, "namespace": arena.name} for index in range(count)}
    resources = [_for_bare(each) for each in testing.run(from_config, {"rayClusters": clusters}).resources]
    with tempfile.TemporaryDirectory() as folder:
        stacks = {way: Stack(Path(folder, way), arena).configure() for way in WAYS}
        from_file, from_python, bare = stacks.values()
        from_file.configure(rayClusters=clusters)
        from_python.write({"__main__.py": FROM_PYTHON, "input.json": json.dumps({"clusters": clusters})})
        bare.write({"__main__.py": BARE, "input.json": json.dumps({"resources": resources})})
        for stack in stacks.values():
            main = stack.folder / "__main__.py"
            main.write_text(main.read_text() + _REPORT_USAGE)
        # A short preview varies by more than the ways differ.
        for way, stack in [*stacks.items()] * (3 if count <= 10 else 1):
            yield way, f"Preview of {count}", _preview(stack)
            seconds, kilobytes = json.loads((stack.folder / "usage").read_text())
            yield way, f"Program's CPU time for {count}", seconds
            yield way, f"Program's memory for {count} (MB)", kilobytes / 1024
        if count > 10:
            seconds = _preview(from_file, PULUMI_SKIP_CHECKPOINTS="1")
            yield OURS, f"Preview of {count} clusters with no checkpoints", seconds


def _preview(stack, **variables):
    started = time.monotonic()
    run(*stack.command("preview"), cwd=stack.folder, env={**stack.env, **variables}, timeout=600)
    return time.monotonic() - started


_REPORT_USAGE = """
import atexit, json, pathlib, resource, time

@atexit.register
def report():
    usage = [time.process_time(), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss]
    pathlib.Path("usage").write_text(json.dumps(usage))
"""


def _for_bare(resource):
    body = {
        key: getattr(value, "value", value)
        for key, value in resource.manifest.items()
        if key not in ("apiVersion", "kind")
    }
    kind = resource.manifest.get("kind", resource.type)
    return resource.urn, kind, resource.name, resource.request.parent, list(resource.request.dependencies), body


def provider_round():
    """Our share of an autoscaler round, against a stand-in server whose pods are as large as real ones."""
    with tempfile.TemporaryDirectory() as folder, StandIn(Path(folder)) as server:
        for ordinal in range(1000):
            server.add(f"c-g-{ordinal}", annotations={os.urandom(8).hex(): "x" * 20 for _ in range(200)})
        provider, started = PodProvider(server.api(), "", {"g.floor"}, lambda: server.joined), time.monotonic()
        for node in provider.non_terminated_nodes({}):
            provider.node_tags(node)
            provider.is_running(node)
        return "The node provider's round at 1,000 nodes", time.monotonic() - started

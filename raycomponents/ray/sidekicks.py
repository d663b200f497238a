"""The helpers that a cluster may have beside its nodes. Each is a Deployment with its own rights."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ..agent import labels
from ..agent.ray_settings import AUTOSCALER_METRICS_PORT, GATEWAY_PORT, NODE_PLACEHOLDER
from ..core.helpers import rule, scale_rules
from ..core.late import digest
from ..core.merge import Manifest, present
from ..core.network import service_ports
from ..core.parts import Entry
from ..core.pods import env_from_field
from .cluster_spec import ClusterOptions, NodeServiceSpec
from .nodes import Node


@dataclass(frozen=True)
class Sidekick:
    role: str
    """Also its module in `agent/`, and the end of its name."""
    settings: Mapping[str, Any]
    rules: Sequence[Manifest] = ()
    container: Manifest = field(default_factory=dict)
    memory: str = "256Mi"


def _ready_on(port: int) -> Manifest:
    return {"readinessProbe": {"tcpSocket": {"port": port}, "periodSeconds": 1}}


def gateway(prefix: str, dashboard_url: str) -> Sidekick:
    return Sidekick("gateway", {"prefix": prefix.rstrip("/"), "dashboard": dashboard_url}, (), _ready_on(GATEWAY_PORT))


def autoscaler(
    cluster: str,
    spec: ClusterOptions,
    workers: Mapping[str, Node],
    ray_env: Sequence[Manifest],
    idle_suspend_seconds: int | None,
    other_workloads: Sequence[str],
) -> Sidekick:
    """It also suspends an unused cluster, so it may run for a cluster that does not autoscale."""
    itself, groups = f"deployments/{cluster}-autoscaler", [f"{cluster}-{name}" for name in workers]
    settings = {
        "cluster": cluster,
        "deployment": itself,
        "groups": {name: _node_type(f"{cluster}-{name}", spec, name, node) for name, node in workers.items()},
    }
    rules = [
        rule("pods", "list", "delete", "deletecollection"),
        rule("deployments.apps", "get", names=[f"{cluster}-autoscaler"]),
    ]
    if spec.autoscales and groups:
        rules += [
            rule("pods", "create", "patch"),
            rule("statefulsets.apps", "get", names=groups),
            # Some clusters ask for this before a pod may hold up its owner's deletion.
            rule("statefulsets.apps/finalizers", "update", names=groups),
            rule("events", "create"),
        ]
    if idle_suspend_seconds is not None:
        settings |= {"idleSuspend": {"seconds": idle_suspend_seconds, "workloads": [*other_workloads, itself]}}
        rules += scale_rules([*other_workloads, itself])
    container = {
        "env": [*ray_env, env_from_field("POD_IP", "status.podIP")],
        "ports": [{"name": "metrics", "containerPort": AUTOSCALER_METRICS_PORT}],
        **_ready_on(AUTOSCALER_METRICS_PORT),  # It opens once the autoscaler has reached the head.
    }
    return Sidekick("autoscaler", settings, rules, container, memory="1Gi")


def _node_type(stateful_set: str, spec: ClusterOptions, name: str, node: Node) -> Manifest:
    group = spec.worker_groups[name]
    return {
        "statefulSet": stateful_set,
        "resources": node.flags.resources(),
        "labels": node.flags.labels(),
        "maxBurst": group.ceiling - group.floor if spec.autoscales else 0,
        "idleSeconds": spec.autoscaling.idle_seconds if group.idle_seconds is None else group.idle_seconds,
    }


def endpoints(entry: Entry, cluster: str, services: Mapping[str, NodeServiceSpec]) -> Sidekick:
    settings = {
        "cluster": cluster,
        "deployment": f"deployments/{cluster}-endpoints",
        "endpoints": {group: _endpoint(entry, cluster, group, spec) for group, spec in services.items()},
    }
    rules = [
        rule("pods", "list", "watch"),
        rule("deployments.apps", "get", names=[f"{cluster}-endpoints"]),
        *(rule(kind, "get", "list", "create", "delete") for kind in ("services", "ingresses.networking.k8s.io")),
    ]
    return Sidekick("endpoints", settings, rules)


def _endpoint(entry: Entry, cluster: str, group: str, spec: NodeServiceSpec) -> Manifest:
    pod = {labels.POD_NAME: NODE_PLACEHOLDER}
    marks = {**pod, labels.HELPS: cluster, labels.RAY_GROUP: group, labels.REVISION: digest(spec.chosen())}
    metadata = {"name": NODE_PLACEHOLDER, "labels": {**entry.labels(), **marks}}
    service = {"type": spec.type, "selector": pod, "ports": service_ports(spec.ports)}
    objects = {"services": {"metadata": metadata, "spec": {**service, "publishNotReadyAddresses": True}}}
    if ingress := spec.ingress:
        objects["ingresses"] = {
            "metadata": {**metadata, **present(annotations=ingress.annotations)},
            "spec": ingress.body(NODE_PLACEHOLDER, spec.ports[min(spec.ports)]),
        }
    return objects

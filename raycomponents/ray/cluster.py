"""The RayCluster component."""

from dataclasses import replace
from typing import Any

import pulumi
from pulumi import Output

from ..core.component import Component
from ..core.parts import NO_WAIT_FOR_READY, Blueprint, Entry, Part
from .auth import TOKEN_KEY
from .cluster_spec import RayClusterSpec
from .manifests import Cluster, Use


class ClusterBlueprint(Blueprint):
    def __init__(self, name: str, spec: RayClusterSpec) -> None:
        super().__init__(Entry("RayCluster", name, spec.namespace))
        use = Use(stopped=spec.suspend, queue=spec.queue, idle_suspend_seconds=spec.idle_suspend_seconds)
        self.spec = spec
        self.cluster = cluster = Cluster(self, name, spec, spec, use)
        foundation = [*cluster.foundation(), cluster.agent()]
        head, *others = [self._awaited(part) for part in cluster.workloads()]
        # Head and workers start together and are both awaited, so that a failure of either names its cause. The
        # workers are one step behind: waiting for a head that Pulumi has not begun, they could use up its slots.
        step = replace(cluster.nodes_service().annotated(cluster.head_revision), after=foundation)
        self.parts += [
            *foundation,
            replace(head, after=foundation),
            step,
            *(replace(part, after=[step, *foundation]) for part in others),
            *cluster.extras(),
        ]

    def _awaited(self, part: Part) -> Part:
        """A queue may hold the pods for days."""
        return part if self.spec.queue is None else part.annotated(NO_WAIT_FOR_READY)


def connection_outputs(component: Component[Any, Any], cluster: Cluster, service: Part) -> dict[str, Output[Any]]:
    """How to reach the head behind `service`."""
    host, ports, token = component.host_of(service), cluster.head.ports, cluster.token.secret
    return {
        "address": Output.format("ray://{}:{}", host, ports["client"]),
        "dashboard_url": Output.format("http://{}:{}", host, ports["dashboard"]),
        "auth_token": component.read_back(token, TOKEN_KEY) if token else Output.from_input(None),
    }


class RayCluster(Component[RayClusterSpec, ClusterBlueprint]):
    """A Ray head and its worker groups."""

    spec_type = RayClusterSpec

    address: Output[str]
    """For `ray.init`, from inside Kubernetes."""
    dashboard_url: Output[str]
    ingress_url: Output[str | None]
    auth_token: Output[str | None]
    """A secret. None unless the token is generated."""
    desired_workers: Output[int]
    min_workers: Output[int]
    max_workers: Output[int]

    @classmethod
    def draw(cls, name: str, spec: RayClusterSpec) -> ClusterBlueprint:
        return ClusterBlueprint(name, spec)

    def build(self) -> dict[str, Output[Any]]:
        self.deploy(self.blueprint)
        spec, cluster = self.blueprint.spec, self.blueprint.cluster
        if spec.queue is not None:
            pulumi.log.info("queued: it starts when Kueue admits it. Follow it with `raycomponents status`", self)
        groups = spec.worker_groups.values()
        return {
            **connection_outputs(self, cluster, cluster.service),
            "ingress_url": spec.ingress.url() if spec.ingress else Output.from_input(None),
            "desired_workers": Output.from_input(0 if spec.suspend else sum(group.floor for group in groups)),
            "min_workers": Output.from_input(sum(group.lowest for group in groups)),
            "max_workers": Output.from_input(sum(group.ceiling for group in groups)),
        }

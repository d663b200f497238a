"""The RayCluster component."""

from typing import Any

import pulumi
from pulumi import Output

from ..core.component import Component
from ..core.parts import Part
from .auth import TOKEN_KEY
from .cluster_manifests import ClusterBlueprint
from .cluster_spec import RayClusterSpec
from .manifests import Cluster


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

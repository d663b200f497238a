"""The RayJob component."""

from collections.abc import Mapping
from typing import Any

from pulumi import Output, ResourceOptions

from ..core.job_component import JobComponent
from .cluster_manifests import ClusterBlueprint
from .job_manifests import RayJobBlueprint
from .job_spec import RayJobSpec


class RayJob(JobComponent[RayJobSpec, RayJobBlueprint]):
    """A Ray job, on a cluster of its own or on a shared one."""

    spec_type = RayJobSpec

    cluster_name: Output[str]

    def __init__(
        self, name: str, args: RayJobSpec | Mapping[str, Any] | RayJobBlueprint, opts: ResourceOptions | None = None
    ) -> None:
        blueprint = self.planned(name, args)
        # Otherwise an `up` that also replaces the cluster's head could hand the job to the old one.
        if isinstance(shared := blueprint.spec.cluster, ClusterBlueprint) and (cluster := shared.component):
            provider = None if opts and opts.provider else cluster.get_provider("kubernetes:core/v1:Service")
            opts = ResourceOptions.merge(
                ResourceOptions(depends_on=[cluster], providers=[provider] if provider else None), opts
            )
        super().__init__(name, blueprint, opts)

    @classmethod
    def draw(cls, name: str, spec: RayJobSpec) -> RayJobBlueprint:
        return RayJobBlueprint(name, spec)

    def build(self) -> dict[str, Output[Any]]:
        blueprint = self.blueprint
        job_name = blueprint.entry.name if blueprint.spec.schedule else blueprint.supervisor_name
        return {**self.deploy_run(job_name), "cluster_name": Output.from_input(blueprint.cluster_name)}

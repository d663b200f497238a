"""The MPIJob component."""

from typing import Any

from pulumi import Output

from ..core.job_component import JobComponent
from .manifests import MpiBlueprint
from .spec import MPIJobSpec


class MPIJob(JobComponent[MPIJobSpec, MpiBlueprint]):
    """A launcher that runs `mpirun`, and workers that are freed when it ends."""

    spec_type = MPIJobSpec

    workers: Output[int]

    @classmethod
    def draw(cls, name: str, spec: MPIJobSpec) -> MpiBlueprint:
        return MpiBlueprint(name, spec)

    def build(self) -> dict[str, Output[Any]]:
        workers = Output.from_input(self.blueprint.spec.worker.replicas)
        return {**self.deploy_run(self.blueprint.launcher_name), "workers": workers}

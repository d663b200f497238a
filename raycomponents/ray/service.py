"""The RayService component."""

from typing import Any

import pulumi
from pulumi import Output
from pulumi.output import contains_unknowns

from ..core.component import Component
from .cluster import connection_outputs
from .service_manifests import UNKNOWN_GENERATION, ServiceBlueprint, generation_of
from .service_spec import RayServiceSpec

_OUTPUTS = ("serve_url", "ingress_url", "address", "dashboard_url", "auth_token", "cluster_name")


class RayService(Component[RayServiceSpec, ServiceBlueprint]):
    """Ray Serve applications behind a stable Service, upgraded with no lost request."""

    spec_type = RayServiceSpec

    serve_url: Output[str]
    """From inside Kubernetes."""
    ingress_url: Output[str | None]
    address: Output[str]
    dashboard_url: Output[str]
    auth_token: Output[str | None]
    """A secret. None unless the token is generated."""
    cluster_name: Output[str]
    """The generation that serves."""

    @classmethod
    def draw(cls, name: str, spec: RayServiceSpec) -> ServiceBlueprint:
        return ServiceBlueprint(name, spec, generation_of(spec))

    def build(self) -> dict[str, Output[Any]]:
        name, spec = self.blueprint.entry.name, self.blueprint.spec
        generation = self.blueprint.generation
        if isinstance(generation, str):
            return self._deploy_generation(self.blueprint)

        # The names depend on an Output, such as a freshly built image. A preview that lacks it shows a stand-in.
        def once_known(known: str) -> dict[str, Output[Any]]:
            blueprint = ServiceBlueprint(name, spec, UNKNOWN_GENERATION if contains_unknowns(known) else known)
            return self._deploy_generation(blueprint)

        outputs = generation.apply(once_known, run_with_unknowns=True)
        return {key: outputs[key] for key in _OUTPUTS}

    def _deploy_generation(self, blueprint: ServiceBlueprint) -> dict[str, Output[Any]]:
        self.deploy(blueprint)
        # The outputs of a resource that failed are unknown, and so is the id of one that was skipped.
        steps = [self.child(part) for part in (blueprint.deploy, blueprint.switch, blueprint.head_service)]
        for output in (steps[0].id, *(step.kind for step in steps)):
            output.apply(self._stop_unless_done, run_with_unknowns=True)
        spec = blueprint.spec
        return {
            "serve_url": Output.format("http://{}:{}", self.host_of(blueprint.serve_service), spec.ports["serve"]),
            "ingress_url": spec.ingress.url() if spec.ingress else Output.from_input(None),
            "cluster_name": Output.from_input(blueprint.cluster.name),
            **connection_outputs(self, blueprint.cluster, blueprint.head_service),
        }

    def _stop_unless_done(self, output: object) -> None:
        """Under --continue-on-error, Pulumi would go on to delete the generation that still serves.

        It deletes nothing after a program's error, and the SDK raises this one only when all else has finished.
        """
        if contains_unknowns(output) and not pulumi.runtime.is_dry_run():
            raise pulumi.RunError(f"{self.blueprint.entry.name} was not updated. What served before is left in place.")

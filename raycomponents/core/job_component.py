"""What the components of Ray jobs and MPI jobs share."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, TypeVar

import pulumi
from pulumi import Output

from .component import Component
from .job_spec import JobSpec
from .parts import Part
from .runs import RunBlueprint

JobSpecT = TypeVar("JobSpecT", bound=JobSpec)
RunBlueprintT = TypeVar("RunBlueprintT", bound=RunBlueprint)


class JobComponent(Component[JobSpecT, RunBlueprintT]):
    job_name: Output[str]
    """The Kubernetes Job whose log is the job's."""
    run_id: Output[str | None]

    _is_current: Output[bool] | None = None

    def deploy_run(self, job_name: str) -> dict[str, Output[Any]]:
        self.deploy(self.blueprint)
        return {"job_name": Output.from_input(job_name), "run_id": Output.from_input(self.blueprint.job.run_id)}

    def adapted(self, part: Part) -> Part:
        """A group that is added to a run that has begun must get no pods, since nothing would free them."""
        if part.owner and self._is_current is None:
            self._is_current = self._compare_with_record()
        spec = part.manifest.get("spec", {})
        if self._is_current is None or self.blueprint.job.rerun_on != "runId" or "replicas" not in spec:
            return part
        replicas = self._is_current.apply(lambda current: spec["replicas"] if current else 0)
        return replace(part, manifest={**part.manifest, "spec": {**spec, "replicas": replicas}})

    def _compare_with_record(self) -> Output[bool]:
        def compare(running: Mapping[str, str], wanted: Mapping[str, str]) -> bool:
            if any(wanted.get(key) != value for key, value in running.items()):
                pulumi.log.warn("has edits that apply from its next run. To run it now, change its runId", self)
            return running["spec"] == wanted["spec"]

        record = self.blueprint.record
        return Output.all(self.child(record).data, record.manifest["data"]).apply(lambda both: compare(*both))

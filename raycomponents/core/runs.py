"""What makes a job run once, and again only when asked: the same for Ray and MPI.

A run has a record, a ConfigMap that holds the run's identity and owns its pods' objects. Those are frozen once
made. A new identity replaces the record, and Kubernetes lets it go only when the old run's last pod has gone.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal, TypeVar

import pulumi
from pulumi import Output

from ..agent import labels
from . import workloads
from .component import Component
from .fields import Count, DnsName, Flag, PlainText, Positive
from .helpers import Helpers, api_access, rule
from .late import digest
from .merge import Manifest, present
from .parts import NO_WAIT, Blueprint, Entry, Part
from .pod_options import EntrySpec
from .pods import env_from_field, with_main
from .working_dir import WorkingDir

# A supervisor that dies is always replaced. One that reports a failed job lowers this limit first.
_ALWAYS = 10**6
_A_YEAR = 365 * 24 * 3600


class JobSpec(EntrySpec):
    """What Ray jobs and MPI jobs share."""

    working_dir: WorkingDir | None = None
    """A local folder to ship, less what `.gitignore` and `.rayignore` list. At most 1 MB once packed."""
    run_id: PlainText | None = None
    """Change it to run the job again."""
    rerun_on: Literal["change", "runId"] = "change"
    """Whether any change to the job runs it again, or only a new `runId`."""
    retries: Count = 0
    """Further attempts after a failure."""
    preemption_retries: Count = 0
    """Further attempts after an eviction or preemption. These are used up before `retries`."""
    deadline_seconds: Positive | None = None
    """A limit on the whole run, less its time in a queue."""
    wait: Flag = False
    """Make `up` last until the job ends, and fail if it fails."""
    queue: DnsName | None = None
    """A Kueue LocalQueue that admits the job's pods as one gang."""

    def identity(self) -> dict[str, Any]:
        """The record's data. `surroundings` are usually set for the whole stack, so they never start a run."""
        chosen = self.chosen()
        surroundings = {key: chosen.pop(key, None) for key in ("helper", "podSecurity", "tokenSecret")}
        for key in ("runId", "rerunOn", "wait", "name", "namespace"):
            chosen.pop(key, None)
        return {
            "runId": f"run {self.run_id or ''}".strip(),
            "spec": digest(chosen, follow_secrets=False),
            "surroundings": digest(surroundings, follow_secrets=False),
        }


class RunBlueprint(Blueprint):
    def __init__(self, entry: Entry, spec: JobSpec) -> None:
        super().__init__(entry)
        self.job = spec
        self.supervisor_name = f"{entry.name}-supervisor"
        ignored = ["data.surroundings", *(["data.spec"] if spec.rerun_on == "runId" else [])]
        record = entry.object("ConfigMap", f"{entry.name}-run", data=spec.identity())
        self.record = Part(record, replace_on=["data"], ignore=ignored)

    def assemble(self, lasting: Sequence[Part], files: Sequence[Part], pods: Sequence[Part], supervisor: Part) -> None:
        """`lasting` parts stay from run to run. `files` and `pods` are this run's own."""
        frozen_files = [self._frozen(part, "data") for part in files]
        frozen_pods = [self._frozen(part.annotated(NO_WAIT), "spec", "metadata.annotations") for part in pods]
        watched = replace(supervisor, timeout_seconds=_A_YEAR) if self.job.wait else supervisor.annotated(NO_WAIT)
        self.parts += [
            *lasting,
            # So it is deleted before them too, and the supervisor keeps its rights until it has gone.
            replace(self.record, after=lasting),
            *frozen_files,
            *(replace(part, after=frozen_files) for part in frozen_pods),
            # Last, so that whatever it is to free exists by the time that it looks.
            replace(self._frozen(watched, "spec"), after=[*frozen_files, *frozen_pods]),
        ]

    def supervisor_template(
        self, helpers: Helpers, module: str, settings: Mapping[str, Any], **options: Any
    ) -> Manifest:
        common = present(
            record=self.record.name,
            retries=self.job.retries,
            preemptionRetries=self.job.preemption_retries,
            deadlineSeconds=self.job.deadline_seconds,
        )
        settings = {**common, **settings}
        template = helpers.template("supervisor", settings, module=module, account=self.supervisor_name, **options)
        return with_main(template, {"env": [env_from_field("JOB_NAME", f"metadata.labels['{labels.JOB}']")]})

    def helper_job(self, name: str, template: Manifest) -> Part:
        return Part(workloads.job(self.entry, name, template, backoffLimit=_ALWAYS))

    def supervisor_cron_job(self, template: Manifest, **schedule: Any) -> Part:
        job = {
            "metadata": {"labels": template["metadata"]["labels"]},
            "spec": {"template": template, "backoffLimit": _ALWAYS},
        }
        spec = present(concurrencyPolicy="Forbid", jobTemplate=job, **schedule)
        return Part(self.entry.object("CronJob", self.entry.name, spec=spec))

    def supervisor_access(self, rules: Sequence[Manifest], jobs: Sequence[str]) -> list[Part]:
        """`jobs` is empty for a schedule, whose Jobs' names are not known."""
        common = [
            rule("configmaps", "list", "watch", "patch", names=[self.record.name]),
            rule("jobs.batch", "get", "list", "watch", "patch", names=jobs),
            rule("pods", "list", "watch"),
        ]
        return api_access(self.entry, self.supervisor_name, [*common, *rules])

    def _frozen(self, part: Part, *ignore: str) -> Part:
        return replace(part, owner=self.record, replace_on=(), ignore=ignore)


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
            if dict(running) != wanted:
                pulumi.log.warn("has edits that apply from its next run. To run it now, change its runId", self)
            return running["spec"] == wanted["spec"]

        record = self.blueprint.record
        return Output.all(self.child(record).data, record.manifest["data"]).apply(lambda both: compare(*both))

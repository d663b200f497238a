"""What makes a job run once, and again only when asked: the same for Ray and MPI.

A run has a record, a ConfigMap that holds the run's identity and owns its pods' objects. Those are frozen once
made. A new identity replaces the record, and Kubernetes lets it go only when the old run's last pod has gone.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from ..agent import labels
from . import workloads
from .helpers import Helpers, api_access, rule
from .job_spec import JobSpec
from .merge import Manifest, present
from .parts import NO_WAIT, Blueprint, Entry, Part
from .pods import env_from_field, with_main

# A supervisor that dies is always replaced. One that reports a failed job lowers this limit first.
_ALWAYS = 10**6
_A_YEAR = 365 * 24 * 3600


def run_agent_name(entry: Entry) -> str:
    """The ConfigMap with our code, for a run that has no Ray cluster to bring it."""
    return f"{entry.name}-run-agent"


class RunBlueprint(Blueprint):
    def __init__(self, entry: Entry, spec: JobSpec) -> None:
        super().__init__(entry)
        self.job = spec
        self.supervisor_name = f"{entry.name}-supervisor"
        self.agent_name = run_agent_name(entry)
        record = entry.object("ConfigMap", f"{entry.name}-run", data=spec.identity())
        self.record = Part(record, replace_on=["data"], ignore=[f"data.{key}" for key in spec.deferred()])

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

"""What a user says about any job, and what identifies one of its runs."""

from typing import Any, Literal

from .fields import Count, DnsName, Flag, PlainText, Positive
from .late import digest, holds_output
from .pod_options import EntrySpec
from .working_dir import WorkingDir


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

    @property
    def is_scheduled(self) -> bool:
        return False

    def deferred(self) -> list[str]:
        """The keys of `identity` that start no run when they change. A schedule has no `runId` to wait for."""
        if self.is_scheduled:
            return []
        return ["surroundings", "secrets", *(["spec"] if self.rerun_on == "runId" else [])]

    def identity(self) -> dict[str, Any]:
        """The record's data. `surroundings` are usually set for the whole stack, so they stand apart."""
        chosen = self.chosen()
        surroundings = {key: chosen.pop(key, None) for key in ("helper", "podSecurity", "tokenSecret")}
        for key in ("runId", "rerunOn", "wait", "name", "namespace"):
            chosen.pop(key, None)
        return {
            "runId": f"run {self.run_id or ''}".strip(),
            "spec": digest(chosen, follow_secrets=False),
            "surroundings": digest(surroundings, follow_secrets=False),
            # Only so that `up` can say that a run has older ones. A schedule's next run reads the new ones anyway.
            **({"secrets": digest(chosen)} if holds_output(chosen) and not self.is_scheduled else {}),
        }

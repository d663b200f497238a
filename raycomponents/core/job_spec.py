"""What a user says about any job, and what identifies one of its runs."""

from typing import Any, Literal

from .fields import Count, DnsName, Flag, PlainText, Positive
from .late import digest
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

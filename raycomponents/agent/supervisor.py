"""Sees a run through its attempts, and frees its pods when it ends, with no Pulumi running.

All that it knows is saved on the run's record, so a supervisor that is evicted is simply replaced.
"""

import json
import os
import threading
import time
from dataclasses import asdict, dataclass
from typing import Any, NoReturn, Protocol

from . import labels
from .causes import is_queued
from .kube import Api, ApiError, Mirror
from .objects import annotation_of, is_leaving
from .runtime import Json, fail, leave, log, termination
from .waiting import RollCall

RUN_AGAIN = "To run it again, change its runId and run pulumi up."
_QUIET_AT_FIRST_SECONDS = 3


@dataclass(frozen=True)
class Outcome:
    exit_code: int
    reason: str
    preempted: bool = False
    final: bool = False
    """No retry may follow."""


class Ended(Exception):
    """Ends an attempt from wherever it is waiting."""

    def __init__(self, outcome: Outcome) -> None:
        super().__init__(outcome.reason)
        self.outcome = outcome


class Work(Protocol):
    def attempt(self) -> Outcome:
        """Runs the current attempt to its end, or takes it up where an earlier supervisor left it."""

    def clear_away(self, *, retrying: bool) -> None:
        """Stops what is left of a failed attempt."""

    def release(self, result: Outcome) -> None:
        """Frees the run's pods."""


class Run:
    def __init__(self, api: Api, options: Json, pod_selector: str) -> None:
        self.api, self.options = api, options
        self.changed, self._terminated = threading.Event(), termination()
        self.job = os.environ["JOB_NAME"]
        self._records = Mirror(api, "configmaps", self.changed, fieldSelector=f"metadata.name={options['record']}")
        self.pods = Mirror(api, "pods", self.changed, labelSelector=pod_selector)
        saved = json.loads(self._annotation(labels.RUN_STATE) or "{}")
        # A schedule's runs take turns with one record.
        fresh = {"job": self.job, "attempt": 1, "failures": 0, "preemptions": 0, "startedAt": time.time()}
        self.state: Json = saved if saved.get("job") == self.job else fresh
        self._queued_at: float | None = None
        self.save()

    @property
    def id(self) -> str:
        """Unlike that of any other run, even one with the same settings."""
        return f"{self.job}-{int(self.state['startedAt'] * 1000):x}"

    def save(self, **changes: Any) -> None:
        self.state |= changes
        annotations = {labels.RUN_STATE: json.dumps(self.state)}
        self.api.patch(f"configmaps/{self.options['record']}", {"metadata": {"annotations": annotations}})

    def elapsed(self) -> float:
        """Not counting time in a queue."""
        return float((self._queued_at or time.time()) - self.state["startedAt"] - self.state.get("queuedSeconds", 0))

    def pause(self, seconds: float) -> None:
        """Waits until something changes, or that long. Raises Ended if the run must end now."""
        self.changed.wait(seconds)
        self.changed.clear()
        self._count_queue_time()
        if self.is_called_off():
            raise Ended(Outcome(130, "it was stopped", final=True))
        if (deadline := self.options.get("deadlineSeconds")) and self.elapsed() > deadline:
            raise Ended(Outcome(124, f"it passed its deadline of {deadline} s", final=True))

    def is_called_off(self) -> bool:
        if not self._terminated.is_set():
            return self._annotation(labels.STOP) == self.job
        if (job := self.api.get(f"jobs/{self.job}")) and not is_leaving(job):
            log("this pod was evicted; the next one takes over")
            leave(143)
        return True

    def wait_for(self, roll_call: RollCall, watcher: "Watcher | None" = None) -> list[Json]:
        """Returns the pods once all have answered. The wait has a limit, and spends no retry."""
        began, said = self.elapsed(), ""
        while missing := roll_call.missing(self.pods.all()):
            waited, explanation = self.elapsed() - began, f"waiting for {roll_call.explain(missing)}"
            if waited > self.options["readyTimeoutSeconds"]:
                reason = f"after readyTimeoutSeconds ({self.options['readyTimeoutSeconds']}) it was still {explanation}"
                raise Ended(Outcome(1, reason, final=True))
            is_news = explanation != said and (waited > _QUIET_AT_FIRST_SECONDS or self._queued_at is not None)
            if is_news:
                log(said := explanation)
            if watcher:
                watcher(explanation if is_news else None)
            self.pause(0.1 if waited < 60 else 0.5)
        return roll_call.present()

    def scale_away(self, workloads: list[str]) -> None:
        for workload in workloads:
            try:
                self.api.scale(workload, 0)
            except ApiError as error:  # A group that was removed in mid-run takes our right to it along.
                log(f"cannot free {workload}: {error}")

    def forbid_replacement(self, job: str, failures: int) -> None:
        """Makes the Job's next failure its last. A lower limit would fail it now, and delete its pod with the log."""
        self.api.patch(f"jobs/{job}", {"spec": {"backoffLimit": failures}})

    def supervise(self, work: Work) -> NoReturn:
        while "result" not in self.state:
            self._one_attempt(work)
        result = Outcome(**self.state["result"])
        work.release(result)
        if result.exit_code == 0:
            log("the job succeeded")
            leave(0)
        own_job = self.api.get(f"jobs/{self.job}") or {}
        self.forbid_replacement(self.job, own_job.get("status", {}).get("failed", 0))
        advice = "" if self.options.get("scheduled") else f"\n{RUN_AGAIN}"
        fail(f"The job failed: {result.reason.strip()[-3000:]}{advice}")

    def _one_attempt(self, work: Work) -> None:
        try:
            outcome = work.attempt()
        except Ended as ended:
            outcome = ended.outcome
        budget = self._budget_for(outcome)
        if outcome.exit_code:
            work.clear_away(retrying=budget is not None)
        if budget is None:
            self.save(result=asdict(outcome), endedAt=time.time())
        else:
            log(f"attempt {self.state['attempt']} failed, and another follows: {outcome.reason}")
            self.save(attempt=self.state["attempt"] + 1, **{budget: self.state[budget] + 1})

    def _budget_for(self, outcome: Outcome) -> str | None:
        """Which count pays for a retry, if there is one."""
        if outcome.exit_code == 0 or outcome.final:
            return None
        if outcome.preempted and self.state["preemptions"] < self.options["preemptionRetries"]:
            return "preemptions"
        return "failures" if self.state["failures"] < self.options["retries"] else None

    def _count_queue_time(self) -> None:
        queued = any(map(is_queued, self.pods.all()))
        if queued and self._queued_at is None:
            self._queued_at = time.time()
        elif not queued and self._queued_at is not None:
            seconds, self._queued_at = time.time() - self._queued_at, None
            self.save(queuedSeconds=self.state.get("queuedSeconds", 0) + seconds)

    def _annotation(self, key: str) -> str:
        return next((annotation_of(record, key) for record in self._records.all()), "")


class Watcher(Protocol):
    def __call__(self, news: str | None) -> None:
        """Is called all through a wait, and may end it. `news` says what is awaited, when that has changed."""

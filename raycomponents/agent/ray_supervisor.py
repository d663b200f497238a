"""Submits a Ray job exactly once for each attempt, follows its status, and frees its cluster when it ends."""

import contextlib
import json
import time
from pathlib import Path

from . import labels
from .causes import cause_of, was_preempted
from .dashboard import Dashboard, NoToken, Refused, Unreachable
from .driver_log import DriverLog, Echo
from .kube import Api
from .objects import label_of, uid_of
from .probes import has_joined
from .runtime import ARCHIVE_KEY, SECRETS_FOLDER, Json, log, settings
from .supervisor import Ended, Outcome, Run
from .waiting import RollCall, floor_pods

# Long enough for a head with saved state to come back.
_SILENT_HEAD_SECONDS = 120


class RayWork:
    def __init__(self, run: Run) -> None:
        self._run, self._options = run, run.options
        self._dashboard = Dashboard(run.api, run.pods)
        self._log: DriverLog | None = None

    @property
    def _submission_id(self) -> str:
        return f"{self._run.id}-{self._run.state['attempt']}"

    def attempt(self) -> Outcome:
        run = self._run
        if run.state.get("submitted") != run.state["attempt"]:
            for workload, replicas in self._options.get("starts", {}).items():
                run.api.scale(workload, replicas)
            run.wait_for(RollCall(floor_pods(self._options["floor"]), has_joined))
        gone_before, answered_at = set(run.pods.removed), time.monotonic()
        while True:
            try:
                if outcome := self._step():
                    return self._with_preemption(outcome, gone_before)
                answered_at = time.monotonic()
            except NoToken as error:
                return Outcome(1, f"{error}. Name that Secret in tokenSecret.", final=True)
            except (Unreachable, Refused) as error:
                if time.monotonic() - answered_at > _SILENT_HEAD_SECONDS:
                    silence = Outcome(1, f"the head has not answered for {_SILENT_HEAD_SECONDS} s: {error}")
                    return self._with_preemption(silence, gone_before)
            run.pause(0.1 if run.elapsed() < 60 else 1)

    def clear_away(self, *, retrying: bool) -> None:
        """On a shared cluster, nothing else would ever stop the job."""
        give_up = time.monotonic() + 20
        while self._dashboard.head() and time.monotonic() < give_up:
            with contextlib.suppress(Unreachable, Refused):
                if self._has_stopped(self._run.state["attempt"]):
                    break
            time.sleep(0.2)
        self._finish_log()

    def release(self, result: Outcome) -> None:
        self._finish_log()
        if not (workloads := self._options.get("workloads")):
            return
        keep_seconds = (
            self._options["keepOnFailureSeconds"] if result.exit_code and not self._run.is_called_off() else 0
        )
        head, *others = workloads
        self._run.scale_away(others[::-1] if keep_seconds else workloads[::-1])
        self._run.api.delete("pods", labelSelector=labels.burst_pods(self._options["cluster"]))
        if keep_seconds:
            log(f"the head stays for {keep_seconds} s, for debugging")
        # With `wait`, a supervisor that stayed would hold `up`, so a second pod does this for a one-off job.
        if keep_seconds and self._options.get("scheduled"):
            release_head_later(self._run, head, keep_seconds)

    def _has_stopped(self, attempt: int) -> bool:
        """Asks it to, if it has not."""
        path = f"/api/jobs/{self._run.id}-{attempt}"
        if (self._dashboard.find(path) or {}).get("status") not in ("PENDING", "RUNNING"):
            return True
        self._dashboard.call("POST", f"{path}/stop", timeout=5)
        return False

    def _step(self) -> Outcome | None:
        job = self._dashboard.find(f"/api/jobs/{self._submission_id}")
        if job is None:
            return self._submit()
        self._log = self._log or DriverLog(self._dashboard, job)
        if job["status"] == "SUCCEEDED":
            return Outcome(0, "the driver ended well")
        if job["status"] == "STOPPED":
            return Outcome(130, "it was stopped through Ray", final=True)
        if job["status"] == "FAILED":
            exit_code = job.get("driver_exit_code") or 1
            reason = Echo(job).removed_from((job.get("message") or "the driver failed").encode()).decode()
            return Outcome(exit_code if exit_code > 0 else 128 - exit_code, reason)
        return None

    def _submit(self) -> Outcome | None:
        run, session = self._run, self._dashboard.call("GET", "/api/version", timeout=5)["session_name"]
        if run.state.get("submitted") == run.state["attempt"] and run.state["session"] != session:
            return Outcome(1, "the head was lost, and the job with it")
        # A head that was only silent may still be running the attempt before this one.
        if not self._has_stopped(run.state["attempt"] - 1):
            return None
        # Saved first: if the head then changes, the job may have run, and this attempt must not run it again.
        run.save(submitted=run.state["attempt"], session=session, submissionId=self._submission_id)
        try:
            self._dashboard.call("POST", "/api/jobs/", self._request())
        except Refused as error:
            if "already exists" not in str(error):
                raise Ended(
                    Outcome(1, f"Ray refused it: {str(error).splitlines()[-1]}", final=error.status < 500)
                ) from None
        log(f"submitted {self._submission_id}")
        return None

    def _request(self) -> Json:
        folder = Path(SECRETS_FOLDER)
        request = json.loads((folder / "job.json").read_text(encoding="utf-8"))
        environment = request["runtime_env"]
        attempt = {"RAYCOMPONENTS_ATTEMPT": str(self._run.state["attempt"])}
        environment["env_vars"] = {**environment.get("env_vars", {}), **attempt}
        if package := self._options.get("package"):
            environment["working_dir"] = self._dashboard.upload(folder / ARCHIVE_KEY, package)
        return {**request, "submission_id": self._submission_id}

    def _with_preemption(self, outcome: Outcome, gone_before: set[str]) -> Outcome:
        gone = [pod for pod in self._run.pods.removed.copy().values() if uid_of(pod) not in gone_before]
        lost = [pod for pod in (*gone, *self._run.pods.all()) if was_preempted(pod)]
        if outcome.exit_code == 0 or outcome.final or not lost:
            return outcome
        first = min(lost, key=lambda pod: label_of(pod, labels.RAY_NODE_TYPE))
        return Outcome(outcome.exit_code, f"{outcome.reason}\n{cause_of(first)}", preempted=True)

    def _finish_log(self) -> None:
        if self._log:
            self._log.finish()
            self._log = None


def release_head_later(run: Run, head: str, seconds: int) -> None:
    while time.time() < run.state["endedAt"] + seconds and not run.is_called_off():
        time.sleep(0.5)
    run.scale_away([head])


def main() -> None:
    options = settings()
    run = Run(Api.in_cluster(), options, labels.ray_nodes(options["cluster"]))
    run.supervise(RayWork(run))

"""Starts an MPI job's launcher once every worker answers, and frees the workers when it ends."""

import socket

from . import labels
from .causes import cause_of, exit_cause, last_exit, was_preempted
from .kube import Api, Mirror
from .mpi_settings import ATTEMPT, HOSTS_WITH_COLONS, HOSTS_WITH_SLOTS, UNFIT_IMAGE, WAITING
from .objects import condition_of, has_ended, ip_of, is_leaving, label_of, main_status, name_of, uid_of
from .runtime import Json, log, settings
from .supervisor import RUN_AGAIN, Ended, Outcome, Run
from .waiting import RollCall, floor_pods, incarnation

# How long a launcher's failure may reach us before the loss of the worker that caused it.
_BLAME_SECONDS = 1.5


class MpiWork:
    def __init__(self, run: Run) -> None:
        self._run, self._api, self._options = run, run.api, run.options
        selector = f"metadata.name={self._options['launcherJob']}"
        self._jobs = Mirror(run.api, "jobs", run.changed, fieldSelector=selector)

    def attempt(self) -> Outcome:
        run = self._run
        if run.state.get("launched") != run.state["attempt"]:
            workers = floor_pods({self._options["statefulSet"]: self._options["workers"]})
            pods = run.wait_for(
                RollCall([*workers, "the launcher"], self._is_ready, self._known_as), self._while_waiting
            )
            self._check_launcher()
            hosts = [ip_of(pod) for pod in (pods[-1:] if self._options["launcherIsWorker"] else []) + pods[:-1]]
            run.save(launched=run.state["attempt"], hosts=hosts, workers=[incarnation(pod) for pod in pods[:-1]])
            log(f"all {len(workers)} workers answer: launching")
        self._annotate_launcher(self._hostfiles())
        while True:
            self._check_launcher()
            if lost := self._lost_worker():
                return lost
            run.pause(1)

    def clear_away(self, *, retrying: bool) -> None:
        run, launcher = self._run, self._launcher()
        if not retrying:
            run.forbid_replacement(self._options["launcherJob"], run.state["attempt"] - 1)
        if launcher and not has_ended(launcher):
            self._stop(launcher)
        if retrying:
            # New pods are the one sure way to leave no rank behind.
            used = [pod for pod in run.pods.all() if not self._is_launcher(pod) or not self._known_as(pod)]
            run.state |= {"spent": [*map(uid_of, used), run.state.get("launcher")], "launcher": None}
            self._api.delete("pods", labelSelector=f"{self._options['pods']},{labels.ROLE}=worker")

    def release(self, result: Outcome) -> None:
        self._run.scale_away([f"statefulsets/{self._options['statefulSet']}"])
        # The launchers stay for their logs, and Kueue would keep the gang's quota for them.
        gang_has_ended = {
            "metadata": {"annotations": {labels.GANG_IS_SERVING: None, labels.GANG_IS_RETRIABLE: "false"}}
        }
        for pod in self._run.pods.all():
            if self._is_launcher(pod) and label_of(pod, labels.POD_GROUP):
                self._api.patch(f"pods/{name_of(pod)}", gang_has_ended)
        # For a launcher that comes later, as when its Job is deleted and Pulumi makes it again.
        self._api.patch(f"configmaps/{self._options['agent']}", {"data": {"ended": RUN_AGAIN}})

    def _stop(self, launcher: Json) -> None:
        """A deadline on the pod ends it and keeps its log. Only a kubelet acts on one, though."""
        if "nodeName" in launcher["spec"]:
            self._api.patch(f"pods/{name_of(launcher)}", {"spec": {"activeDeadlineSeconds": 1}})
        else:
            self._api.delete(f"pods/{name_of(launcher)}")

    def _is_launcher(self, pod: Json) -> bool:
        return label_of(pod, labels.ROLE) == "launcher"

    def _known_as(self, pod: Json) -> str:
        if uid_of(pod) in self._run.state.get("spent", []):
            return ""
        return "the launcher" if self._is_launcher(pod) else name_of(pod)

    def _is_ready(self, pod: Json) -> bool:
        if self._is_launcher(pod):
            return True
        try:
            with socket.create_connection((ip_of(pod), self._options["sshPort"]), timeout=0.5) as connection:
                return condition_of(pod, "Ready") is not None and connection.recv(4) == b"SSH-"
        except OSError:
            return False

    def _launcher(self) -> Json | None:
        """This attempt's pod, even if it has since been deleted."""
        run = self._run
        fresh = (pod for pod in run.pods.all() if self._known_as(pod) == "the launcher")
        if not run.state.get("launcher") and (pod := next(fresh, None)):
            run.save(launcher=uid_of(pod))
        uid = run.state.get("launcher") or ""
        return run.pods.find(uid) or run.pods.removed.get(uid)

    def _while_waiting(self, news: str | None) -> None:
        self._check_launcher()
        for pod in self._run.pods.all():
            crash = exit_cause(name_of(pod), ended := last_exit(main_status(pod)))
            if crash and self._known_as(pod) == name_of(pod) and not is_leaving(pod):
                raise Ended(Outcome(ended["exitCode"], str(crash), final=ended["exitCode"] == UNFIT_IMAGE))
        if news:
            self._annotate_launcher({WAITING: news})

    def _check_launcher(self) -> None:
        """Raises Ended once it has."""
        launcher = self._launcher()
        ended = last_exit(main_status(launcher)) if launcher else {}
        if launcher and ended.get("exitCode") == 0 and not is_leaving(launcher):
            raise Ended(Outcome(0, "the launcher ended well"))
        if self._jobs.removed or any(map(is_leaving, self._jobs.all())):
            raise Ended(Outcome(1, "the launcher's Job was deleted", final=True))
        if launcher is None:
            if self._run.state.get("launcher"):
                raise Ended(Outcome(1, "the launcher's pod was deleted"))
        elif is_leaving(launcher) or was_preempted(launcher):
            raise Ended(self._loss_of(launcher))
        elif ended or has_ended(launcher):
            raise Ended(self._blame_for(launcher, ended.get("exitCode") or 1))

    def _blame_for(self, launcher: Json, exit_code: int) -> Outcome:
        launched = self._run.state.get("launched") == self._run.state["attempt"]
        blame_until = self._run.elapsed() + (_BLAME_SECONDS if launched else 0)
        while self._run.elapsed() < blame_until:
            if lost := self._lost_worker():
                return lost
            self._run.pause(0.1)
        return Outcome(exit_code, str(cause_of(launcher)), final=not launched and exit_code == UNFIT_IMAGE)

    def _lost_worker(self) -> Outcome | None:
        """mpirun may hang when a worker goes, and says little when it does not."""
        for launched_on in self._run.state["workers"]:
            uid = launched_on.partition("/")[0]
            pod = self._run.pods.find(uid) or self._run.pods.removed.get(uid)
            if pod is None:
                return Outcome(1, "a worker's pod was deleted")
            if is_leaving(pod) or was_preempted(pod) or uid in self._run.pods.removed:
                return self._loss_of(pod)
            if incarnation(pod) != launched_on or "terminated" in main_status(pod).get("state", {}):
                return Outcome(
                    1, str(exit_cause(name_of(pod), last_exit(main_status(pod))) or f"{name_of(pod)} restarted")
                )
        return None

    def _loss_of(self, pod: Json) -> Outcome:
        if was_preempted(pod):
            return Outcome(1, str(cause_of(pod)), preempted=True)
        return Outcome(1, f"{name_of(pod)} was deleted")

    def _hostfiles(self) -> Json:
        hosts, slots = self._run.state["hosts"], self._options["slots"]
        return {
            HOSTS_WITH_SLOTS: "".join(f"{host} slots={slots}\n" for host in hosts),
            HOSTS_WITH_COLONS: "".join(f"{host}:{slots}\n" for host in hosts),
            ATTEMPT: str(self._run.state["attempt"]),
        }

    def _annotate_launcher(self, annotations: Json) -> None:
        """The launcher reads its annotations as files, so it needs no token and no network client."""
        if launcher := self._launcher():
            self._api.patch(f"pods/{name_of(launcher)}", {"metadata": {"annotations": annotations}})


def main() -> None:
    options = settings()
    run = Run(Api.in_cluster(), options, options["pods"])
    run.supervise(MpiWork(run))

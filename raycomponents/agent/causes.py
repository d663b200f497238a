"""Why a pod is not working, and what to do about it."""

from dataclasses import dataclass

from . import labels
from .objects import condition_of, label_of, name_of
from .runtime import Json

_PULL_ERRORS = ("ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull")
_START_ERRORS = ("CreateContainerConfigError", "CreateContainerError", "RunContainerError")


@dataclass(frozen=True)
class Cause:
    reason: str
    detail: str
    remedy: str

    def __str__(self) -> str:
        return f"{self.detail.strip().rstrip('.')}. {self.remedy}"


def is_queued(pod: Json) -> bool:
    return any(gate["name"].startswith("kueue.x-k8s.io/") for gate in pod["spec"].get("schedulingGates", []))


def was_preempted(pod: Json) -> bool:
    return _disruption_of(pod) is not None


def _disruption_of(pod: Json) -> Json | None:
    """Kubernetes marks evictions, preemptions and lost nodes with the first condition, and Kueue with the second."""
    return condition_of(pod, "DisruptionTarget") or condition_of(pod, "TerminationTarget")


def cause_of(pod: Json) -> Cause | None:
    """None if the pod is well, or is only starting."""
    name = name_of(pod)
    if is_queued(pod):
        remedy = "It starts when the queue has room: see kubectl get workloads."
        return Cause("Queued", f"{name} is queued in {label_of(pod, labels.QUEUE)}", remedy)
    if unscheduled := condition_of(pod, "PodScheduled", "False"):
        remedy = "Ask for less, change nodeSelector or tolerations, or add nodes."
        return Cause("Unschedulable", f"{name} cannot be scheduled: {unscheduled.get('message', '')}", remedy)
    if disruption := _disruption_of(pod):
        remedy = "A job can outlast this with preemptionRetries."
        return Cause("Evicted", f"{name} was evicted: {disruption.get('message', '')}", remedy)
    statuses = [*pod["status"].get("initContainerStatuses", []), *pod["status"].get("containerStatuses", [])]
    causes = (_container_cause(name, status) for status in statuses if not status.get("ready"))
    if cause := next(filter(None, causes), None):
        return cause
    if pod["status"].get("phase") == "Failed":
        return Cause("Failed", f"{name} failed: {pod['status'].get('message', '')}", "See kubectl describe pod.")
    return None


def last_exit(status: Json) -> Json:
    return dict(status.get("state", {}).get("terminated") or status.get("lastState", {}).get("terminated") or {})


def exit_cause(pod_name: str, ended: Json) -> Cause | None:
    if ended.get("reason") == "OOMKilled":
        return Cause("OutOfMemory", f"{pod_name} ran out of memory", "Raise its memory.")
    if not ended.get("exitCode"):
        return None
    said = ended.get("message", "").strip()
    if "Version mismatch" in said:
        detail = (
            f"{pod_name} has another version of Ray or Python than the head: {said[said.rindex('Version mismatch') :]}"
        )
        return Cause("VersionMismatch", detail, "Give every role images with the same versions.")
    detail = f"{pod_name} exited with code {ended['exitCode']}{f': {said}' if said else ''}"
    return Cause("Crashed", detail, f"See kubectl logs {pod_name}.")


def _container_cause(pod_name: str, status: Json) -> Cause | None:
    waiting = status.get("state", {}).get("waiting", {})
    if waiting.get("reason") in _PULL_ERRORS:
        detail = f"{pod_name} cannot pull {status['image']}: [{waiting['reason']}] {waiting.get('message', '')}"
        return Cause("ImagePull", detail, "Check the image's name and imagePullSecrets.")
    if waiting.get("reason") in _START_ERRORS:
        detail = f"{pod_name} cannot start: {waiting.get('message', '')}"
        return Cause("CannotStart", detail, "Create what is missing, or correct the option that names it.")
    return exit_cause(pod_name, last_exit(status))

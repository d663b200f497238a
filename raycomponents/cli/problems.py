"""What is wrong with an entry, and what to do about it."""

import time
from collections.abc import Iterable, Iterator
from dataclasses import replace

from ..agent import labels
from ..agent.causes import Cause, cause_of, last_exit
from ..agent.objects import condition_of, has_ended, is_leaving, label_of, main_status, name_of
from ..agent.runtime import Json
from ..agent.supervisor import RUN_AGAIN
from .entry import NODE_ROLES, Entry, created, is_finished, is_ready, role_of, seconds_of
from .inventory import WORKLOADS, workload_in

# These end by themselves once there is room.
WAITS = ("Queued", "Unschedulable")

_HELPER_PATIENCE_SECONDS = 60
# The autoscaler says when it cannot launch a pod, but not when it no longer wants one.
_BURST_REFUSAL_SECONDS = 600


def problems_of(entry: Entry) -> list[Cause]:
    """What keeps the entry from working."""
    if entry.result:
        return list(_aftermath(entry, entry.result))
    floor = [pod for pod in _current_pods(entry) if not is_burst(pod)]
    return [
        *_failed_deploys(entry),
        *_pod_problems(entry, floor),
        *_refused_pods(entry),
        *_silent_helpers(entry),
    ]


def burst_problems_of(entry: Entry) -> list[Cause]:
    """What only keeps it from growing."""
    if entry.result:
        return []
    return [*_pod_problems(entry, filter(is_burst, _current_pods(entry))), *_refused_burst_pods(entry)]


def is_burst(pod: Json) -> bool:
    return label_of(pod, labels.POOL) == labels.BURST


def _current_pods(entry: Entry) -> Iterator[Json]:
    """A Job keeps the pods of its earlier tries, whose faults are past."""
    yield from (pod for pod in entry.objects["pods"] if not label_of(pod, labels.JOB) and not is_leaving(pod))
    for job in entry.objects["jobs"]:
        if not is_finished(job):
            newest = entry.pods_of(job)[-1:]
            # How a launcher or a deployment ended is told in better words elsewhere.
            yield from (pod for pod in newest if not has_ended(pod) or role_of(pod) not in ("launcher", "deploy"))


def _pod_problems(entry: Entry, pods: Iterable[Json]) -> Iterator[Cause]:
    """One for each group and reason, since a thousand pods tend to fail alike."""
    alike: dict[tuple[str, ...], list[Cause]] = {}
    for pod in pods:
        if cause := cause_of(pod):
            key = (role_of(pod), label_of(pod, labels.RAY_CLUSTER), label_of(pod, labels.RAY_GROUP), cause.reason)
            alike.setdefault(key, []).append(cause)
    for (role, *_), (first, *others) in alike.items():
        cause = replace(first, detail=f"{first.detail} (and {len(others)} more like it)") if others else first
        yield cause if role in NODE_ROLES else _stuck(entry, role, cause.detail, cause.remedy)


def _stuck(entry: Entry, role: str, detail: str, remedy: str) -> Cause:
    way_out = f" To free the job's pods now: raycomponents stop {entry.name}" if role == "supervisor" else ""
    return Cause("HelperStuck", f"the {role} helper is stuck: {detail}", f"{remedy}{way_out}")


def _silent_helpers(entry: Entry) -> Iterator[Cause]:
    """Those that show no fault, yet do not work."""
    if entry.supervisor_has_ended and "configmaps" not in entry.unreadable:
        yield _stuck(entry, "supervisor", "its Job ended before the run did", RUN_AGAIN)
    ready_heads = {label_of(pod, labels.RAY_CLUSTER): pod for pod in entry.pods("head") if is_ready(pod)}
    for pod in entry.pods("autoscaler", "gateway"):
        head = ready_heads.get(label_of(pod, labels.HELPS))
        if head is None or is_ready(pod) or is_leaving(pod) or cause_of(pod):
            continue
        if time.time() - max(last_change_of(pod), last_change_of(head)) > _HELPER_PATIENCE_SECONDS:
            remedy = f"See raycomponents logs {entry} --node {name_of(pod)}"
            yield _stuck(entry, role_of(pod), f"{name_of(pod)} is not ready, though the head is", remedy)


def last_change_of(resource: Json) -> float:
    conditions = resource.get("status", {}).get("conditions", [])
    changes = [seconds_of(each["lastTransitionTime"]) for each in conditions if each.get("lastTransitionTime")]
    return max([created(resource), *changes])


def _aftermath(entry: Entry, result: Json) -> Iterator[Cause]:
    if result["exit_code"] and not entry.was_stopped:
        again = "" if entry.objects["cronjobs"] else f" {RUN_AGAIN}"
        yield Cause("JobFailed", result["reason"], f"See raycomponents logs {entry}.{again}")
    held = [pod for pod in entry.pods("worker") if not is_leaving(pod) and not has_ended(pod)]
    if held and time.time() - entry.run["endedAt"] > _HELPER_PATIENCE_SECONDS:
        yield _stuck(entry, "supervisor", f"the job has ended, but {len(held)} workers remain", "They serve no one.")


def _failed_deploys(entry: Entry) -> Iterator[Cause]:
    for job in entry.objects["jobs"]:
        if role_of(job) == "deploy" and (failure := condition_of(job, "Failed")):
            said = [last_exit(main_status(pod)).get("message") for pod in entry.pods_of(job)]
            detail = next(filter(None, said), f"{name_of(job)} failed: {failure.get('message', '')}")
            yield Cause("DeployFailed", detail, "Correct the application or its serveConfig, and run pulumi up.")


def _refused_pods(entry: Entry) -> Iterator[Cause]:
    for resource in WORKLOADS:
        for workload in entry.objects[resource]:
            if _lacks_pods(resource, workload) and (event := _last_refusal(entry, workload, burst=False)):
                yield _refusal(workload, event)


def _refused_burst_pods(entry: Entry) -> Iterator[Cause]:
    for group in entry.objects["statefulsets"]:
        if event := _last_refusal(entry, group, burst=True):
            launches = [created(pod) for pod in entry.pods("worker") if name_of(pod).startswith(f"{name_of(group)}-b")]
            # Pods of the same batch as the refused one may be a moment younger than the event.
            if (
                _time_of(event) + 2 >= max(launches, default=0)
                and _time_of(event) > time.time() - _BURST_REFUSAL_SECONDS
            ):
                yield _refusal(group, event)


def _lacks_pods(resource: str, workload: Json) -> bool:
    status = workload.get("status", {})
    if resource == "jobs":
        return not is_finished(workload) and not status.get("active")
    return bool(status.get("replicas", 0) < workload["spec"]["replicas"])


def _last_refusal(entry: Entry, workload: Json, *, burst: bool) -> Json | None:
    """Events outlive their workload, so those of an earlier one with the same name are passed over."""
    events = [
        event
        for event in entry.objects["events"]
        if workload_in(event) == name_of(workload)
        and _time_of(event) >= created(workload)
        and ("a burst pod" in event.get("message", "")) == burst
    ]
    return max(events, key=_time_of, default=None)


def _time_of(event: Json) -> float:
    return seconds_of(event["lastTimestamp"]) if event.get("lastTimestamp") else created(event)


def _refusal(workload: Json, event: Json) -> Cause:
    message = event.get("message", "").rpartition("is forbidden: ")[2]
    detail = f"{name_of(workload)} cannot make a pod: {message}"
    if "quota" in message:
        return Cause("Quota", detail, "Ask for less, or raise the quota: see kubectl describe resourcequota.")
    return Cause("Refused", detail, "Correct the option that it names, or the namespace's policy.")

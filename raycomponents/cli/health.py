"""An entry's phase, workers and problems: all that `status` shows."""

import json
from collections.abc import Iterator
from dataclasses import asdict
from datetime import datetime, timezone

from ..agent import labels
from ..agent.causes import Cause
from ..agent.objects import annotation_of, has_ended, is_leaving, label_of, main_status
from ..agent.runtime import Json
from .entry import JOB_KINDS, Entry, is_ready
from .errors import Failure
from .problems import WAITS, burst_problems_of, is_burst, last_change_of, problems_of

UNHEALTHY_PHASES = ("Error", "Failed")


def report_on(entry: Entry) -> Json:
    """Never raises, so that one damaged object hides no other."""
    identity = {"namespace": entry.namespace, "kind": entry.kind, "name": entry.name}
    try:
        return {**identity, **_findings(entry)}
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        remedy = "If one was edited by hand, pulumi up --refresh may put it right."
        damage = Cause("Unreadable", f"one of its objects is not as we wrote it: {error!r}", remedy)
        return {**identity, "phase": "Error", "lastChange": None, "groups": [], "problems": [asdict(damage)]}


def report_on_job(job: Entry) -> Json:
    """For the commands that cannot go on without the run's state."""
    if "run" not in (report := report_on(job)):
        raise Failure(f"cannot read {job}: {report['problems'][0]['detail']}")
    return report


def _findings(entry: Entry) -> Json:
    problems = problems_of(entry)
    changes = [last_change_of(each) for kind, items in entry.objects.items() if kind != "events" for each in items]
    findings: Json = {
        "phase": _phase(entry, problems),
        "lastChange": _timestamp(max([*changes, entry.run.get("endedAt", 0)])),
        "groups": list(_groups(entry)),
        "problems": [asdict(each) for each in (*problems, *burst_problems_of(entry))],
    }
    if entry.kind in JOB_KINDS:
        findings["run"] = _run(entry)
    if entry.kind == "RayService":
        findings["liveCluster"] = entry.live_cluster
    return findings


def _phase(entry: Entry, problems: list[Cause]) -> str:
    if entry.was_stopped:
        return "Stopped"
    if entry.result:
        return "Failed" if entry.result["exit_code"] else "Succeeded"
    if any(problem.reason not in WAITS for problem in problems):
        return "Error"
    if any(problem.reason == "Queued" for problem in problems):
        return "Queued"
    if entry.kind in JOB_KINDS:
        return _job_phase(entry)
    return _service_phase(entry) if entry.kind == "RayService" else _cluster_phase(entry)


def _cluster_phase(entry: Entry) -> str:
    if "statefulsets" in entry.unreadable:
        return "Unknown"
    groups = entry.objects["statefulsets"]
    head = next(filter(_is_head, groups), None)
    if head and head["spec"]["replicas"] == 0:
        return "Suspended"
    return "Running" if head and all(_ready_count(each) >= each["spec"]["replicas"] for each in groups) else "Pending"


def _service_phase(entry: Entry) -> str:
    if entry.unreadable.keys() & {"services", "statefulsets"}:
        return "Unknown"
    groups, live = entry.objects["statefulsets"], entry.live_cluster
    if not any(_ready_count(each) for each in groups if label_of(each, labels.RAY_CLUSTER) == live):
        return "Pending"
    return "Upgrading" if any(label_of(each, labels.RAY_CLUSTER) != live for each in groups) else "Running"


def _job_phase(entry: Entry) -> str:
    if "configmaps" in entry.unreadable:
        return "Unknown"
    if entry.run and entry.run["attempt"] in (entry.run.get("submitted"), entry.run.get("launched")):
        return "Running"
    return "Scheduled" if entry.objects["cronjobs"] and not entry.supervisor else "Pending"


def _run(entry: Entry) -> Json:
    run = entry.run
    return {
        "attempt": run.get("attempt"),
        "startedAt": _timestamp(run.get("startedAt")),
        "endedAt": _timestamp(run.get("endedAt")),
        "exitCode": entry.result["exit_code"] if entry.result else None,
        "reason": entry.result["reason"] if entry.result else None,
        "schedule": next((each["spec"]["schedule"] for each in entry.objects["cronjobs"]), None),
    }


def _groups(entry: Entry) -> Iterator[Json]:
    workers: dict[tuple[str, str], list[Json]] = {}
    for pod in entry.pods("worker"):
        if not is_leaving(pod) and not has_ended(pod):
            workers.setdefault(_group_key(pod), []).append(pod)
    for group in sorted(entry.objects["statefulsets"], key=_group_key):
        if not _is_head(group):
            yield _group(entry, group, workers.get(_group_key(group), []))


def _group(entry: Entry, group: Json, pods: list[Json]) -> Json:
    (cluster, name), floor = _group_key(group), group["spec"]["replicas"]
    bounds = json.loads(annotation_of(group, labels.BOUNDS) or "{}")
    # A service's worker is ready only while it runs a proxy, which one with no replica does not.
    available = sum(map(_is_running if entry.kind == "RayService" else is_ready, pods))
    return {
        "name": name,
        "cluster": cluster or None,
        "available": _ready_count(group) if "pods" in entry.unreadable else available,
        "desired": floor + sum(map(is_burst, pods)),
        "min": bounds.get("min", floor),
        "max": bounds.get("max", floor),
    }


def _group_key(resource: Json) -> tuple[str, str]:
    return label_of(resource, labels.RAY_CLUSTER), label_of(resource, labels.RAY_GROUP) or "worker"


def _is_head(group: Json) -> bool:
    return label_of(group, labels.RAY_NODE_TYPE) == "head"


def _is_running(pod: Json) -> bool:
    return "running" in main_status(pod).get("state", {})


def _ready_count(group: Json) -> int:
    return int(group.get("status", {}).get("readyReplicas", 0))


def _timestamp(seconds: float | None) -> str | None:
    return datetime.fromtimestamp(seconds, timezone.utc).strftime("%Y-%m-%dT%H:%M:%SZ") if seconds else None

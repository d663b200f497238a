"""A cluster, job or service, as the objects that carry its labels."""

import json
from collections import defaultdict
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property

from ..agent import labels
from ..agent.objects import annotation_of, condition_of, is_leaving, label_of, name_of
from ..agent.runtime import Json

JOB_KINDS = ("RayJob", "MPIJob")
RAY_KINDS = ("RayCluster", "RayJob", "RayService")
NODE_ROLES = ("head", "launcher", "worker")
STOPPED = 130


def seconds_of(timestamp: str) -> float:
    return datetime.fromisoformat(timestamp.replace("Z", "+00:00")).timestamp()


def created(resource: Json) -> float:
    return seconds_of(resource["metadata"]["creationTimestamp"])


def role_of(resource: Json) -> str:
    return label_of(resource, labels.ROLE)


def is_ready(pod: Json) -> bool:
    return condition_of(pod, "Ready") is not None and not is_leaving(pod)


def is_finished(job: Json) -> bool:
    return any(condition_of(job, kind) for kind in ("Complete", "Failed"))


@dataclass
class Entry:
    namespace: str
    kind: str
    name: str
    objects: defaultdict[str, list[Json]] = field(default_factory=lambda: defaultdict(list))
    """By resource, as in `pods`. Oldest first."""
    unreadable: dict[str, str] = field(default_factory=dict)
    """The resources that could not be listed, and why."""

    def __str__(self) -> str:
        return f"{self.kind}/{self.name}"

    def named(self, resource: str, name: str) -> Json | None:
        return next((each for each in self.objects[resource] if name_of(each) == name), None)

    def pods(self, *roles: str) -> list[Json]:
        return [pod for pod in self.objects["pods"] if role_of(pod) in roles]

    def pods_of(self, job: Json) -> list[Json]:
        return [pod for pod in self.objects["pods"] if label_of(pod, labels.JOB) == name_of(job)]

    @property
    def live_cluster(self) -> str | None:
        """The generation of a service that takes its requests."""
        service = self.named("services", f"{self.name}-serve-svc")
        return str(service["spec"]["selector"][labels.RAY_CLUSTER]) if service else None

    @property
    def record_name(self) -> str:
        return f"{self.name}-run"

    @property
    def supervisor(self) -> Json | None:
        """The Job of the latest run."""
        return next((job for job in reversed(self.objects["jobs"]) if role_of(job) == "supervisor"), None)

    @property
    def supervisor_has_ended(self) -> bool:
        return self.supervisor is not None and is_finished(self.supervisor)

    @cached_property
    def run(self) -> Json:
        """The latest run's state. Empty until its supervisor has started, though a schedule's record holds the last."""
        record = self.named("configmaps", self.record_name)
        state: Json = json.loads((record and annotation_of(record, labels.RUN_STATE)) or "{}")
        supervisor = self.supervisor
        return {} if supervisor and state.get("job") != name_of(supervisor) else state

    @property
    def result(self) -> Json | None:
        return self.run.get("result")

    @property
    def was_stopped(self) -> bool:
        """A program may exit with that code by itself, which is a failure and could be retried."""
        return self.result is not None and self.result["exit_code"] == STOPPED and self.result["final"]

"""A manifest's `metadata`."""

from collections.abc import Mapping
from typing import Any

from ..agent.labels import QUEUE
from ..core.merge import Manifest
from .reader import Reader

NO_POD_GROUP = "no PodGroup is made; use `queue`, or give the pods your scheduler's name and labels"

_SET_BY_THE_SERVER = {
    *("creationTimestamp", "deletionGracePeriodSeconds", "deletionTimestamp", "generation"),
    *("managedFields", "resourceVersion", "selfLink", "uid"),
}
_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
_GANG_LABELS = ("ray.io/gang-scheduling-enabled", "ray.io/scheduler-name", "volcano.sh/", "yunikorn.apache.org/")


def without_server_fields(document: Mapping[str, Any]) -> Manifest:
    """Takes out what `kubectl get` shows and nobody wrote."""
    metadata = {key: value for key, value in document["metadata"].items() if key not in _SET_BY_THE_SERVER}
    annotations = {key: value for key, value in (metadata.pop("annotations", {}) or {}).items() if key != _LAST_APPLIED}
    body = {key: value for key, value in document.items() if key != "status"}
    return {**body, "metadata": {**metadata, **({"annotations": annotations} if annotations else {})}}


class Metadata:
    """Whoever gives a label or an annotation a meaning removes it. The rest is reported."""

    def __init__(self, reader: Reader) -> None:
        self.reader = reader
        self.namespace = reader.text("namespace")
        self.labels, self.annotations = reader.mapping("labels"), reader.mapping("annotations")
        name, prefix = reader.text("name"), reader.text("generateName")
        self.name = name or (prefix or "").rstrip("-")
        if not name:
            reader.note("generateName", message=f"gives the fixed name {self.name}; to run a job again, change runId")
        reader.no_effect("finalizers", "ownerReferences", because="the stack alone decides when its objects go")

    def take_queue(self) -> Any:
        return self.labels.pop(QUEUE, None)

    def take_switch(self, annotation: str) -> bool:
        return str(self.annotations.pop(annotation, "")).lower() == "true"

    def note_the_rest(self) -> None:
        for field, rest in (("labels", self.labels), ("annotations", self.annotations)):
            for key in rest:
                if key.startswith(_GANG_LABELS):
                    why = NO_POD_GROUP
                else:
                    why = "no custom resource exists to carry it; for pods, put it in their template"
                self.reader.note(field, key, message=f"has no effect here: {why}")


def check_manager(spec: Reader, operator: str) -> None:
    if spec.text("managedBy") not in (None, operator):
        spec.refuse("managedBy", message="is not supported: there is no custom resource to hand over; remove it")


def check_not_suspended(spec: Reader, *, queued: bool) -> None:
    """Kueue's users write `suspend: true`, which Kueue undoes."""
    if queued:
        spec.no_effect("suspend", because="the queue holds the pods themselves")
    elif spec.flag("suspend"):
        spec.refuse("suspend", message="is not supported: only a RayCluster can be suspended; leave it out until then")

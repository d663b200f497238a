"""StatefulSets, Deployments and Jobs around a pod template."""

from collections.abc import Mapping
from typing import Any

from ..agent import labels
from .fields import Text
from .merge import Manifest, merge_template
from .parts import TAKES_FIELDS_BACK, Entry


def stateful_set(
    entry: Entry,
    name: str,
    selector: Mapping[str, str],
    template: Manifest,
    replicas: int,
    service: str,
    annotations: Mapping[str, Text] | None = None,
) -> Manifest:
    spec = {"podManagementPolicy": "Parallel", "serviceName": service, **_scaled(selector, template, replicas)}
    annotations = {**TAKES_FIELDS_BACK, **(annotations or {})}
    return entry.object("StatefulSet", name, extra_labels=selector, annotations=annotations, spec=spec)


def deployment(entry: Entry, name: str, template: Manifest, replicas: int = 1) -> Manifest:
    """`Recreate`, so that two copies of a helper never act at once."""
    selector = _identity(template)
    spec = {"strategy": {"type": "Recreate"}, **_scaled(selector, template, replicas)}
    return entry.object("Deployment", name, extra_labels=selector, annotations=TAKES_FIELDS_BACK, spec=spec)


def _identity(template: Manifest) -> dict[str, str]:
    own = template["metadata"]["labels"]
    return {key: own[key] for key in (labels.KIND, labels.NAME, labels.ROLE, labels.HELPS) if key in own}


def _scaled(selector: Mapping[str, str], template: Manifest, replicas: int) -> Manifest:
    return {"replicas": replicas, "selector": {"matchLabels": dict(selector)}, "template": template}


def job(entry: Entry, name: str, template: Manifest, **spec: Any) -> Manifest:
    """With its own selector. Pulumi would save a generated one, and the next `up` would run the Job again."""
    template = merge_template(template, {"metadata": {"labels": {labels.JOB: name, "job-name": name}}})
    selector = _identity(template)
    spec = {"manualSelector": True, "selector": {"matchLabels": selector}, "template": template, **spec}
    return entry.object("Job", name, extra_labels=selector, spec=spec)


def annotated(template: Manifest, annotations: Mapping[str, Text]) -> Manifest:
    return merge_template(template, {"metadata": {"annotations": annotations}}) if annotations else template


def queued(template: Manifest, queue: Text, gang: str, size: int) -> Manifest:
    """Makes the pod one of a gang that Kueue admits all at once."""
    annotations = {
        "kueue.x-k8s.io/pod-group-total-count": str(size),
        # The gang lasts until its pods go, and one that exits well may still be replaced.
        labels.GANG_IS_SERVING: "true",
        # Otherwise Kueue holds a deleted pod until its replacement exists, which a StatefulSet never makes first.
        "kueue.x-k8s.io/pod-suspending-parent": "raycomponents",
    }
    gang_labels = {labels.QUEUE: queue, labels.POD_GROUP: gang, "kueue.x-k8s.io/managed": "true"}
    return merge_template(template, {"metadata": {"labels": gang_labels, "annotations": annotations}})

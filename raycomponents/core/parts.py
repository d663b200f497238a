"""A component as data: its Kubernetes objects, their order, and what Pulumi does when they change."""

import base64
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import pulumi

from ..agent import labels
from . import names
from .errors import Fault
from .fields import Text
from .late import then
from .merge import Manifest, present

_API_VERSIONS = {
    "CronJob": "batch/v1",
    "Deployment": "apps/v1",
    "Ingress": "networking.k8s.io/v1",
    "Job": "batch/v1",
    "NetworkPolicy": "networking.k8s.io/v1",
    "PodMonitor": "monitoring.coreos.com/v1",
    "Role": "rbac.authorization.k8s.io/v1",
    "RoleBinding": "rbac.authorization.k8s.io/v1",
    "StatefulSet": "apps/v1",
}

# Waits for neither readiness nor, on workloads, deletion. Only for objects whose owner's deletion is awaited.
NO_WAIT = {"pulumi.com/skipAwait": "true"}
# Waits for deletion only, by way of a readiness condition that always holds.
NO_WAIT_FOR_READY = {"pulumi.com/waitFor": "jsonpath={.metadata.uid}"}
# Config wins over whoever else has set a field, such as `kubectl scale` or an idle suspension.
TAKES_FIELDS_BACK = {"pulumi.com/patchForce": "true"}


@dataclass(frozen=True, eq=False)
class Part:
    """One Kubernetes object of a component."""

    manifest: Manifest
    after: Sequence["Part"] = ()
    owner: "Part | None" = None
    """Replacing the owner replaces this part, and deleting the owner waits until this part is gone."""
    replace_on: Sequence[str] = ()
    ignore: Sequence[str] = ()
    timeout_seconds: int | None = None
    source: tuple[str, ...] = ()
    """Where in the spec its name comes from."""

    @property
    def kind(self) -> str:
        return str(self.manifest["kind"])

    @property
    def name(self) -> str:
        return str(self.manifest["metadata"]["name"])

    @property
    def path(self) -> str:
        """A workload as agents name it, as in statefulsets/train-head."""
        return f"{self.kind.lower()}s/{self.name}"

    def annotated(self, annotations: Mapping[str, Text]) -> "Part":
        metadata = self.manifest["metadata"]
        metadata = {**metadata, "annotations": {**metadata["annotations"], **annotations}}
        return replace(self, manifest={**self.manifest, "metadata": metadata})


@dataclass(frozen=True)
class Entry:
    """The cluster, job or service that objects belong to."""

    kind: str
    name: str
    namespace: Text | None

    def labels(self, role: str | None = None) -> dict[str, str]:
        return {**labels.entry(self.kind, self.name), **present(**{labels.ROLE: role})}

    def object(
        self,
        kind: str,
        name: str,
        *,
        extra_labels: Mapping[str, Text] | None = None,
        annotations: Mapping[str, Text] | None = None,
        **body: Any,
    ) -> Manifest:
        # Another stack's value here is a conflict, so even a provider that upserts refuses to take the object over.
        stack = f"{pulumi.get_project()}/{pulumi.get_stack()}"
        metadata = present(
            name=name,
            namespace=self.namespace,
            labels={**(extra_labels or {}), labels.MANAGED_BY: labels.MANAGER, **self.labels()},
            annotations={**(annotations or {}), labels.STACK: stack},
        )
        return {"apiVersion": _API_VERSIONS.get(kind, "v1"), "kind": kind, "metadata": metadata, **present(**body)}

    def secret(self, name: str, values: Mapping[str, Text | bytes]) -> Manifest:
        """Always `data`: Kubernetes never returns `stringData`, so changes to it cannot be ignored."""
        return self.object("Secret", name, data={key: then(value, _base64) for key, value in values.items()})

    def generated_secret(self, name: str, values: Mapping[str, Text | bytes]) -> Part:
        """A Secret that keeps the values that it was first created with."""
        return Part(self.secret(name, values), ignore=["data"])


def _base64(value: str | bytes) -> str:
    return base64.b64encode(value.encode() if isinstance(value, str) else value).decode()


@dataclass(eq=False)
class Blueprint:
    """All of a component's parts, checked, and not yet handed to Pulumi."""

    entry: Entry
    parts: list[Part] = field(default_factory=list)
    warnings: list[Fault] = field(default_factory=list)
    component: pulumi.ComponentResource | None = None
    """Set once it has been."""

    def logical_name(self, part: Part, component: str) -> str:
        """Starts with the component's own name, so that an alias on the component carries over."""
        suffix = part.name.removeprefix(self.entry.name)
        return f"{component}{suffix if suffix != part.name else f'-{suffix}'}"

    def chosen(self) -> str:
        """What stands for it in another entry's spec."""
        return self.entry.name


class Claims:
    """The object names that a program has used so far."""

    def __init__(self) -> None:
        self._holders: dict[tuple[object, ...], Entry] = {}

    def add(self, blueprint: Blueprint, component: str, scope: object = None) -> Iterator[Fault]:
        """Yields the first name that is taken and the one that is most too long: the others have the same cause."""
        entry = blueprint.entry
        worst = max(blueprint.parts, key=lambda part: len(part.name) - names.longest(part.kind))
        if (excess := len(worst.name) - names.longest(worst.kind)) > 0:
            limit = f"over the limit of {names.longest(worst.kind)} characters"
            yield Fault(worst.source, f"makes the {worst.kind} name {worst.name}, {limit}; shorten it by {excess}")
        for part in blueprint.parts:
            # Pulumi's own names must differ even where the namespaces do.
            keys = [
                (scope, entry.namespace, part.kind, part.name),
                (scope, entry.kind, part.kind, blueprint.logical_name(part, component), "urn"),
            ]
            if holder := next((self._holders[key] for key in keys if key in self._holders), None):
                taken = f"the {part.kind} {part.name}, which {holder.kind} {holder.name} already has"
                yield Fault(part.source, f"needs {taken}; rename one of them")
                return
            self._holders |= dict.fromkeys(keys, entry)

"""Sorts a file's documents into entries of ours and other objects."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from ..core.component import Component
from ..core.errors import Fault, KeyPath, gathering, refuse, suggestion
from ..core.merge import Manifest, present
from ..core.parts import Claims
from ..mpi.component import MPIJob
from ..ray.cluster import RayCluster
from ..ray.job import RayJob
from ..ray.service import RayService
from .metadata import Metadata, without_server_fields
from .mpi_job import bdap_job, kubeflow_job
from .ray_cluster import ray_cluster
from .ray_job import ray_cron_job, ray_job
from .ray_service import ray_service
from .reader import Reader, Report


@dataclass
class Converted:
    config: dict[str, dict[str, Any]] = field(default_factory=dict)
    """Stack config without the `raycomponents:` prefix: entries by section and name."""
    others: list[Manifest] = field(default_factory=list)
    """The documents of other kinds, such as a job's ConfigMap."""
    notes: list[Fault] = field(default_factory=list)
    """What has no effect here, and where our defaults differ."""


@dataclass(frozen=True)
class _Format:
    section: str
    component: type[Component[Any, Any]]
    read: Callable[[Reader, Metadata], Manifest]


_KUBERAY = {
    "RayCluster": _Format("rayClusters", RayCluster, ray_cluster),
    "RayJob": _Format("rayJobs", RayJob, ray_job),
    "RayCronJob": _Format("rayJobs", RayJob, ray_cron_job),
    "RayService": _Format("rayServices", RayService, ray_service),
}
_FORMATS = {
    "ray.io/v1": _KUBERAY,
    "ray.io/v1alpha1": _KUBERAY,
    "kubeflow.org/v2beta1": {"MPIJob": _Format("mpiJobs", MPIJob, kubeflow_job)},
    "batch.test.bdap.com/v1": {"MPIJob": _Format("mpiJobs", MPIJob, bdap_job)},
}


def convert(documents: list[Any]) -> Converted:
    """Raises a ConfigError that lists every refusal."""
    converted, faults = Converted(), list[Fault]()
    for index, top in enumerate(documents, start=1):
        for place, document in _objects(top, (f"document {index}",)):
            with gathering(faults):
                _add(converted, document, place)
    refuse(faults)
    if not converted.config and not converted.others:  # In a stack, an emptied file would delete all that it held.
        refuse([Fault((), "the file holds no Kubernetes object")])
    return converted


def _objects(document: Any, place: KeyPath) -> Iterator[tuple[KeyPath, Any]]:
    """`kubectl get -o yaml` wraps what it finds in a List."""
    is_list = isinstance(document, Mapping) and str(document.get("kind")).endswith("List")
    if is_list and isinstance(document.get("items"), list):
        for index, item in enumerate(document["items"]):
            yield from _objects(item, (*place, "items", index))
    elif document is not None:
        yield place, document


def _add(converted: Converted, document: Any, place: KeyPath) -> None:
    refuse(fault.under(*place) for fault in _identity_faults(document))
    document = without_server_fields(document)
    metadata = document["metadata"]
    place = (f"{document['kind']}/{metadata.get('name') or metadata['generateName']}",)
    if known := _format_of(document, place):
        _add_entry(converted, known, Reader(document, place, Report()))
    elif metadata.get("name"):
        converted.others.append(_plain(document))
    else:
        refuse([Fault((*place, "metadata", "generateName"), "is not supported: Pulumi needs a fixed name; give one")])


def _identity_faults(document: Any) -> Iterator[Fault]:
    if not isinstance(document, Mapping):
        yield Fault((), "must be a Kubernetes object, with apiVersion, kind and metadata")
        return
    for key, pattern, example in (
        ("apiVersion", r"([-a-z0-9.]+/)?[a-z0-9]+", "v1 or ray.io/v1"),
        ("kind", "[A-Z][A-Za-z0-9]*", "ConfigMap or RayCluster"),
    ):
        if not (isinstance(document.get(key), str) and re.fullmatch(pattern, document[key])):
            yield Fault((key,), f"is required, and must be written like {example}")
    metadata = document["metadata"] if isinstance(document.get("metadata"), Mapping) else {}
    if not (isinstance(name := metadata.get("name") or metadata.get("generateName"), str) and name):
        yield Fault(("metadata", "name"), "is required, as text")
    for key, kind, wanted in (("namespace", str, "text"), ("annotations", Mapping, "a mapping")):
        if not isinstance(metadata.get(key), kind | None):
            yield Fault(("metadata", key), f"must be {wanted}")


def _format_of(document: Manifest, place: KeyPath) -> _Format | None:
    version, kind, spec = document["apiVersion"], document["kind"], document.get("spec")
    # The first RayCluster API is known by its shape.
    if kind == "RayCluster" and isinstance(spec, Mapping) and "headNodeSpec" in spec:
        return _KUBERAY[kind]
    if known := _FORMATS.get(version, {}).get(kind):
        return known
    if versions := [each for each, kinds in _FORMATS.items() if kind in kinds]:
        refuse([Fault((*place, "apiVersion"), f"{version} is not supported; use {' or '.join(versions)}")])
    if version in _FORMATS:
        refuse([Fault((*place, "kind"), f"is not a kind of {version}; {suggestion(kind, _FORMATS[version])}")])
    return None


def _add_entry(converted: Converted, known: _Format, document: Reader) -> None:
    document.take("apiVersion")
    document.take("kind")
    metadata = Metadata(document.section("metadata"))
    entry = _plain({**present(namespace=metadata.namespace), **known.read(document.section("spec"), metadata)})
    metadata.note_the_rest()
    entries = converted.config.setdefault(known.section, {})
    if metadata.name in entries:
        document.refuse("metadata", "name", message="is given twice; rename one of them")
    entries[metadata.name] = entry
    converted.notes += dict.fromkeys(document.report.notes)
    faults = document.report.all_faults()
    if not faults:  # What `up` would refuse must not pass here.
        with gathering(faults, known.section, metadata.name):
            refuse(Claims().add(known.component.plan(metadata.name, entry), metadata.name))
    refuse(faults)


def _plain(tree: Any) -> Any:
    """As Pulumi's config would hand it back, 1.0 as 1, so that a job has one hash whichever way it comes."""
    if isinstance(tree, Mapping):
        return {str(key): _plain(value) for key, value in tree.items()}
    if isinstance(tree, list):
        return [_plain(item) for item in tree]
    if isinstance(tree, str):
        return str(tree)
    is_whole = isinstance(tree, int) or (isinstance(tree, float) and tree.is_integer())
    return int(tree) if is_whole and not isinstance(tree, bool) else tree

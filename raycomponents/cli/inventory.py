"""Finds entries by their labels, with one call for each kind of object however many there are."""

import asyncio
import time
from collections.abc import AsyncIterator, Sequence

from ..agent import labels
from ..agent.objects import label_of, name_of
from ..agent.runtime import Json
from ..core import names
from .entry import Entry
from .errors import Failure, unknown
from .kube import ApiFailure, Kube
from .terminal import note

WORKLOADS = ("statefulsets", "deployments", "jobs")
EVERYTHING = ("pods", *WORKLOADS, "cronjobs", "configmaps", "services", "events")

_OUTAGE_SECONDS = 120


async def survey(kube: Kube, name: str | None = None, resources: Sequence[str] = EVERYTHING) -> list[Entry]:
    """`name` is NAME or KIND/NAME. A resource that the user may not list is left out, and named in `unreadable`."""
    kind, _, bare_name = (name or "").rpartition("/")
    try:
        selector = labels.KIND if name is None else f"{labels.KIND},{labels.NAME}={names.label_value(bare_name)}"
    except ValueError:  # No entry has such a name, and the selector would read it as syntax.
        return []
    answers = await asyncio.gather(*(_listed(kube, resource, selector) for resource in resources))
    listed = {resource: each for resource, each in zip(resources, answers, strict=True) if isinstance(each, list)}
    refused = {resource: each for resource, each in zip(resources, answers, strict=True) if isinstance(each, Failure)}
    if failure := next((each for each in refused.values() if each.status != 403 or not listed), None):
        raise failure
    entries = _sorted_into_entries(listed, {resource: each.message for resource, each in refused.items()})
    return [entry for entry in entries if _is_of_kind(entry, kind)]


async def find(kube: Kube, name: str, kinds: Sequence[str] = (), needs: Sequence[str] = ("pods",)) -> Entry:
    """The one entry of that name, among `kinds` if they are given."""
    named = await survey(kube, name)
    if not named:
        raise await no_such_entry(kube, name)
    fitting = [entry for entry in named if not kinds or entry.kind in kinds]
    if not fitting:
        raise Failure(f"{named[0]} is not a {' or '.join(kinds)}")
    if len(fitting) > 1:
        raise Failure(f"several are named {name}; write {' or '.join(map(str, fitting))}")
    if refusal := next((message for resource, message in fitting[0].unreadable.items() if resource in needs), None):
        raise Failure(refusal)
    return fitting[0]


async def no_such_entry(kube: Kube, name: str) -> Failure:
    known = [str(entry) if "/" in name else entry.name for entry in await survey(kube)]
    complaint = f"there is no {name} {place(kube)}"
    return unknown(complaint if known else f"{complaint}, nor anything else of ours; check -n", name, known)


def place(kube: Kube) -> str:
    return f"in the namespace {kube.namespace}" if kube.namespace else "in any namespace"


async def surveys(kube: Kube, name: str | None) -> AsyncIterator[list[Entry]]:
    """Looks again and again, less often as time goes on, and rides out a short outage of the API."""
    began = time.monotonic()
    silent_since: float | None = None
    yield await survey(kube, name)
    while True:
        await asyncio.sleep(0.5 if time.monotonic() - began < 30 else 2)
        try:
            entries = await survey(kube, name)
        except ApiFailure as failure:
            if not failure.may_pass or (silent_since and time.monotonic() - silent_since > _OUTAGE_SECONDS):
                raise
            if silent_since is None:
                silent_since = time.monotonic()
                note(f"{failure.message}; trying again")
        else:
            silent_since = None
            yield entries


async def follow_entry(kube: Kube, entry: Entry) -> AsyncIterator[Entry]:
    async for entries in surveys(kube, str(entry)):
        if not entries:
            raise Failure(f"{entry} was deleted")
        yield entries[0]


async def _listed(kube: Kube, resource: str, selector: str) -> list[Json] | ApiFailure:
    query = {"fieldSelector": "reason=FailedCreate"} if resource == "events" else {"labelSelector": selector}
    try:
        return await kube.search(resource, **query)
    except ApiFailure as failure:
        return failure


def _is_of_kind(entry: Entry, word: str) -> bool:
    """Takes RayJob, rayjobs or job alike."""
    return entry.kind.lower().endswith(word.lower().removesuffix("s"))


def _sorted_into_entries(listed: dict[str, list[Json]], unreadable: dict[str, str]) -> list[Entry]:
    events = listed.pop("events", [])
    entries: dict[tuple[str, str, str], Entry] = {}
    owners: dict[tuple[str, str], Entry] = {}
    for resource, items in listed.items():
        for item in sorted(items, key=lambda each: (each["metadata"]["creationTimestamp"], name_of(each))):
            key = (item["metadata"]["namespace"], label_of(item, labels.KIND), label_of(item, labels.NAME))
            if key not in entries:
                entries[key] = Entry(*key, unreadable=unreadable)
            entries[key].objects[resource].append(item)
            if resource in WORKLOADS:
                owners[key[0], name_of(item)] = entries[key]
    for event in events:
        if owner := owners.get((event["metadata"]["namespace"], workload_in(event))):
            owner.objects["events"].append(event)
    return [entries[key] for key in sorted(entries)]


def workload_in(event: Json) -> str:
    """A ReplicaSet's name is its Deployment's and a hash."""
    about = event["involvedObject"]
    name = str(about.get("name", ""))
    return name.rpartition("-")[0] if about.get("kind") == "ReplicaSet" else name

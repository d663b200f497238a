"""`raycomponents logs`."""

import asyncio
import re
from collections.abc import Callable
from typing import Any

from ..agent.objects import has_ended, main_status, name_of, uid_of
from ..agent.runtime import Json
from .entry import JOB_KINDS, Entry
from .errors import Failure
from .health import report_on_job
from .inventory import find, follow_entry
from .kube import ApiFailure, Kube
from .nodes import choose_pod, container_of
from .terminal import note, say

_OURS = re.compile(r"\d\d:\d\d:\d\d raycomponents: ")
_LAST_WORDS = re.compile(f"{_OURS.pattern}The job failed: ")


async def show_logs(
    kube: Kube, name: str, follow: bool, tail: int | None, previous: bool, node: str | None, container: str | None
) -> None:
    entry = await find(kube, name)
    query = {} if tail is None else {"tailLines": tail}
    if entry.kind not in JOB_KINDS or node or container or previous:
        pod = choose_pod(entry, node)
        options = {"container": container_of(pod, container), "follow": follow, "previous": previous, **query}
        async for line in kube.lines(f"pods/{name_of(pod)}/log", **options):
            say(line)
    elif follow:
        await follow_job_log(kube, entry, say, **query)
    elif pods := _pods_with_log(entry):
        for pod in pods:
            await PodLog(kube, pod, say, query).print(follow=False)
    else:
        raise Failure(f"{entry} has no log yet. Wait for it with -f, or see raycomponents status {entry}")


async def follow_job_log(kube: Kube, job: Entry, show: Callable[[str], None], **query: Any) -> None:
    """Through every attempt, until the job has ended."""
    logs: dict[str, PodLog] = {}
    async for entry in follow_entry(kube, job):
        for pod in _pods_with_log(entry):
            log = logs.setdefault(uid_of(pod), PodLog(kube, pod, show, query))
            await log.catch_up(has_exited=_has_exited(pod))
        report_on_job(entry)  # A damaged record would never tell of the end.
        is_over = entry.result or entry.supervisor_has_ended
        if is_over and all(logs[uid_of(pod)].is_complete for pod in _pods_with_log(entry)):
            return


class PodLog:
    """The job's own lines go to `show`, and our messages among them to standard error."""

    def __init__(self, kube: Kube, pod: Json, show: Callable[[str], None], query: Json) -> None:
        self._kube, self._path, self._show = kube, f"pods/{name_of(pod)}/log", show
        self._query = {"container": container_of(pod, None), "timestamps": True}
        self._tail, self._tail_began = query, ""
        self._second, self._lines_that_second = "", 0
        self._is_over = self.is_complete = False

    async def catch_up(self, *, has_exited: bool) -> None:
        """Proxies cut a quiet stream, so the log is complete only once it was read after the pod's end."""
        if self.is_complete:
            return
        try:
            await self.print(follow=not has_exited)
            self.is_complete = has_exited
        except ApiFailure as failure:
            if failure.status in (401, 403):
                raise
            self.is_complete = has_exited and failure.status != 0
            note(f"Warning: cannot read {self._path}: {failure.message}")
            await asyncio.sleep(1)

    async def print(self, *, follow: bool) -> None:
        """Goes on from where the last call ended."""
        # A tail would lose lines of a stream that was cut. Without it, those before its start come too.
        query = {**self._query, **({"sinceTime": self._second} if self._second else self._tail)}
        # `sinceTime` counts whole seconds, so the lines of that second come again.
        repeats = self._lines_that_second
        async for line in self._kube.lines(self._path, follow=follow, **query):
            stamp, _, text = line.partition(" ")
            second = re.sub(r"\.\d+", "", stamp)
            if repeats and stamp < self._tail_began:
                continue
            if self._tail and not self._second:
                self._tail_began = stamp
            if repeats and second == self._second:
                repeats -= 1
                continue
            repeats = 0
            self._lines_that_second = self._lines_that_second + 1 if second == self._second else 1
            self._second = second
            self._route(text)

    def _route(self, text: str) -> None:
        self._is_over = self._is_over or bool(_LAST_WORDS.match(text))
        (note if self._is_over or _OURS.match(text) else self._show)(text)


def _pods_with_log(entry: Entry) -> list[Json]:
    """Oldest first. For a schedule, only the latest run's."""
    if entry.kind == "MPIJob":
        pods = entry.pods("launcher")
    else:
        pods = entry.pods_of(entry.supervisor) if entry.supervisor else []
    return [pod for pod in pods if main_status(pod).get("state", {}).keys() & {"running", "terminated"}]


def _has_exited(pod: Json) -> bool:
    return has_ended(pod) or "terminated" in main_status(pod).get("state", {})

"""`raycomponents status`."""

import textwrap
import time
from typing import Any

import click

from ..agent.runtime import Json
from .entry import Entry, seconds_of
from .errors import UNHEALTHY
from .health import UNHEALTHY_PHASES, report_on
from .inventory import no_such_entry, place, survey, surveys
from .kube import Kube
from .terminal import columns, note, say, say_json

_COLOURS = {"Running": "green", "Succeeded": "green", "Error": "red", "Failed": "red", "Pending": "yellow"}


async def show_status(kube: Kube, name: str | None, watch: bool, all_namespaces: bool, as_json: bool) -> int:
    if all_namespaces:
        kube.namespace = ""
    if watch:
        await _watch(kube, name, as_json)
    entries = await survey(kube, name)
    if name is not None and not entries:
        raise await no_such_entry(kube, name)
    reports = [report_on(entry) for entry in entries]
    if as_json:
        say_json(reports)
    else:
        _print(kube, reports)
    _warn_of_gaps(entries)
    return UNHEALTHY if any(report["phase"] in UNHEALTHY_PHASES for report in reports) else 0


async def _watch(kube: Kube, name: str | None, as_json: bool) -> None:
    """A name that does not exist is awaited, since `up` may be about to make it."""
    shown = None
    async for entries in surveys(kube, name):
        if (reports := [report_on(entry) for entry in entries]) == shown:
            continue
        shown = reports
        if as_json:
            say_json(reports, indent=None)
        else:
            click.clear()
            say(time.strftime("\nAt %H:%M:%S:"))
            _print(kube, reports)
        _warn_of_gaps(entries)


def _warn_of_gaps(entries: list[Entry]) -> None:
    if entries and entries[0].unreadable:
        note(f"Warning: this may be incomplete, since you may not list {', '.join(entries[0].unreadable)}.")


def _print(kube: Kube, reports: list[Json]) -> None:
    if not reports:
        note(f"No cluster, job or service was found {place(kube)}.")
    for index, report in enumerate(reports):
        if index:
            say()
        prefix = "" if kube.namespace else f"{report['namespace']}  "
        say(f"{prefix}{headline(report)}", _COLOURS.get(report["phase"]))
        for line in _group_table(report):
            say(f"  {line}")
        for problem in report["problems"]:
            say(textwrap.indent(explanation(problem), "  "))


def headline(report: Json) -> str:
    run = report.get("run", {})
    facts: list[Any] = [
        run.get("exitCode") and f"exit code {run['exitCode']}",
        run.get("attempt") not in (None, 1) and f"attempt {run['attempt']}",
        run.get("schedule") and f"on the schedule {run['schedule']}",
        report.get("liveCluster") and f"requests go to {report['liveCluster']}",
        report["lastChange"] and f"changed {_age(report['lastChange'])} ago",
    ]
    return f"{report['kind']}/{report['name']}  {report['phase']}  {', '.join(filter(None, facts))}".rstrip()


def explanation(problem: Json) -> str:
    detail = str(problem["detail"]).strip().replace("\n", "\n    ")
    return f"{problem['reason']}: {detail}\n  Next: {problem['remedy']}"


def _group_table(report: Json) -> list[str]:
    if not report["groups"] or report.get("run", {}).get("endedAt"):
        return []
    keys = ["available", "desired", "min", "max", *(["cluster"] if report["kind"] == "RayService" else [])]
    rows = [[group["name"], *(group[key] for key in keys)] for group in report["groups"]]
    return columns([["GROUP", *map(str.upper, keys)], *rows])


def _age(timestamp: str) -> str:
    seconds = max(0, time.time() - seconds_of(timestamp))
    unit, size = next((each for each in (("d", 86400), ("h", 3600), ("m", 60)) if seconds >= 2 * each[1]), ("s", 1))
    return f"{int(seconds // size)}{unit}"

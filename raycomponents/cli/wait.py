"""`raycomponents wait`."""

import asyncio

from ..agent.runtime import Json
from .entry import JOB_KINDS, Entry
from .errors import Failure
from .health import report_on_job
from .inventory import find, follow_entry
from .kube import Kube
from .logs import follow_job_log
from .status import explanation, headline
from .terminal import note, say, say_json


async def wait_for_job(kube: Kube, name: str, with_logs: bool, timeout: float | None, as_json: bool) -> int:
    job = await find(kube, name, JOB_KINDS, needs=["configmaps"])
    # With --json, standard output holds the JSON alone.
    log = follow_job_log(kube, job, note if as_json else say) if with_logs else asyncio.sleep(0)
    try:
        report, _ = await asyncio.wait_for(asyncio.gather(_report_at_end(kube, job), log), timeout)
    except asyncio.TimeoutError:
        raise Failure(f"{job} has not ended after {timeout:g} s, and goes on") from None
    if as_json:
        say_json(report)
    else:
        note("\n".join([headline(report), *map(explanation, report["problems"])]))
    code = int(report["run"]["exitCode"])
    # A shell would take 256 for success.
    return code if 0 <= code < 256 else 1


async def _report_at_end(kube: Kube, job: Entry) -> Json:
    """Says meanwhile what holds the job up, once for each reason."""
    told: set[str] = set()
    entries = follow_entry(kube, job)
    while True:
        job = await anext(entries)
        report = report_on_job(job)
        if job.result:
            return report
        if job.supervisor_has_ended:
            raise Failure(f"the supervisor of {job} ended with no result; see raycomponents status {job}")
        for problem in report["problems"]:
            if problem["reason"] not in told:
                told.add(problem["reason"])
                note(explanation(problem))

"""`raycomponents stop`."""

import json
import time
from dataclasses import asdict

from ..agent import labels
from ..agent.objects import has_ended, name_of
from ..agent.supervisor import Outcome
from .entry import JOB_KINDS, STOPPED, Entry, created, role_of
from .errors import Failure
from .health import report_on, report_on_job
from .inventory import WORKLOADS, find, follow_entry
from .kube import Kube
from .nodes import shared_cluster_of
from .problems import is_burst
from .terminal import note, say, say_json

PATIENCE_SECONDS = 5
# Only the supervisor can stop a job on a shared cluster, and Ray may take a while to obey it.
SHARED_PATIENCE_SECONDS = 20


async def stop_job(kube: Kube, name: str, as_json: bool) -> None:
    job = await find(kube, name, JOB_KINDS, needs=["configmaps", "pods", *WORKLOADS])
    report_on_job(job)  # Fails before anything is changed.
    if job.supervisor is None and not job.run and job.objects["cronjobs"]:
        message = f"{job} has no run to stop."
    else:
        had_ended = job.result is not None
        await _stop(kube, job)
        message = f"{job} had already ended, and holds no workers." if had_ended else f"{job} was stopped."
    if as_json:
        say_json(report_on(await find(kube, str(job))))
    else:
        say(message)


async def _stop(kube: Kube, job: Entry) -> None:
    run_name = job.run.get("job") or (name_of(job.supervisor) if job.supervisor else f"{job.name}-supervisor")
    await _annotate_record(kube, job, labels.STOP, run_name)
    job = await _give_supervisor_time(kube, job)
    if not job.result:
        _check_nothing_runs_elsewhere(job)
        note("Its supervisor did not act, so its pods are freed from here.")
        await _record_the_end(kube, job, run_name)
        await _end_launcher(kube, job)
    await _free_workloads(kube, job)


async def _give_supervisor_time(kube: Kube, job: Entry) -> Entry:
    give_up = time.monotonic() + (SHARED_PATIENCE_SECONDS if _is_on_shared_cluster(job) else PATIENCE_SECONDS)
    entries = follow_entry(kube, job)
    while not job.result and time.monotonic() < give_up:
        job = await anext(entries)
    return job


def _is_on_shared_cluster(job: Entry) -> bool:
    return "submissionId" in job.run and not job.objects["statefulsets"]


def _check_nothing_runs_elsewhere(job: Entry) -> None:
    if _is_on_shared_cluster(job):
        command = f"raycomponents exec {shared_cluster_of(job) or 'CLUSTER'} -- ray job stop {job.run['submissionId']}"
        raise Failure(f"the supervisor of {job} did not act, and the job is on a shared cluster. Run: {command}")


async def _record_the_end(kube: Kube, job: Entry, run_name: str) -> None:
    """A supervisor that starts later reads this, and launches nothing."""
    now = time.time()
    began = {"job": run_name, "attempt": 1, "startedAt": created(job.supervisor) if job.supervisor else now}
    ended = {"result": asdict(Outcome(STOPPED, "it was stopped", final=True)), "endedAt": now}
    await _annotate_record(kube, job, labels.RUN_STATE, json.dumps({**began, **job.run, **ended}))


async def _end_launcher(kube: Kube, job: Entry) -> None:
    """As the supervisor does it: no further pod, and a deadline in place of deletion, which keeps the log."""
    for launcher in job.objects["jobs"]:
        if role_of(launcher) == "launcher":
            failures = launcher.get("status", {}).get("failed", 0)
            await kube.patch(f"jobs/{name_of(launcher)}", {"spec": {"backoffLimit": failures}})
    for pod in job.pods("launcher"):
        if "nodeName" not in pod["spec"]:
            await kube.delete(f"pods/{name_of(pod)}")
        elif not has_ended(pod):
            await kube.patch(f"pods/{name_of(pod)}", {"spec": {"activeDeadlineSeconds": 1}})


async def _free_workloads(kube: Kube, job: Entry) -> None:
    """The autoscaler goes first, or it would replace the burst pods."""
    for resource in ("deployments", "statefulsets"):
        for workload in job.objects[resource]:
            if workload["spec"]["replicas"]:
                await kube.patch(f"{resource}/{name_of(workload)}/scale", {"spec": {"replicas": 0}})
    if any(map(is_burst, job.objects["pods"])):
        await kube.delete("pods", labelSelector=labels.burst_pods(job.name))


async def _annotate_record(kube: Kube, job: Entry, key: str, value: str) -> None:
    await kube.patch(f"configmaps/{job.record_name}", {"metadata": {"annotations": {key: value}}})

"""RayJob and RayCronJob."""

import base64

from ..agent.labels import RAY_CLUSTER
from ..core import fields
from ..core.merge import Manifest, present
from .metadata import Metadata, check_manager, check_not_suspended
from .pods import Pod
from .ray_cluster import KUBERAY, inner_cluster
from .reader import Reader, embedded_mapping


def ray_job(spec: Reader, metadata: Metadata) -> Manifest:
    queue = metadata.take_queue()
    check_manager(spec, KUBERAY)
    check_not_suspended(spec, queued=bool(queue))
    _submission(spec)
    if job_id := spec.text("jobId"):
        spec.note("jobId", message="becomes runId: changing it runs the job again, but Ray's submission id is ours")
    older_runtime_env = spec.checked("runtimeEnv", lambda text: embedded_mapping(base64.b64decode(fields.text(text))))
    if older_runtime_env and "runtimeEnvYAML" in spec:
        spec.refuse("runtimeEnv", message="is also given as runtimeEnvYAML; keep one")
    return present(
        entrypoint=spec.text("entrypoint"),
        runtimeEnv=spec.embedded("runtimeEnvYAML") or older_runtime_env,
        metadata=spec.mapping("metadata"),
        entrypointNumCpus=spec.take("entrypointNumCpus") or None,
        entrypointNumGpus=spec.take("entrypointNumGpus") or None,
        entrypointResources=spec.embedded("entrypointResources"),
        runId=job_id,
        retries=spec.count("backoffLimit") or None,
        deadlineSeconds=spec.count("activeDeadlineSeconds"),
        queue=queue,
        **(_shared_cluster(spec) if spec.take("clusterSelector") else _own_cluster(spec, metadata)),
    )


def ray_cron_job(spec: Reader, metadata: Metadata) -> Manifest:
    spec.require("schedule")
    check_not_suspended(spec, queued=False)
    spec.note("schedule", message="holds a run until the last one has ended, where KubeRay would start another")
    schedule = present(schedule=spec.text("schedule"), timeZone=spec.text("timeZone"))
    return {**schedule, **ray_job(spec.section("jobTemplate"), metadata)}


def _submission(spec: Reader) -> None:
    mode = spec.choice("submissionMode", "K8sJobMode", "HTTPMode", "SidecarMode", "InteractiveMode")
    if mode == "InteractiveMode":
        spec.refuse("submissionMode", message="InteractiveMode is not supported: use a RayCluster, and submit to it")
    else:
        spec.require("entrypoint")
    if mode in ("HTTPMode", "SidecarMode"):
        spec.note("submissionMode", message="has no effect here: a helper pod always submits the job")
    spec.no_effect("submitterConfig", because="a submitter that dies is always replaced")
    if spec.take("submitterPodTemplate") and (submitter := Pod(spec, "submitterPodTemplate", "helper")).take_words():
        submitter.refuse_main("command", message="is not supported: our helper submits `entrypoint`; move it there")
    spec.no_effect("submitterPodTemplate", because="the submitter is a helper pod, which `helper` sizes and places")


def _shared_cluster(spec: Reader) -> Manifest:
    selector = spec.section("clusterSelector")
    selector.require(RAY_CLUSTER)
    spec.no_effect(
        *("rayClusterSpec", "shutdownAfterJobFinishes", "ttlSecondsAfterFinished", "deletionStrategy"),
        "preRunningDeadlineSeconds",
        because="the job runs on the cluster that clusterSelector names",
    )
    return {"clusterName": selector.text(RAY_CLUSTER)}


def _own_cluster(spec: Reader, metadata: Metadata) -> Manifest:
    released = "the job's cluster is released as soon as the job ends"
    spec.no_effect("deletionStrategy", because=released)
    if not spec.flag("shutdownAfterJobFinishes"):
        spec.note("shutdownAfterJobFinishes", message=f"is always true here: {released}; its log stays")
    if keep := spec.count("ttlSecondsAfterFinished"):
        spec.note("ttlSecondsAfterFinished", message="becomes keepOnFailureSeconds: only a failed job's head is kept")
    timeout = present(readyTimeoutSeconds=spec.count("preRunningDeadlineSeconds"))
    cluster = {**inner_cluster(spec.section("rayClusterSpec"), metadata), **timeout}
    return {"keepOnFailureSeconds": keep or None, "cluster": cluster}

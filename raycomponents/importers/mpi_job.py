"""MPIJob, in Kubeflow's form and in that of batch.test.bdap.com."""

from ..core.merge import Manifest, merge_maps, present
from ..core.resources import gpu_count
from .hoisting import POD_OPTIONS, hoist
from .metadata import NO_POD_GROUP, Metadata, check_manager, check_not_suspended
from .mpi_pods import launcher_command, mpi_pod, take_sshd, worker_command
from .pods import Pod
from .reader import Reader

# A launcher does not inherit the job's GPUs, so these would change their meaning at the top.
_SHAREABLE = POD_OPTIONS - {"gpu", "resources"}


def kubeflow_job(spec: Reader, metadata: Metadata) -> Manifest:
    roles = spec.section("mpiReplicaSpecs")
    launcher, worker = roles.section("Launcher"), roles.section("Worker")
    if launcher.count("replicas") not in (None, 1):
        launcher.refuse("replicas", message="must be 1")
    if worker:
        worker.require("replicas")
    for role in (launcher, worker):
        role.no_effect("restartPolicy", because="a failure ends the attempt, and backoffLimit allows more of them")
    spec.no_effect("sshAuthMountPath", because="ssh is set up for whichever user the pod runs as")
    if spec.choice("launcherCreationPolicy", "AtStartup", "WaitForWorkersReady") == "AtStartup":
        spec.note("launcherCreationPolicy", message="has no effect here: the launch always waits for every worker")
    implementation = spec.choice("mpiImplementation", "OpenMPI", "Intel", "MPICH")
    slots = spec.count("slotsPerWorker")
    job = _job(
        spec,
        mpi_pod(launcher, "template", "Never"),
        mpi_pod(worker, "template", "Always") if worker else None,
        workers=worker.count("replicas") or 0,
        slots=1 if slots is None else slots,
        as_worker=spec.flag("runLauncherAsWorker"),
    )
    policy = _run_policy(spec.section("runPolicy"), metadata)
    return {**job, **present(implementation=None if implementation == "OpenMPI" else implementation), **policy}


def bdap_job(spec: Reader, metadata: Metadata) -> Manifest:
    spec.require("numWorkers")
    spec.note(message="starts its ranks over ssh, not kubectl exec, so the images need sshd and ssh")
    spec.note(message="frees its workers as soon as the launcher ends")
    launcher, worker = mpi_pod(spec, "launcherTemplate", "Never"), mpi_pod(spec, "workerTemplate", "Always")
    job = _job(spec, launcher, worker, workers=spec.count("numWorkers") or 0, slots=1, as_worker=False)
    return {**job, **present(queue=metadata.take_queue())}


def _job(spec: Reader, launcher: Pod, worker: Pod | None, *, workers: int, slots: int, as_worker: bool) -> Manifest:
    spec.note(message="gets a NetworkPolicy: only the job's own pods may connect to it")
    default_slots = gpu_count((worker or launcher).main) or 1
    setup = _worker_setup(worker, launcher) if worker else None
    command = launcher_command(launcher)
    launcher_options = launcher.options()
    # With no workers, our spec still wants an image for them.
    worker_options = (
        {**worker_command(worker), **worker.options()} if worker else present(image=launcher_options.get("image"))
    )
    if as_worker and "gpu" in worker_options:
        launcher_options.setdefault("gpu", 0)  # Ours would give it the workers' GPUs.
    if as_worker and (inherited := _left_unset(launcher_options, worker_options)):
        spec.note("runLauncherAsWorker", message=f"also gives the launcher the workers' {', '.join(inherited)}")
    return present(
        **hoist([launcher_options, worker_options], _SHAREABLE),
        **command,
        setup=setup,
        slotsPerWorker=None if slots == default_slots == 1 else slots,
        runLauncherAsWorker=as_worker or None,
        launcher=launcher_options,
        worker={"replicas": workers, **worker_options},
    )


def _worker_setup(worker: Pod, launcher: Pod) -> str | None:
    """Notes any change in whether the image's entrypoint runs: here the launcher decides that for workers too."""
    had_command, had_args = "command" in worker.main, "args" in worker.main
    setup = take_sshd(worker)
    if had_args and not had_command and "command" in launcher.main:
        remedy = "if workers need it, write the launcher's command as args"
        worker.note_main("args", message=f"skips the image's entrypoint here, as the launcher has a command; {remedy}")
    elif had_command and "command" not in worker.main and "command" not in launcher.main:
        remedy = "to skip it, give the launcher a command"
        worker.note_main("command", message=f"no longer replaces the image's entrypoint, which runs first; {remedy}")
    return setup


def _left_unset(launcher: Manifest, worker: Manifest) -> list[str]:
    """The workers' options that a launcher takes on when it is one of them."""
    merged = merge_maps(worker, launcher)
    return sorted(key for key in POD_OPTIONS - {"podTemplate"} if merged.get(key) != launcher.get(key))


def _run_policy(policy: Reader, metadata: Metadata) -> Manifest:
    queue = metadata.take_queue()
    check_manager(policy, "kubeflow.org/mpi-operator")
    check_not_suspended(policy, queued=bool(queue))
    if policy.choice("cleanPodPolicy", "None", "Running", "All") in (None, "None"):
        policy.note("cleanPodPolicy", message="is always Running here: workers are freed when the launcher ends")
    if (retries := policy.count("backoffLimit")) is None:
        policy.note("backoffLimit", message="defaults to 0 here, not 6: a launch that waits needs no second try")
    policy.no_effect("ttlSecondsAfterFinished", because="the launcher and its log stay until the job leaves the stack")
    policy.no_effect("schedulingPolicy", because=NO_POD_GROUP)
    return present(retries=retries or None, deadlineSeconds=policy.count("activeDeadlineSeconds"), queue=queue)

"""What a user says about an MPI job."""

from collections.abc import Iterator
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from ..core.errors import Fault
from ..core.fields import AnyText, Count, Flag, Port, Positive
from ..core.job_spec import JobSpec
from ..core.network import NetworkPolicySpec
from ..core.pod_options import PodOptions

# The hostfiles travel as annotations, of which a pod may have 256 kB.
MAX_WORKERS = 2000


def _words(value: object) -> object:
    if isinstance(value, str):
        raise ValueError("must be a list, such as [mpirun, ./app], or [sh, -c, ...] for a shell line")
    return value


Words = Annotated[list[AnyText], Field(min_length=1), BeforeValidator(_words)]


class MPIWorkerSpec(PodOptions):
    """The workers."""

    replicas: Count = 1
    """How many. At most 2,000; 0 only with `runLauncherAsWorker`."""
    command: Words | None = None
    """Runs beside sshd. If it fails, so does the attempt."""

    def faults(self) -> Iterator[Fault]:
        if self.replicas > MAX_WORKERS:
            yield Fault(("replicas",), f"must be at most {MAX_WORKERS}; put more ranks on each worker")


class MPIJobSpec(PodOptions, JobSpec):
    """A launcher and its workers."""

    command: Words | None = None
    """What the launcher runs, in place of the image's entrypoint."""
    args: Words | None = None
    """Follows `command`. Without `command`, this is the command and the image's entrypoint runs it, in workers too."""
    implementation: Literal["OpenMPI", "MPICH", "Intel"] = "OpenMPI"
    """Decides the format of `/etc/mpi/hostfile`. A bare `mpirun` of any of them finds the workers."""
    slots_per_worker: Positive | None = None
    """Ranks on each worker. Defaults to its GPU count, else 1."""
    run_launcher_as_worker: Flag = False
    """Run ranks on the launcher too, which then gets the job's GPUs."""
    setup: AnyText | None = None
    """A shell command that every pod runs, in `workingDir`, before the launch. What it exports stays."""
    launcher: PodOptions = PodOptions.model_construct()
    """The launcher."""
    worker: MPIWorkerSpec = MPIWorkerSpec.model_construct()
    """The workers."""
    ssh_port: Port = 2222
    """Matters under `hostNetwork`, where jobs that share a node need different ports."""
    network_policy: NetworkPolicySpec = NetworkPolicySpec.model_construct()
    """The NetworkPolicy."""
    ready_timeout_seconds: Positive = 1800
    """How long to wait for all workers, less the time in a queue."""

    def faults(self) -> Iterator[Fault]:
        if self.worker.replicas == 0 and not self.run_launcher_as_worker:
            yield Fault(("worker", "replicas"), "leaves nowhere to run ranks; raise it, or set runLauncherAsWorker")

"""Ray and MPI on Kubernetes from Pulumi, with no operator and no CRD."""

from typing import TYPE_CHECKING, Any

from .core.loading import load as _load

if TYPE_CHECKING:
    from .core.errors import ConfigError as ConfigError
    from .core.network import IngressSpec as IngressSpec
    from .core.pod_options import PodOptions as PodOptions
    from .mpi.component import MPIJob as MPIJob
    from .mpi.spec import MPIJobSpec as MPIJobSpec
    from .mpi.spec import MPIWorkerSpec as MPIWorkerSpec
    from .ray.cluster import RayCluster as RayCluster
    from .ray.cluster_spec import AutoscalingSpec as AutoscalingSpec
    from .ray.cluster_spec import HeadSpec as HeadSpec
    from .ray.cluster_spec import RayClusterSpec as RayClusterSpec
    from .ray.cluster_spec import WorkerGroupSpec as WorkerGroupSpec
    from .ray.job import RayJob as RayJob
    from .ray.job_spec import RayJobSpec as RayJobSpec
    from .ray.service import RayService as RayService
    from .ray.service_spec import RayServiceSpec as RayServiceSpec
    from .stack.program import from_config as from_config

# Loaded on first use, so that the command line does not pay for importing Pulumi.
_MODULES = {
    "AutoscalingSpec": "ray.cluster_spec",
    "ConfigError": "core.errors",
    "HeadSpec": "ray.cluster_spec",
    "IngressSpec": "core.network",
    "MPIJob": "mpi.component",
    "MPIJobSpec": "mpi.spec",
    "MPIWorkerSpec": "mpi.spec",
    "PodOptions": "core.pod_options",
    "RayCluster": "ray.cluster",
    "RayClusterSpec": "ray.cluster_spec",
    "RayJob": "ray.job",
    "RayJobSpec": "ray.job_spec",
    "RayService": "ray.service",
    "RayServiceSpec": "ray.service_spec",
    "WorkerGroupSpec": "ray.cluster_spec",
    "from_config": "stack.program",
}

if not TYPE_CHECKING:  # Type checkers would take any misspelt name for one of these.
    __all__ = list(_MODULES)

    def __getattr__(name: str) -> Any:
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(_load(f"{__name__}.{_MODULES[name]}"), name)

"""The keys of a stack's config, all under `raycomponents:`."""

from typing import Any

from ..core.fields import Flag, PlainText, ShortName
from ..core.pod_options import PodOptions, PodSecurity
from ..core.spec import Spec
from ..mpi.component import MPIJob
from ..mpi.spec import MPIJobSpec
from ..ray.cluster import RayCluster
from ..ray.cluster_spec import RayClusterSpec
from ..ray.job import RayJob
from ..ray.job_spec import RayJobSpec
from ..ray.service import RayService
from ..ray.service_spec import RayServiceSpec

# Clusters come first, since jobs refer to them.
SECTIONS: dict[str, Any] = {"rayClusters": RayCluster, "rayJobs": RayJob, "rayServices": RayService, "mpiJobs": MPIJob}


class StackSpec(Spec):
    """A stack's config. Each key is written with `raycomponents:` in front."""

    namespace: ShortName | None = None
    """Where entries go, unless they name their own. Defaults to the provider's namespace."""
    create_namespace: Flag = False
    """Create the namespaces that are missing. They stay after `destroy`."""
    pod_security: PodSecurity | None = None
    """The default for every entry."""
    helper: PodOptions | None = None
    """Defaults for every entry's helper pods. Its `image` is only for those that have no Ray image to use."""
    ray_clusters: dict[str, RayClusterSpec] = {}
    """Ray clusters, by name."""
    ray_jobs: dict[str, RayJobSpec] = {}
    """Ray jobs, by name."""
    ray_services: dict[str, RayServiceSpec] = {}
    """Ray Serve services, by name."""
    mpi_jobs: dict[str, MPIJobSpec] = {}
    """MPI jobs, by name."""
    manifests: list[PlainText] = []
    """KubeRay and MPIJob files to run as they are."""
    include: list[PlainText] = []
    """Files with these same keys, merged under the stack's own in order. Maps merge deeply, and `null` deletes."""
    presets: dict[str, dict[str, Any]] = {}
    """Named pieces that an entry, an inner cluster or a role takes with `extends: name` or a list of names."""
    secrets: dict[str, Any] = {}
    """Secret values by name, for `configSecret`. Set one with `pulumi config set --secret --path secrets.NAME`."""

"""RayService."""

from ..core.errors import gathering
from ..core.fields import whole_number
from ..core.merge import Manifest, present
from ..ray.ports import DEFAULT_SERVE_PORT
from ..ray.service_spec import with_typed_arguments
from .metadata import Metadata, check_manager, check_not_suspended
from .ray_cluster import KUBERAY, inner_cluster
from .ray_network import service_options
from .reader import Reader

_INCREMENTAL = "NewClusterWithIncrementalUpgrade"


def ray_service(spec: Reader, metadata: Metadata) -> Manifest:
    check_manager(spec, KUBERAY)
    check_not_suspended(spec, queued=False)
    _upgrade(spec.section("upgradeStrategy"))
    spec.require("serveConfigV2")
    spec.unsupported("serveConfig", because="it is Serve's first format; rewrite it as serveConfigV2")
    spec.no_effect(
        "serviceUnhealthySecondThreshold", "deploymentUnhealthySecondThreshold", because="KubeRay ignores it too"
    )
    spec.no_effect("rayClusterDeletionDelaySeconds", because="the old cluster goes once its requests have finished")
    spec.no_effect("excludeHeadPodFromServeSvc", because="every node with a healthy proxy takes requests")
    config = spec.embedded("serveConfigV2")
    with gathering(spec.report.faults, *spec.path, "serveConfigV2"):
        config = with_typed_arguments(config, old_flags=True)
    return present(
        serveConfig=config,
        **service_options(spec.section("serveService"), f"{metadata.name}-serve-svc"),
        cluster=inner_cluster(spec.section("rayClusterConfig"), metadata, _serve_port(spec, config)),
    )


def _upgrade(strategy: Reader) -> None:
    kind = strategy.choice("type", "NewCluster", _INCREMENTAL, "None")
    strategy.no_effect("clusterUpgradeOptions", because="traffic moves all at once")
    if kind == _INCREMENTAL:
        strategy.refuse("type", message=f"{kind} is not supported: traffic moves all at once; use NewCluster")
    elif kind == "None":
        remedy = "with no room for a second one, convert the file and set `upgrade: recreate`"
        strategy.note("type", message=f"has no effect here: a changed cluster is replaced by a new one; {remedy}")


def _serve_port(spec: Reader, config: Manifest) -> int:
    if isinstance(options := config.get("http_options"), dict) and "port" in options:
        with gathering(spec.report.faults, *spec.path, "serveConfigV2", "http_options", "port"):
            return whole_number(options["port"])
    return DEFAULT_SERVE_PORT

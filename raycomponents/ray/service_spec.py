"""What a user says about a Ray Serve service."""

from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, PlainValidator

from ..core.errors import Fault, checked_items, gathering, refuse, suggestion, under
from ..core.fields import Annotations, port_number
from ..core.network import IngressSpec
from ..core.pod_options import EntrySpec
from ..core.secrets import Document
from ..core.working_dir import WorkingDir
from ..core.yaml_files import as_typed
from .cluster_spec import ClusterOptions, ServiceType
from .job_spec import EXCLUDES_NOTHING, checked_runtime_env, inner_cluster
from .ports import DEFAULT_SERVE_PORT

# Serve ignores keys that it does not know, so we look for slips of these.
_CONFIG_KEYS = ("applications", "proxy_location", "http_options", "grpc_options", "logging_config", "target_capacity")
_APPLICATION_KEYS = ("name", "route_prefix", "import_path", "runtime_env", "deployments", "args", "logging_config")
_DEPLOYMENT_KEYS = (
    "name",
    "num_replicas",
    "user_config",
    "autoscaling_config",
    "ray_actor_options",
    "max_ongoing_requests",
)


def _slips(given: Mapping[str, Any], known: tuple[str, ...]) -> Iterator[Fault]:
    for key in given.keys() - set(known):
        if (hint := suggestion(key, known, cutoff=0.85)).startswith("did you mean"):
            yield Fault((key,), f"unknown key; {hint}")


def _shape_faults(given: Mapping[str, Any], **shapes: type) -> Iterator[Fault]:
    for key, shape in shapes.items():
        if not isinstance(given.get(key), shape | None):
            yield Fault((key,), "must be a list" if shape is list else "must be a mapping")


def _application(given: object) -> dict[str, Any]:
    if not isinstance(given, Mapping):
        raise ValueError("must be a mapping")
    faults, application = list(_slips(given, _APPLICATION_KEYS)), dict(given)
    if "import_path" not in given:
        faults.append(Fault(("import_path",), "is required, as in main:app"))
    refuse(_shape_faults(given, deployments=list, runtime_env=Mapping))
    for index, deployment in enumerate(given.get("deployments") or []):
        slips = (
            _slips(deployment, _DEPLOYMENT_KEYS)
            if isinstance(deployment, Mapping)
            else [Fault((), "must be a mapping")]
        )
        faults += [fault.under("deployments", index) for fault in slips]
    if isinstance(given.get("runtime_env"), Mapping):
        with gathering(faults, "runtime_env"):
            application["runtime_env"] = checked_runtime_env(given["runtime_env"])
    refuse(faults)
    return application


def _serve_config(given: dict[str, Any]) -> dict[str, Any]:
    faults, applications = list(_slips(given, _CONFIG_KEYS)), []
    if not isinstance(given.get("applications"), list) or not given["applications"]:
        refuse([*faults, Fault(("applications",), "must list at least one application")])
    for index, application in enumerate(given["applications"]):
        with gathering(faults, "applications", index):
            applications.append(_application(application))
    refuse([*faults, *_shape_faults(given, http_options=Mapping, grpc_options=Mapping)])
    _ports_of(given)
    return dict(with_typed_arguments({**given, "applications": applications}))


def with_typed_arguments(tree: Any, *, old_flags: bool = False, is_free: bool = False) -> Any:
    """Serve converts its own settings, but hands `args` and `user_config` to the application as they come."""
    if not isinstance(tree, dict | list):
        return as_typed(tree, old_flags=old_flags) if is_free else tree

    def typed(key: object, item: object) -> Any:
        return with_typed_arguments(item, old_flags=old_flags, is_free=is_free or key in ("args", "user_config"))

    if isinstance(tree, dict):
        return checked_items(tree.items(), typed)
    return list(checked_items(enumerate(tree), typed).values())


def _ports_of(config: Mapping[str, Any]) -> dict[str, int]:
    ports = {}
    for name, key, default in (("serve", "http_options", DEFAULT_SERVE_PORT), ("grpc", "grpc_options", 9000)):
        if name == "serve" or config.get(key):
            with under(key, "port"):
                ports[name] = port_number((config.get(key) or {}).get("port", default))
    return ports


class RayServiceSpec(EntrySpec):
    """Ray Serve applications on a cluster of their own."""

    cluster: Annotated[
        ClusterOptions | Mapping[str, Any], PlainValidator(inner_cluster, json_schema_input_type=ClusterOptions)
    ]
    """The cluster."""
    serve_config: Annotated[Document, AfterValidator(_serve_config)]
    """Serve's config, in Serve's spelling. Any value may be `{configSecret: name}`."""
    working_dir: WorkingDir | None = None
    """A local folder for each application that names no `working_dir` of its own. At most 1 MB once packed."""
    upgrade: Literal["blueGreen", "recreate"] = "blueGreen"
    """How the cluster is replaced. `recreate` needs no spare GPUs, and serves nothing in between."""
    ingress: IngressSpec | None = None
    """An Ingress to the Serve port."""
    service_type: ServiceType = "ClusterIP"
    """The type of `<name>-serve-svc`."""
    service_annotations: Annotations = {}
    """For that Service."""

    @property
    def options(self) -> ClusterOptions:
        return ClusterOptions.parse(self.cluster)

    @property
    def ports(self) -> dict[str, int]:
        return _ports_of(self.serve_config)

    def faults(self) -> Iterator[Fault]:
        if self.options.ingress:
            yield Fault(("cluster", "ingress"), "would expose the dashboard; the service's own ingress leads to Serve")
        if self.working_dir:
            yield from self._working_dir_faults()

    def _working_dir_faults(self) -> Iterator[Fault]:
        environments = [each.get("runtime_env") or {} for each in self.serve_config["applications"]]
        for index, environment in enumerate(environments):
            if environment.get("excludes") and "working_dir" not in environment:
                yield Fault(("serveConfig", "applications", index, "runtime_env", "excludes"), EXCLUDES_NOTHING)
        if all("working_dir" in environment for environment in environments):
            yield Fault(("workingDir",), "has no effect, since every application names its own working_dir; remove it")

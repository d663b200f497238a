"""The pod template of a Ray node."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from ..agent import labels
from ..agent.ray_settings import HEAD_TYPE, POOL_VARIABLE, PROBE_PORT, floor_type
from ..core.errors import Fault, refuse, under
from ..core.helpers import AGENT_MOUNT, agent_command, agent_settings, agent_volume
from ..core.late import literal
from ..core.merge import Manifest, merge_template, present
from ..core.parts import Entry
from ..core.pods import Pods, env_from_field, env_list, last, main_container, union, with_main, with_shared_memory
from ..core.resources import NVIDIA_GPU, size_of
from .cluster_spec import ClusterOptions, NodeOptions, is_too_old, too_old
from .ports import DEFAULT_SERVE_PORT, HEAD_PORTS, NODE_PORTS, as_flags, chosen_ports, port_faults
from .start_flags import StartFlags

HEAD_GROUP = "headgroup"
DEFAULT_DRAIN_SECONDS = 30
SPILL_FOLDER = "/var/spill"

# Not a PodDisruptionBudget, which would block a node's drain for ever.
_DO_NOT_EVICT = {"karpenter.sh/do-not-disrupt": "true", "cluster-autoscaler.kubernetes.io/safe-to-evict": "false"}
_AFTER_SETUP = ["bash", "-ec", 'eval "$RAYCOMPONENTS_SETUP"; exec "$@"', "setup"]
# Without a size, Ray would take the whole machine for its own.
_DEFAULT_SIZES = {
    "cpu": {"requests": {"cpu": "250m"}},
    "memory": {"requests": {"memory": "1Gi"}, "limits": {"memory": "4Gi"}},
}


@dataclass(frozen=True)
class Node:
    selector: dict[str, str]
    template: Manifest
    flags: StartFlags
    path: tuple[str, ...]

    @property
    def ports(self) -> dict[str, int]:
        declared = main_container(self.template).get("ports", [])
        return {port["name"]: port["containerPort"] for port in declared if "name" in port}


@dataclass(frozen=True)
class Nodes:
    """Builds the templates of one cluster's nodes."""

    entry: Entry
    cluster: str
    spec: ClusterOptions
    pods: Pods
    agent: str
    auth_env: Sequence[Manifest]
    serve_ports: Mapping[str, int]
    """Set for a service's cluster, whose pods are ready only while they can take requests."""

    def head(self, storage: NodeOptions) -> Node:
        params = union([self.spec, self.spec.head], "ray_start_params")
        ports = chosen_ports(HEAD_PORTS, params)
        flags = {"head": "true", **as_flags(HEAD_PORTS, ports)}
        flags |= {"dashboard-host": "0.0.0.0", "no-monitor": "true"}
        eviction = NodeOptions(annotations={} if self.spec.head.evictable else {**_DO_NOT_EVICT})
        layers = [eviction, storage, self.spec, self.spec.head]
        ports |= {"serve": DEFAULT_SERVE_PORT, **self.serve_ports}
        return self._node(HEAD_GROUP, layers, ("head",), f"127.0.0.1:{ports['gcs-server']}", flags, ports)

    def worker(self, group: str, gcs_address: str) -> Node:
        # A head that keeps its state is worth waiting for.
        patience = {"RAY_gcs_rpc_server_reconnect_timeout_s": "600"} if self.spec.gcs_fault_tolerance else {}
        layers = [NodeOptions(env={**patience}), self.spec, self.spec.worker_groups[group]]
        ports = dict(self.serve_ports)
        return self._node(group, layers, ("workerGroups", group), gcs_address, {"address": gcs_address}, ports)

    def _node(
        self,
        group: str,
        layers: Sequence[NodeOptions],
        path: tuple[str, ...],
        gcs_address: str,
        role_flags: Manifest,
        ports: dict[str, int],
    ) -> Node:
        role = "head" if group == HEAD_GROUP else "worker"
        selector = {
            labels.RAY_CLUSTER: self.cluster,
            labels.RAY_GROUP: group,
            labels.RAY_NODE_TYPE: role,
            labels.POOL: labels.FLOOR,
        }
        params = union(layers, "ray_start_params")
        ports = {**ports, **chosen_ports(NODE_PORTS, params)}
        # As a variable, it goes through a Secret if it is an Output.
        setup = NodeOptions(env=present(RAYCOMPONENTS_SETUP=last(layers, "setup")))
        template = self.pods.template(self._base(selector, layers, gcs_address, ports), [*layers, setup], path)
        template = with_shared_memory(self._with_defaults(template, layers))
        flags = {**role_flags, **as_flags(NODE_PORTS, ports)}
        flags |= {"object-spilling-directory": SPILL_FOLDER} if last(layers, "spill") else {}
        with under(*path):
            refuse(list(port_faults(ports)) or self._faults(template, ports))
            start = StartFlags.derive(main_container(template), flags, union(layers, "custom_resources"), params)
        return Node(selector, _started(template, start, has_setup=bool(setup.env)), start, path)

    def _base(
        self, selector: dict[str, str], layers: Sequence[NodeOptions], gcs_address: str, ports: dict[str, int]
    ) -> Manifest:
        role, group = selector[labels.RAY_NODE_TYPE], selector[labels.RAY_GROUP]
        drain_seconds = DEFAULT_DRAIN_SECONDS if (given := last(layers, "drain_seconds")) is None else given
        settings = present(
            drainSeconds=drain_seconds,
            clientPort=ports.get("client"),
            servePort=self.serve_ports.get("serve"),
            gcs=gcs_address,
        )
        own_labels = {
            **selector,
            **self.entry.labels(role),
            labels.MANAGED_BY: labels.MANAGER,
            labels.NODE_TYPE: HEAD_TYPE if role == "head" else floor_type(group),
            "ray.io/is-ray-node": "yes",
        }
        container = present(
            name="ray",
            image=self.spec.ray_version and f"rayproject/ray:{self.spec.ray_version}",
            env=[*self._environment(gcs_address), *self.auth_env, *agent_settings(settings)],
            ports=[{"name": name, "containerPort": port} for name, port in ports.items()],
            readinessProbe=_probe("/ready", periodSeconds=1, failureThreshold=2),
            livenessProbe=_probe("/live", periodSeconds=10, failureThreshold=6),
            startupProbe=last(layers, "setup") and _probe("/live", periodSeconds=1, failureThreshold=3600),
            terminationMessagePolicy="FallbackToLogsOnError",
            volumeMounts=[AGENT_MOUNT],
        )
        spec = {
            "containers": [container],
            "volumes": [agent_volume(self.agent)],
            "restartPolicy": "Always",
            "terminationGracePeriodSeconds": drain_seconds + 5,
        }
        return {"metadata": {"labels": own_labels}, "spec": spec}

    def _environment(self, gcs_address: str) -> list[Manifest]:
        """The same with and without autoscaling, so that turning it on restarts nothing."""
        fixed = {
            "RAY_ADDRESS": gcs_address,
            "RAY_CLUSTER_NAME": self.cluster,
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_enable_autoscaler_v2": "1",
        }
        return [
            *env_list(fixed),
            env_from_field("RAY_CLOUD_INSTANCE_ID", "metadata.uid"),
            env_from_field("RAY_NODE_TYPE_NAME", f"metadata.labels['{labels.NODE_TYPE}']"),
            env_from_field(POOL_VARIABLE, f"metadata.labels['{labels.POOL}']"),
        ]

    def _with_defaults(self, template: Manifest, layers: Sequence[NodeOptions]) -> Manifest:
        container = main_container(template)
        for name, sizes in _DEFAULT_SIZES.items():
            if size_of(container, name) is None:
                template = with_main(template, {"resources": sizes})
        official = f"rayproject/ray:{self.spec.ray_version}"
        if last(layers, "image") is None and container["image"] == official and size_of(container, NVIDIA_GPU):
            template = with_main(
                template, {"image": official if re.search("-(gpu|cu)", official) else f"{official}-gpu"}
            )
        return _with_spill(template, spill) if (spill := last(layers, "spill")) else template

    def _faults(self, template: Manifest, ports: dict[str, int]) -> Iterator[Fault]:
        container = main_container(template)
        if "command" in container or "args" in container:
            yield Fault(("podTemplate",), "cannot replace the ray container's command; use rayStartParams or setup")
        for port in container["ports"]:
            name, number = port.get("name"), port["containerPort"]
            if name != "serve" and ports.get(name, number) != number:
                yield Fault(("podTemplate",), f"moves the port {name}, but Ray would not follow; use rayStartParams")
        version = ray_version_of(template)
        if version and self.spec.auth.enabled and is_too_old(version):
            yield Fault(("image",), too_old(version))
        if version and self.spec.ray_version and not self.spec.ray_version.startswith(version):
            yield Fault(("image",), f"is Ray {version}, but rayVersion is {self.spec.ray_version}; keep one of the two")
        ours = {variable["name"]: variable for variable in self.auth_env}
        for variable in container["env"]:
            if ours.get(variable["name"], variable) != variable:
                yield Fault(("env", variable["name"]), "is set by `auth`; use auth.enabled or auth.secretKeyRef")


def ray_version_of(template: Manifest) -> str | None:
    """Known only for the official images. Any other tag could be the version of anything."""
    image = main_container(template)["image"]
    match = isinstance(image, str) and re.search(r"(?:^|/)rayproject/ray[\w-]*:(\d+\.\d+\.\d+)", image)
    return match[1] if match else None


def _probe(path: str, **timing: int) -> Manifest:
    return {"httpGet": {"path": path, "port": PROBE_PORT}, "timeoutSeconds": 5, **timing}


def _with_spill(template: Manifest, size: str) -> Manifest:
    container: Manifest = {"volumeMounts": [{"name": "raycomponents-spill", "mountPath": SPILL_FOLDER}]}
    if size_of(main_container(template), "ephemeral-storage") is None:
        container["resources"] = {"requests": {"ephemeral-storage": size}}
    return with_main(template, container, volumes=[{"name": "raycomponents-spill", "emptyDir": {"sizeLimit": size}}])


def _started(template: Manifest, flags: StartFlags, *, has_setup: bool) -> Manifest:
    command = [*(_AFTER_SETUP if has_setup else []), *agent_command("node")]
    arguments = [literal(argument) for argument in ("ray", "start", *flags.arguments())]
    return merge_template(template, {"spec": {"containers": [{"name": "ray", "command": command, "args": arguments}]}})

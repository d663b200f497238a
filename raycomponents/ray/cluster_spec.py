"""What a user says about a Ray cluster."""

import re
from collections.abc import Iterator
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, PlainValidator

from ..agent.ray_settings import FIRST_RAY_WITH_TOKENS, NODE_PLACEHOLDER
from ..core import names
from ..core.errors import Fault
from ..core.fields import (
    Amount,
    Annotations,
    AnyText,
    Bytes,
    Count,
    DnsName,
    Flag,
    Labels,
    Late,
    PlainText,
    Port,
    Positive,
    ShortName,
    Text,
    plain,
    text,
)
from ..core.network import IngressSpec, NetworkPolicySpec
from ..core.pod_options import EntrySpec, PodOptions
from ..core.secrets import MaybeSecret, SecretKeyRef
from ..core.spec import Spec

ServiceType = Literal["ClusterIP", "NodePort", "LoadBalancer"]


def _flag_value(value: object) -> str:
    """Ray reads these as numbers and switches, so their spelling does not matter."""
    return str(value).lower() if isinstance(plain(value), bool | float) else text(value)


def _ray_version(version: str) -> str:
    if not re.fullmatch(r"\d+\.\d+\.\d+[\w.-]*", version):
        raise ValueError("must be a whole version, such as 2.61.0 or 2.61.0-py312")
    return version


def _node_host(host: str) -> str:
    if NODE_PLACEHOLDER not in host:
        raise ValueError(f"must hold {NODE_PLACEHOLDER}, which stands for the pod's name")
    names.dns_name(host.replace(NODE_PLACEHOLDER, "node"))
    return host


class NodeOptions(PodOptions):
    """Pod options, and what Ray's roles add to them."""

    ray_start_params: dict[
        PlainText,
        Annotated[str | float | bool, PlainValidator(_flag_value, json_schema_input_type=str | float | bool)],
    ] = {}
    """Flags of `ray start`, without the dashes, over those derived from the pod's resources."""
    custom_resources: dict[PlainText, Amount] = {}
    """Ray resources that each node offers."""
    setup: AnyText | None = None
    """A bash command to run before Ray starts. What it exports stays."""
    spill: Bytes | None = None
    """Disk for objects that do not fit in memory. Sets the volume, the disk request and Ray's flag."""
    drain_seconds: Count | None = None
    """How long a leaving worker may finish its tasks, or a service's node its requests. Defaults to 30."""


class HeadSpec(NodeOptions):
    """The head."""

    service_type: ServiceType = "ClusterIP"
    """The type of `<name>-head-svc`."""
    service_annotations: Annotations = {}
    """For that Service, such as a cloud's for an internal load balancer."""
    evictable: Flag = False
    """Let Karpenter and cluster-autoscaler evict the head to empty its node."""


class NodeIngressSpec(IngressSpec):
    """An Ingress for each node, to the `nodeService` port whose name sorts first."""

    host: Annotated[Text, Late(_node_host)]
    """The host name, with `{node}` for the pod's name."""


class NodeServiceSpec(Spec):
    """A Service for each node, named like its pod."""

    ports: Annotated[dict[ShortName, Port], Field(min_length=1)]
    """Ports by name. The NetworkPolicy opens them."""
    type: ServiceType = "ClusterIP"
    """The Services' type."""
    ingress: NodeIngressSpec | None = None
    """An Ingress for each node too."""


class WorkerGroupSpec(NodeOptions):
    """Workers that are all alike."""

    replicas: Count | None = None
    """The StatefulSet's size, which with autoscaling is the floor. Defaults to `minReplicas`, else 1."""
    min_replicas: Count | None = None
    """A lower bound on `replicas`."""
    max_replicas: Count | None = None
    """An upper bound on `replicas`, and the most that autoscaling goes to."""
    idle_seconds: Count | None = None
    """This group's own `autoscaling.idleSeconds`."""
    node_service: NodeServiceSpec | None = None
    """A Service for each node."""

    @property
    def floor(self) -> int:
        return next(count for count in (self.replicas, self.min_replicas, 1) if count is not None)

    @property
    def lowest(self) -> int:
        return self.floor if self.min_replicas is None else self.min_replicas

    @property
    def ceiling(self) -> int:
        return self.floor if self.max_replicas is None else self.max_replicas

    def faults(self) -> Iterator[Fault]:
        if self.floor < (self.min_replicas or 0):
            yield Fault(("replicas",), f"{self.floor} is below minReplicas ({self.min_replicas}); raise it")
        if self.floor > self.ceiling:
            key = "minReplicas" if self.replicas is None and self.min_replicas is not None else "replicas"
            yield Fault((key,), f"{self.floor} is above maxReplicas ({self.ceiling}); lower it, or raise maxReplicas")


class AutoscalingSpec(Spec):
    """Workers above each group's floor, added on demand."""

    enabled: Flag | None = None
    """Defaults to whether some group has `maxReplicas` above `replicas`."""
    idle_seconds: Count = 60
    """How long a worker above the floor may be idle."""


class AuthSpec(Spec):
    """Token authentication."""

    enabled: Flag = True
    """Require the token on the dashboard, the client port and between nodes."""
    secret_key_ref: SecretKeyRef | None = None
    """Use this token instead of generating one."""
    rotation: PlainText = ""
    """Change this to draw a new token, or to read `secretKeyRef` again. Every Ray pod restarts."""

    def faults(self) -> Iterator[Fault]:
        if not self.enabled and self.secret_key_ref:
            yield Fault(("secretKeyRef",), "has no effect while auth.enabled is false; remove one of them")


class RedisSpec(Spec):
    """A Redis that you run."""

    address: AnyText
    """As in `redis:6379`, or `rediss://host:port` for TLS."""
    username: MaybeSecret | None = None
    """The user."""
    password: MaybeSecret | None = None
    """The password, from `configSecret`, `secretKeyRef` or a secret Output."""

    def faults(self) -> Iterator[Fault]:
        if isinstance(self.password, str):
            yield Fault(("password",), "would show in the pod's spec; use {configSecret: name} or secretKeyRef")
        if isinstance(self.address, str) and "@" in self.address:
            yield Fault(("address",), "must not hold credentials; use username and password")


class StorageVolumeSpec(Spec):
    """A volume for Ray's embedded store."""

    claim: DnsName | None = None
    """An existing PersistentVolumeClaim. Without one, we make a claim that goes with the cluster."""
    size: Bytes = "1Gi"
    """The size of the claim that we make."""
    storage_class_name: AnyText | None = None
    """Its StorageClass."""


class FaultToleranceSpec(Spec):
    """Where the head saves its state, so that actors outlive it. Give one of the two."""

    redis: RedisSpec | None = None
    """In Redis."""
    volume: StorageVolumeSpec | None = None
    """On a volume."""

    def faults(self) -> Iterator[Fault]:
        if (self.redis is None) == (self.volume is None):
            yield Fault((), "give either redis or volume")


class PodMonitorSpec(Spec):
    """A PodMonitor for the Prometheus operator, covering the nodes and the autoscaler."""

    labels: Labels = {}
    """What your Prometheus selects PodMonitors by."""


class ClusterOptions(NodeOptions):
    """A Ray cluster, on its own or inside a job or service."""

    ray_version: Annotated[PlainText, AfterValidator(_ray_version)] | None = None
    """Picks `rayproject/ray` where there is no `image`, with `-gpu` for roles that have NVIDIA GPUs."""
    head: HeadSpec = HeadSpec.model_construct()
    """The head."""
    worker_groups: dict[ShortName, WorkerGroupSpec] = {}
    """Worker groups, by name."""
    autoscaling: AutoscalingSpec = AutoscalingSpec.model_construct()
    """Autoscaling."""
    auth: AuthSpec = AuthSpec.model_construct()
    """Authentication."""
    network_policy: NetworkPolicySpec = NetworkPolicySpec.model_construct()
    """The NetworkPolicy."""
    ingress: IngressSpec | None = None
    """An Ingress to the dashboard and the jobs API."""
    gcs_fault_tolerance: FaultToleranceSpec | None = None
    """Save the head's state."""
    pod_monitor: PodMonitorSpec | None = None
    """Create a PodMonitor."""
    ready_timeout_seconds: Positive = 600
    """How long the head and the floor workers may take to come up."""

    @property
    def autoscales(self) -> bool:
        has_room = any(group.ceiling > group.floor for group in self.worker_groups.values())
        return has_room if self.autoscaling.enabled is None else self.autoscaling.enabled

    @property
    def node_services(self) -> dict[str, NodeServiceSpec]:
        return {name: group.node_service for name, group in self.worker_groups.items() if group.node_service}

    def faults(self) -> Iterator[Fault]:
        yield from self._count_faults()
        if not self.auth.enabled:
            yield from self._exposure_faults()
        elif self.ray_version and is_too_old(self.ray_version):
            yield Fault(("rayVersion",), too_old(self.ray_version))

    def _count_faults(self) -> Iterator[Fault]:
        for name, group in self.worker_groups.items():
            if name in ("head", "headgroup"):
                yield Fault(("workerGroups", name), "is the head's name; call the group something else")
            if self.autoscales and group.min_replicas is not None and group.min_replicas < group.floor:
                problem = f"differs from replicas ({group.floor}), but with autoscaling on, replicas is the floor"
                yield Fault(("workerGroups", name, "minReplicas"), f"{problem}; keep one of the two")

    def _exposure_faults(self) -> Iterator[Fault]:
        danger = "would let anyone who reaches it run code, since auth.enabled is false"
        if self.ingress:
            yield Fault(("ingress",), f"{danger}; turn authentication on, or remove the Ingress")
        if self.head.service_type != "ClusterIP" and not self.network_policy.allow_from:
            yield Fault(("head", "serviceType"), f"{danger}; turn authentication on, or set networkPolicy.allowFrom")


class RayClusterSpec(ClusterOptions, EntrySpec):
    """A Ray head and its worker groups."""

    suspend: Flag = False
    """Remove all pods and keep the rest."""
    idle_suspend_seconds: Positive | None = None
    """Suspend the cluster once it has been unused for this long. `pulumi up --refresh` brings it back."""
    queue: DnsName | None = None
    """A Kueue LocalQueue that admits the head and the workers as one gang."""

    def faults(self) -> Iterator[Fault]:
        yield from super().faults()
        if self.queue is not None:
            yield from queue_faults(self)


def queue_faults(cluster: ClusterOptions) -> Iterator[Fault]:
    if cluster.autoscales:
        yield Fault(("queue",), "cannot go with autoscaling, since Kueue admits a gang of a fixed size; remove one")
    if sum(group.floor > 0 for group in cluster.worker_groups.values()) > 7:
        yield Fault(("queue",), "takes at most 7 worker groups, since a gang in Kueue has at most 8 kinds of pod")


def is_too_old(version: str) -> bool:
    return tuple(int(number) for number in version.split(".")[:2]) < FIRST_RAY_WITH_TOKENS


def too_old(version: str) -> str:
    return f"Ray {version} ignores the token and would run open; use 2.52 or later, or set auth.enabled to false"

"""The options that every role takes, and that a cluster or job takes as defaults for its roles."""

from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Literal

from pulumi import Output
from pydantic import AfterValidator, PlainValidator

from . import names
from .errors import Fault
from .fields import (
    AbsolutePath,
    Annotations,
    Bytes,
    Count,
    DnsLabel,
    DnsName,
    EntryName,
    Flag,
    Image,
    LabelKey,
    Labels,
    Late,
    PlainText,
    Quantity,
    ShortName,
)
from .kube_types import KubeType
from .secrets import MaybeSecret
from .spec import Spec


class Resources(Spec):
    """Requests and limits, in Kubernetes' form."""

    requests: dict[LabelKey, Quantity] = {}
    """What the scheduler reserves."""
    limits: dict[LabelKey, Quantity] = {}
    """What the container may use."""


class NewServiceAccount(Spec):
    """A service account that we create, for IRSA or Workload Identity."""

    name: ShortName | None = None
    """Defaults to the entry's name."""
    annotations: Annotations = {}
    """Such as `eks.amazonaws.com/role-arn`."""


class Volume(Spec):
    """What to mount. Give one of `claim`, `configMap`, `secret` and `scratch`."""

    claim: DnsName | None = None
    """An existing PersistentVolumeClaim."""
    config_map: DnsName | None = None
    """An existing ConfigMap."""
    secret: DnsName | None = None
    """An existing Secret."""
    scratch: Bytes | None = None
    """Empty disk of this size, which goes with the pod."""
    sub_path: PlainText | None = None
    """Mount only this part of it."""
    read_only: Flag = False
    """Refuse writes."""

    def faults(self) -> Iterator[Fault]:
        if sum(source is not None for source in (self.claim, self.config_map, self.secret, self.scratch)) != 1:
            yield Fault((), "give exactly one of claim, configMap, secret and scratch")


def _service_account(value: object) -> str | Output[str] | NewServiceAccount:
    if isinstance(value, Mapping | NewServiceAccount):
        return NewServiceAccount.parse(value)
    return Late(names.dns_name).validate(value, "serviceAccount")


ServiceAccount = Annotated[
    str | Output[str] | NewServiceAccount | Mapping[str, Any],
    PlainValidator(_service_account, json_schema_input_type=str | NewServiceAccount),
]


class PodOptions(Spec):
    """Options for a role's pods. On a cluster or job they are the defaults for its roles."""

    image: Image | None = None
    """The main container's image."""
    cpu: Quantity | None = None
    """CPU request and limit."""
    memory: Bytes | None = None
    """Memory request and limit."""
    gpu: Count | None = None
    """NVIDIA GPUs. Name other vendors' devices under `resources.limits`."""
    resources: Resources = Resources.model_construct()
    """Merged over `cpu`, `memory` and `gpu`."""
    env: dict[Annotated[PlainText, AfterValidator(names.env_name)], MaybeSecret] = {}
    """Environment variables: text, or where a secret comes from."""
    env_from: list[Annotated[Any, KubeType("core.v1.EnvFromSource")]] | None = None
    """ConfigMaps and Secrets whose keys all become variables."""
    labels: Labels = {}
    """Pod labels."""
    annotations: Annotations = {}
    """Pod annotations."""
    node_selector: Labels = {}
    """Labels that a node must have."""
    tolerations: list[Annotated[Any, KubeType("core.v1.Toleration")]] | None = None
    """Taints that the pods accept."""
    priority_class_name: DnsName | None = None
    """The pods' PriorityClass."""
    scheduler_name: DnsName | None = None
    """A scheduler other than the default one, such as a gang scheduler."""
    service_account: ServiceAccount | None = None
    """An existing account's name, or one to create. Its API token is not mounted."""
    image_pull_secrets: list[DnsName] | None = None
    """Secrets for private registries. Helper pods inherit them."""
    volumes: dict[AbsolutePath, Volume] = {}
    """Volumes, by mount path."""
    pod_template: Annotated[Any, KubeType("core.v1.PodTemplateSpec")] = None
    """Merged over our template last. Lists merge by name; the main container is `ray`, `mpi` or `helper`."""


PodSecurity = Literal["baseline", "restricted"]


class EntrySpec(Spec):
    """What every cluster, job and service takes."""

    name: EntryName | None = None
    """The name in Kubernetes, when it should differ from the entry's key."""
    namespace: DnsLabel | None = None
    """Defaults to the stack's namespace, else the provider's."""
    pod_security: PodSecurity = "baseline"
    """The Pod Security standard that every pod meets."""
    helper: PodOptions = PodOptions.model_construct()
    """Options for helper pods."""

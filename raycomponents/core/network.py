"""Services, Ingresses and NetworkPolicies."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Annotated, Any

from pulumi import Output

from .errors import Fault
from .fields import AbsolutePath, Annotations, DnsName, Flag, Text
from .kube_types import KubeType
from .merge import Manifest, present
from .parts import NO_WAIT, Entry
from .spec import Spec


class IngressSpec(Spec):
    """An Ingress. `up` does not wait for it to get an address."""

    host: DnsName | None = None
    """The host name. Without one, any host matches and there is no `ingressUrl`."""
    path: AbsolutePath = "/"
    """The path prefix."""
    class_name: DnsName | None = None
    """The IngressClass. Defaults to the cluster's default."""
    tls_secret: DnsName | None = None
    """An existing Secret with the certificate."""
    annotations: Annotations = {}
    """For the Ingress controller."""

    def faults(self) -> Iterator[Fault]:
        if any(character in self.path for character in " ?#"):
            yield Fault(("path",), "must be a plain path, such as /ray")

    def url(self) -> Output[str | None]:
        if self.host is None:
            return Output.from_input(None)
        scheme = "http" if self.tls_secret is None else "https"
        return Output.concat(scheme, "://", self.host, self.path.rstrip("/"))

    def body(self, service: str, port: int) -> Manifest:
        backend = {"service": {"name": service, "port": {"number": port}}}
        route = {"path": self.path, "pathType": "Prefix", "backend": backend}
        hosts = None if self.host is None else [self.host]
        return present(
            ingressClassName=self.class_name,
            rules=[present(host=self.host, http={"paths": [route]})],
            tls=None if self.tls_secret is None else [present(hosts=hosts, secretName=self.tls_secret)],
        )


class NetworkPolicySpec(Spec):
    """Who may connect. The entry's own pods always may."""

    enabled: Flag = True
    """Create a NetworkPolicy."""
    allow_from: list[Annotated[Any, KubeType("networking.v1.NetworkPolicyPeer")]] | None = None
    """For Ray: the only peers that reach the dashboard, client, Serve and metrics ports. For MPI: further peers."""

    def faults(self) -> Iterator[Fault]:
        if not self.enabled and self.allow_from is not None:
            yield Fault(("allowFrom",), "would keep nobody out, since enabled is false; remove one of the two")

    def applies_to(self, templates: Iterable[Manifest], warnings: list[Fault]) -> bool:
        if self.enabled and any(template["spec"].get("hostNetwork") for template in templates):
            warnings.append(Fault(("networkPolicy",), "is left out, since it cannot cover pods with hostNetwork"))
            return False
        return self.enabled


def ingress(entry: Entry, name: str, spec: IngressSpec, service: str, port: int) -> Manifest:
    return entry.object("Ingress", name, annotations={**spec.annotations, **NO_WAIT}, spec=spec.body(service, port))


def service_ports(ports: Mapping[str, int]) -> list[Manifest]:
    return [{"name": name, "port": port, "targetPort": port} for name, port in ports.items()]


def service(
    entry: Entry,
    name: str,
    selector: Mapping[str, Text],
    ports: Mapping[str, int],
    annotations: Mapping[str, Text] | None = None,
    **spec: object,
) -> Manifest:
    """Not awaited: the provider would sleep for ten seconds, and wait for pods that are ordered after it."""
    body = present(selector=dict(selector), ports=service_ports(ports), **spec)
    return entry.object("Service", name, annotations={**(annotations or {}), **NO_WAIT}, spec=body)


def headless_service(entry: Entry, name: str, selector: Mapping[str, Text], ports: Mapping[str, int]) -> Manifest:
    return service(entry, name, selector, ports, clusterIP="None", publishNotReadyAddresses=True)


def network_policy(entry: Entry, name: str, selector: Mapping[str, str], rules: Sequence[Manifest] = ()) -> Manifest:
    """Lets in the entry's own pods, and what `rules` add."""
    own_pods = {"from": [{"podSelector": {"matchLabels": entry.labels()}}]}
    spec = {"podSelector": {"matchLabels": dict(selector)}, "policyTypes": ["Ingress"], "ingress": [own_pods, *rules]}
    return entry.object("NetworkPolicy", name, spec=spec)

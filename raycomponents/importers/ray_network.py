"""KubeRay's Services and Ingress."""

from collections.abc import Mapping

from ..core.merge import Manifest, present
from .metadata import Metadata
from .reader import Reader

SERVICE_TYPES = ("ClusterIP", "NodePort", "LoadBalancer")


def service_options(service: Reader, our_name: str) -> Manifest:
    """From a whole Service, as in `headService` and `serveService`."""
    metadata, spec = service.section("metadata"), service.section("spec")
    remedy = "for more, add a Service of your own to the file"
    for key in ("apiVersion", "kind", "status"):
        service.take(key)
    metadata.take("creationTimestamp")
    if metadata.text("name") not in (None, our_name):
        metadata.refuse("name", message=f"is not supported: the Service is named {our_name}; {remedy}")
    metadata.no_effect("labels", "namespace", because="we set these for our Services")
    spec.no_effect("selector", "clusterIP", "publishNotReadyAddresses", because="we set these for our Services")
    spec.unsupported(
        *("ports", "externalIPs", "externalTrafficPolicy", "internalTrafficPolicy", "sessionAffinity"),
        *("loadBalancerClass", "loadBalancerIP", "loadBalancerSourceRanges", "ipFamilies", "ipFamilyPolicy"),
        because=f"only a Service's type and annotations can be set; {remedy}",
    )
    return present(serviceType=service_type(spec, "type"), serviceAnnotations=metadata.mapping("annotations"))


def service_type(reader: Reader, key: str) -> str | None:
    """None for the default."""
    chosen = reader.choice(key, *SERVICE_TYPES)
    return None if chosen == "ClusterIP" else chosen


def head_service_options(spec: Reader, head: Reader, name: str) -> Manifest:
    service = head.section("headService")
    custom = service_options(service, f"{name}-head-svc")
    annotations = {**custom.get("serviceAnnotations", {}), **spec.mapping("headServiceAnnotations")}
    kind = service_type(head, "serviceType")
    if kind and isinstance(given := service.take("spec"), Mapping) and given.get("type") == "ClusterIP":
        service.refuse("spec", "type", message=f"is ClusterIP, but serviceType is {kind}; remove one of the two")
    return present(serviceType=custom.get("serviceType", kind), serviceAnnotations=annotations)


def ingress(head: Reader, metadata: Metadata) -> Manifest | None:
    if not head.flag("enableIngress"):
        head.no_effect("ingressOptions", because="enableIngress is not true")
        return None
    options = head.section("ingressOptions")
    if options.text("pathType") not in (None, "Prefix"):
        options.note("pathType", message="has no effect here: the path is always a prefix")
    certificates = options.sections("tls")
    for certificate in certificates:
        certificate.no_effect("hosts", because="the certificate is for the Ingress's one host")
    secrets = [certificate.text("secretName") for certificate in certificates]
    if len(secrets) > 1:
        options.refuse("tls", message="is not supported with more than one certificate; keep one")
    # KubeRay copies the cluster's annotations to its Ingress.
    annotations, metadata.annotations = metadata.annotations, {}
    return present(
        host=options.text("host"),
        path=options.text("path"),
        className=annotations.pop("kubernetes.io/ingress.class", None),
        tlsSecret=next(iter(secrets), None),
        annotations=annotations,
    )

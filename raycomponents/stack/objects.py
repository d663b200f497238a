"""Kubernetes objects that belong to no entry: namespaces, and the other documents of a manifest file."""

from importlib.metadata import version

import pulumi
from pulumi import Output, ResourceOptions

from ..core.merge import Manifest, present
from ..core.parts import NO_WAIT

_CLUSTER_WIDE = {
    *("ClusterIssuer", "ClusterQueue", "ClusterRole", "ClusterRoleBinding", "CustomResourceDefinition"),
    *("GatewayClass", "IngressClass", "Namespace", "PersistentVolume", "PriorityClass", "ResourceFlavor"),
    *("RuntimeClass", "StorageClass", "WorkloadPriorityClass"),
}


def placed(document: Manifest, namespace: str | None) -> Manifest:
    """The document in `namespace`, unless it names its own or cannot have one."""
    if document["kind"] in _CLUSTER_WIDE or document["metadata"].get("namespace"):
        return document
    return {**document, "metadata": {**document["metadata"], **present(namespace=namespace)}}


def namespace_from(metadata: Manifest, opts: ResourceOptions | None) -> pulumi.Resource:
    """A patch creates what is missing. A plain Namespace would fail on the one that the last `destroy` kept."""
    options = ResourceOptions.merge(opts, ResourceOptions(retain_on_delete=True))
    document = {"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}
    return _resource("core/v1:NamespacePatch", metadata["name"], document, options)


def applied(document: Manifest, opts: ResourceOptions | None) -> pulumi.Resource:
    """Like kubectl, waits for nothing: a claim or a Service may be ready only once the entries after it are.

    The resource's name says nothing of the file, so a document can move to another one with no change.
    """
    metadata = document["metadata"]
    body = {**document, "metadata": {**metadata, "annotations": {**NO_WAIT, **metadata.get("annotations", {})}}}
    if document["kind"] == "Secret":
        body |= {key: Output.secret(body[key]) for key in ("data", "stringData") if key in body}
    group, _, api_version = document["apiVersion"].rpartition("/")
    name = "/".join(filter(None, (metadata.get("namespace"), metadata["name"])))
    return _resource(f"{group or 'core'}/{api_version}:{document['kind']}", name, body, opts)


def _resource(kind: str, name: str, body: Manifest, opts: ResourceOptions | None) -> pulumi.Resource:
    """Untyped, so that any kind passes with all its fields. The version selects the SDK's own default provider."""
    options = ResourceOptions.merge(ResourceOptions(version=version("pulumi_kubernetes")), opts)
    return pulumi.CustomResource(f"kubernetes:{kind}", name, body, options)

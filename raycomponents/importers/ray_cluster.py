"""RayCluster, in KubeRay's form and in that of the first API, and the cluster inside a job or service."""

from dataclasses import dataclass

from ..core.merge import Manifest, present
from . import ray_network, ray_security
from .hoisting import POD_OPTIONS, hoist
from .metadata import Metadata, check_manager
from .pods import Pod
from .ray_nodes import node_options
from .reader import Reader

KUBERAY = "ray.io/kuberay-operator"

_UNBOUNDED = 2**31 - 1
_DEFAULT_IDLE_SECONDS = 60


@dataclass(frozen=True)
class _Spelling:
    head: str
    workers: str
    params: str
    autoscaling: str


_KUBERAY_SPELLING = _Spelling("headGroupSpec", "workerGroupSpecs", "rayStartParams", "enableInTreeAutoscaling")
_FIRST_SPELLING = _Spelling("headNodeSpec", "workerNodeSpec", "params", "autoscalingEnabled")


def ray_cluster(spec: Reader, metadata: Metadata) -> Manifest:
    queue = metadata.take_queue()
    if queue:
        spec.no_effect("suspend", because="the queue holds the pods themselves")
    suspend = not queue and spec.flag("suspend")
    return {**_cluster(spec, metadata, None), **present(suspend=suspend or None, queue=queue)}


def inner_cluster(spec: Reader, metadata: Metadata, serve_port: int | None = None) -> Manifest:
    spec.unsupported("suspend", because="only a RayCluster of its own can be suspended")
    return _cluster(spec, metadata, serve_port)


def _cluster(spec: Reader, metadata: Metadata, serve_port: int | None) -> Manifest:
    keys = _FIRST_SPELLING if _FIRST_SPELLING.head in spec else _KUBERAY_SPELLING
    head, groups = spec.section(keys.head), spec.sections(keys.workers)
    pods = [Pod(role, "template", "ray") for role in (head, *groups)]
    version, autoscales = spec.text("rayVersion"), spec.flag(keys.autoscaling)
    # These come first, since they take their variables out of the templates.
    auth = ray_security.auth(spec, pods, version)
    saved_state = ray_security.fault_tolerance(spec, pods[0], metadata)
    overwrites = metadata.take_switch("ray.io/overwrite-container-cmd")
    roles = [
        node_options(role, pod, keys.params, is_head=role is head, overwrites=overwrites, serve_port=serve_port)
        for role, pod in zip((head, *groups), pods, strict=True)
    ]
    image_version = _image_version(spec, version, roles)
    shared = hoist(roles, {*POD_OPTIONS, "customResources", "setup"})
    head_options = {**roles[0], **ray_network.head_service_options(spec, head, metadata.name)}
    workers = _worker_groups(groups, roles[1:], autoscales)
    _the_rest(spec, head)
    cluster = present(
        rayVersion=image_version,
        **shared,
        head=head_options,
        workerGroups=workers,
        autoscaling=_autoscaling(spec.section("autoscalerOptions"), workers, autoscales),
        auth=auth,
        networkPolicy=_network_policy(spec, is_open=auth.get("enabled") is False, head=head_options),
        gcsFaultTolerance=saved_state,
    )
    ingress = ray_network.ingress(head, metadata)
    return cluster if ingress is None else {**cluster, "ingress": ingress}


def _image_version(spec: Reader, version: str | None, roles: list[Manifest]) -> str | None:
    """Our rayVersion only picks an image."""
    if any("image" not in role for role in roles):
        return version
    if version and any(version not in role["image"] for role in roles):
        spec.note("rayVersion", message="has no effect on which Ray runs: the images decide that")
    return None


def _worker_groups(groups: list[Reader], options: list[Manifest], autoscales: bool) -> Manifest:
    workers: Manifest = {}
    for group, own in zip(groups, options, strict=True):
        group.require("groupName")
        given = group.text("groupName") or ""
        if (name := given.lower().replace("_", "-").replace(".", "-")) != given:
            group.note("groupName", message=f"becomes {name}, since it is part of a StatefulSet's name")
        if name and name in workers:
            group.refuse("groupName", message=f"{name} is given twice; rename one of them")
        if (group.count("numOfHosts") or 1) > 1:
            group.refuse("numOfHosts", message="is not supported above 1: replicas that span hosts are not modelled")
        group.no_effect("priority", because="Ray's autoscaler picks the group that fits best")
        group.section("scaleStrategy").no_effect("workersToDelete", because="it names KubeRay's pods")
        idle = present(idleSeconds=group.count("idleTimeoutSeconds"))
        workers[name] = {**_counts(group, autoscales), **idle, **own}
    return workers


def _counts(group: Reader, autoscales: bool) -> Manifest:
    lowest, highest, asked = group.count("minReplicas") or 0, group.count("maxReplicas"), group.count("replicas")
    highest = _UNBOUNDED if highest is None else highest
    if lowest > highest:
        group.refuse("minReplicas", message=f"{lowest} is above maxReplicas ({highest}); lower it")
    if group.flag("suspend"):
        group.note("suspend", message="becomes a group of no workers")
        return {"replicas": 0}
    replicas = lowest if autoscales else min(max(asked or 0, lowest), highest)
    if asked is not None and asked != replicas:
        why = "with autoscaling, a group starts at minReplicas" if autoscales else "it is outside the group's bounds"
        group.note("replicas", message=f"becomes {replicas}: {why}")
    is_bounded = autoscales or highest != _UNBOUNDED
    return present(
        replicas=replicas,
        minReplicas=lowest if lowest != replicas and "minReplicas" in group else None,
        maxReplicas=highest if highest != replicas and is_bounded else None,
    )


def _autoscaling(options: Reader, workers: Manifest, autoscales: bool) -> Manifest:
    if options.choice("version", "v1", "v2") == "v1":
        options.note("version", message="has no effect here: the autoscaler is always v2")
    if options.choice("upscalingMode", "Default", "Aggressive", "Conservative") == "Conservative":
        options.note("upscalingMode", message="has no effect here: all the workers that are needed start at once")
    options.no_effect(
        *("image", "imagePullPolicy", "resources", "env", "envFrom", "securityContext", "volumeMounts"),
        *("command", "args"),
        because="the autoscaler is a helper pod of ours, which `helper` sizes and places",
    )
    idle = options.count("idleTimeoutSeconds")
    on_by_default = any("maxReplicas" in group for group in workers.values())
    return present(
        enabled=None if autoscales == on_by_default else autoscales,
        idleSeconds=None if idle == _DEFAULT_IDLE_SECONDS else idle,
    )


def _network_policy(spec: Reader, *, is_open: bool, head: Manifest) -> Manifest:
    spec.unsupported("networkPolicy", because="ours limits ingress only; add a NetworkPolicy of your own to the file")
    if not is_open:
        spec.note(message="gets a NetworkPolicy: other pods reach only the dashboard, the client port and named ports")
        return {}
    remedy = "to let others in, convert the file and set networkPolicy.allowFrom"
    spec.note(message=f"gets a NetworkPolicy: with no token, only its own namespace may submit work; {remedy}")
    return {"allowFrom": [{"podSelector": {}}]} if "serviceType" in head else {}


def _the_rest(spec: Reader, head: Reader) -> None:
    check_manager(spec, KUBERAY)
    spec.section("tlsOptions").unsupported("enabled", because="no certificates are issued; use a token, or a mesh")
    spec.unsupported("historyServerOptions", because="no collector is added; add it to the templates as a sidecar")
    if spec.section("upgradeStrategy").choice("type", "Recreate", "None") == "None":
        spec.note("upgradeStrategy", message="has no effect here: pods are replaced when their template changes")
    if head.count("replicas") not in (None, 1):
        head.note("replicas", message="has no effect, here as under KubeRay: there is one head")

"""A KubeRay cluster's authentication and saved state, which come as fields or, in older files, as variables."""

import re
from collections.abc import Sequence

from ..core.kube_types import KubeType
from ..core.merge import Manifest, present
from ..ray.auth import TOKEN_KEY
from ..ray.cluster_spec import is_too_old
from ..ray.nodes import ray_version_of
from .metadata import Metadata
from .pods import Pod, env_value
from .reader import Reader
from .shell import is_expanded

_REDIS_VARIABLES = {"address": "RAY_REDIS_ADDRESS", "username": "REDIS_USERNAME", "password": "REDIS_PASSWORD"}
_FROM_A_SECRET = "must come from a Secret, or it would show in the pod's spec; use valueFrom.secretKeyRef"


def auth(spec: Reader, pods: Sequence[Pod], declared_version: str | None) -> Manifest:
    """`pods` begins with the head."""
    options = spec.section("authOptions")
    options.unsupported("enableK8sTokenAuth", because="Ray pods get no API token; use `mode: token` alone")
    mode, source = _mode(options, pods), _token_source(pods)
    if secret := options.text("secretName"):
        named = {"secretKeyRef": {"name": secret, "key": TOKEN_KEY}}
        if source not in ({}, named):
            options.note("secretName", message="replaces the Secret that RAY_AUTH_TOKEN names; keep one of the two")
        source = named
    if mode == "disabled":
        if source:
            spec.note(message="runs without authentication, since its mode is disabled; its token has no effect")
        return {"enabled": False}
    if mode is None and (version := _version(pods[0], declared_version)) and is_too_old(version):
        spec.note(message=f"runs without authentication, since Ray {version} has none; 2.52 and later get a token")
        return {"enabled": False}
    if mode is None:
        remedy = "clients need the authToken output; to go without, set authOptions.mode to disabled"
        spec.note(message=f"gets token authentication, which KubeRay leaves off: {remedy}")
    elif not source:
        spec.note("authOptions", message="keeps its token in the Secret <name>-token, not <name>")
    return source


def _mode(options: Reader, pods: Sequence[Pod]) -> str | None:
    """One for the whole cluster: the field's, else that of the first pod with the variable."""
    given = {pod: variable.get("value") for pod in pods if (variable := pod.take_variable("RAY_AUTH_MODE"))}
    mode = options.choice("mode", "token", "disabled") or next(iter(given.values()), None)
    in_effect = "disabled" if mode == "disabled" else "token"
    for pod, value in given.items():
        if value != in_effect:
            pod.note_main("env", "RAY_AUTH_MODE", message="has no effect here: set authOptions.mode, for all pods")
    return mode


def _token_source(pods: Sequence[Pod]) -> Manifest:
    sources = []
    for pod in pods:
        if variable := pod.take_variable("RAY_AUTH_TOKEN"):
            if not isinstance(source := env_value(variable), dict):
                pod.refuse_main("env", "RAY_AUTH_TOKEN", message=_FROM_A_SECRET)
                continue
            sources.append(source)
            if source != sources[0]:
                pod.refuse_main("env", "RAY_AUTH_TOKEN", message="must be the same for the head and all workers")
    return sources[0] if sources else {}


def _version(head: Pod, declared: str | None) -> str | None:
    official = ray_version_of({"spec": {"containers": [{"image": head.main.get("image", "")}]}})
    match = re.match(r"\d+\.\d+(\.\d+)?", official or declared or "")
    return match[0] if match else None


def fault_tolerance(spec: Reader, head: Pod, metadata: Metadata) -> Manifest:
    options, by_annotation = spec.section("gcsFaultToleranceOptions"), metadata.take_switch("ray.io/ft-enabled")
    backend, volume = options.choice("backend", "redis", "rocksdb"), _volume(options.section("storage"))
    redis = present(
        address=options.text("redisAddress"),
        username=_credential(options, "redisUsername"),
        password=_credential(options, "redisPassword"),
    )
    options.no_effect("externalStorageNamespace", because="each cluster draws its own, and so starts empty")
    if backend == "rocksdb":
        options.no_effect("redisAddress", "redisUsername", "redisPassword", because="the backend is rocksdb")
        return {"volume": volume}
    options.no_effect("storage", because="the backend is redis")
    if options:
        options.require("redisAddress")
    elif by_annotation:
        redis = _redis_from_variables(head)
    if not isinstance(redis.get("password", {}), dict):
        (options or spec).refuse("redisPassword" if options else "REDIS_PASSWORD", message=_FROM_A_SECRET)
    return present(redis=redis)


def _redis_from_variables(head: Pod) -> Manifest:
    redis: Manifest = {}
    for key, name in _REDIS_VARIABLES.items():
        if variable := head.take_variable(name):
            redis[key] = env_value(variable)
            if redis[key] is None:
                head.note_main("env", name, message="has no effect here: of valueFrom, only secretKeyRef is read")
            elif is_expanded(variable.get("value", "")):
                head.note_main("env", name, message="is taken as written: no $(NAME) is filled in; write the value")
    if not isinstance(redis.get("address"), str):
        head.refuse_main("env", message="needs RAY_REDIS_ADDRESS with a plain value, since ray.io/ft-enabled is set")
    return redis


def _credential(options: Reader, key: str) -> str | Manifest | None:
    given = options.section(key)
    source = given.checked("valueFrom", KubeType("core.v1.EnvVarSource").checked)
    value = env_value(present(value=given.text("value"), valueFrom=source))
    if value is None:
        given.refuse("valueFrom", message="is not supported, except for secretKeyRef")
    return value or None


def _volume(storage: Reader) -> Manifest:
    storage.no_effect("accessModes", because="only the head mounts the claim, as ReadWriteOnce")
    storage.no_effect("subPath", because="each cluster gets a folder of its own, and so starts empty")
    claim = storage.text("claimName")
    if storage.choice("deletionPolicy", "DeleteWithCluster", "Retain") == "Retain" and not claim:
        storage.refuse("deletionPolicy", message="is not supported: our claim goes with the cluster; give claimName")
    size = storage.text("size")
    return present(claim=claim, size=None if size == "1Gi" else size, storageClassName=storage.text("storageClassName"))

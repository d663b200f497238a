"""Merging mappings, and pod templates in particular."""

from collections.abc import Mapping
from typing import Any

Manifest = dict[str, Any]

# The lists that Kubernetes merges item by item, and the key that identifies an item.
_MERGE_KEYS = {
    "containers": "name",
    "initContainers": "name",
    "env": "name",
    "volumes": "name",
    "imagePullSecrets": "name",
    "resourceClaims": "name",
    "schedulingGates": "name",
    "volumeMounts": "mountPath",
    "volumeDevices": "devicePath",
    "ports": "name",
    "hostAliases": "ip",
    "topologySpreadConstraints": "topologyKey",
}
# An item of these has exactly one source, so half of ours and half of theirs would be invalid.
_REPLACED_WHOLE = {"env", "volumes", "volumeMounts"}
# These also have a pod option, which replacing the list would undo in silence.
_ADDED_TO = {"tolerations", "envFrom"}
_PROBE_HANDLERS = {"exec", "grpc", "httpGet", "tcpSocket"}


def merge_maps(base: Mapping[str, Any], over: Mapping[str, Any]) -> dict[str, Any]:
    """Maps merge deeply, anything else replaces, and null deletes what `base` has."""
    merged = dict(base)
    for key, value in over.items():
        if value is None and key in merged:
            del merged[key]
        elif isinstance(value, Mapping) and isinstance(merged.get(key), Mapping):
            merged[key] = merge_maps(merged[key], value)
        else:
            merged[key] = value
    return merged


def merge_template(base: Manifest, over: Mapping[str, Any]) -> Manifest:
    """Like `kubectl patch`: maps merge, lists of named items merge by name, and null deletes."""
    replaces_handler = _PROBE_HANDLERS & over.keys()
    merged = {key: value for key, value in base.items() if not (replaces_handler and key in _PROBE_HANDLERS)}
    for key, value in over.items():
        if value is None:
            merged.pop(key, None)
        elif isinstance(value, Mapping):
            merged[key] = merge_template(merged.get(key, {}), value)
        elif isinstance(value, list):
            merged[key] = _merge_list(key, merged.get(key, []), value)
        else:
            merged[key] = value
    return merged


def _merge_list(field: str, base: list[Any], over: list[Any]) -> list[Any]:
    if field in _ADDED_TO:
        return [*base, *(item for item in over if item not in base)]
    if field not in _MERGE_KEYS:
        return over

    def identity(item: Manifest) -> object:
        return item.get(_MERGE_KEYS[field], item.get("containerPort", id(item)))

    merged = {identity(item): item for item in base}
    for item in over:
        kept = {} if field in _REPLACED_WHOLE else merged.get(identity(item), {})
        merged[identity(item)] = merge_template(kept, item)
    return list(merged.values())


def present(**fields: Any) -> Manifest:
    """The fields that say something. Empty ones would show up as differences after a refresh."""
    return {key: value for key, value in fields.items() if value is not None and value not in ({}, [])}

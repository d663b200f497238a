"""Merging mappings, and pod templates in particular."""

from collections.abc import Callable, Mapping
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
    "hostAliases": "ip",
    "topologySpreadConstraints": "topologyKey",
}
# An item of these has exactly one source, so half of ours and half of theirs would be invalid.
_REPLACED_WHOLE = {"env", "volumes", "volumeMounts"}
# These also have a pod option, which replacing the list would undo in silence.
_ADDED_TO = {"tolerations", "envFrom"}
# A key with nothing after it, as when its items are commented out, is not a wish to lose all of ours.
_NEVER_DELETED = {*_MERGE_KEYS, *_ADDED_TO, "ports", "metadata", "labels", "annotations", "spec", "resources"}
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
            if key not in _NEVER_DELETED:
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
    if field == "ports":
        return _merge_ports(base, over)
    if field not in _MERGE_KEYS:
        return over
    identity_of = _identity_in(field, base, over)
    merged = {identity_of(item): item for item in base}
    for item in _one_for_each_address(over) if field == "hostAliases" else over:
        identity = identity_of(item)
        merged[identity] = merge_template({} if field in _REPLACED_WHOLE else merged.get(identity, {}), item)
    return list(merged.values())


def _identity_in(field: str, *lists: list[Manifest]) -> Callable[[Manifest], object]:
    """A list may give one topologyKey a firm constraint and a soft one. Those are told apart."""
    key = _MERGE_KEYS[field]
    if field != "topologySpreadConstraints":
        return lambda item: item.get(key)
    twice = {item[key] for items in lists for item in items if sum(other[key] == item[key] for other in items) > 1}
    return lambda item: (item[key], item[key] in twice and item["whenUnsatisfiable"])


def _one_for_each_address(aliases: list[Manifest]) -> list[Manifest]:
    """A hosts file may give an address twice, but server-side apply refuses that."""
    hostnames: dict[str, list[str]] = {}
    for alias in aliases:
        hostnames.setdefault(alias["ip"], []).extend(alias.get("hostnames") or [])
    return [present(ip=ip, hostnames=names) for ip, names in hostnames.items()]


def _merge_ports(base: list[Manifest], over: list[Manifest]) -> list[Manifest]:
    """Kubernetes takes neither a number nor a name twice. A port keeps the name that it had first."""

    def number(port: Manifest) -> tuple[int, str]:
        return port["containerPort"], port.get("protocol", "TCP")

    merged = list(base)
    for port in (merge_template({}, each) for each in over):
        if same := next((each for each in merged if number(each) == number(port)), None):
            merged[merged.index(same)] = {**same, **port, **present(name=same.get("name"))}
        else:
            merged = [*(each for each in merged if each.get("name", 0) != port.get("name")), port]
    return merged


def present(**fields: Any) -> Manifest:
    """The fields that say something. Empty ones would show up as differences after a refresh."""
    return {key: value for key, value in fields.items() if value is not None and value not in ({}, [])}

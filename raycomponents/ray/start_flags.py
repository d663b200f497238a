"""What a node offers, worked out once for `ray start` and for the autoscaler, so that the two agree."""

import json
import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from ..core.errors import Fault, refuse, suggestion
from ..core.merge import Manifest
from ..core.quantities import MEBIBYTE
from ..core.resources import gpu_count, size_of

_OBJECT_STORE_SHARE = 0.3
_SMALLEST_OBJECT_STORE = 80 * MEBIBYTE
_ACCELERATORS = {"google.com/tpu": "TPU", "aws.amazon.com/neuroncore": "neuron_cores", "habana.ai/gaudi": "HPU"}
_COUNTED = {"num-cpus": "CPU", "num-gpus": "GPU", "memory": "memory", "object-store-memory": "object_store_memory"}
# Any other flag that is true or false is a switch, which takes no value.
_TRUE_OR_FALSE = {"include-dashboard", "include-log-monitor", "log-color"}
_OURS = {
    "address": "workers find the head by themselves",
    "autoscaling-config": "use autoscaling",
    "block": "the pod always stays up",
    "head": "the role decides this",
    "no-monitor": "the autoscaler has a pod of its own",
    "redis-password": "use gcsFaultTolerance.redis, which keeps it secret",
}
_HEAD_ONLY = {"port", "include-dashboard", "redis-shard-ports"}
# Only to catch slips: a later Ray may have more, so a flag that is like none of these passes.
_WELL_KNOWN = {
    *_COUNTED,
    *_TRUE_OR_FALSE,
    *("dashboard-host", "dashboard-port", "labels", "metrics-export-port", "port", "resources", "temp-dir"),
}


@dataclass(frozen=True)
class StartFlags:
    values: dict[str, str]

    @classmethod
    def derive(
        cls,
        container: Manifest,
        ours: Mapping[str, object],
        custom_resources: Mapping[str, float],
        params: Mapping[str, Any],
    ) -> "StartFlags":
        refuse(fault.under("rayStartParams") for fault in _param_faults(params, is_head="head" in ours))
        refuse(
            Fault(("customResources", name), "is built into Ray; set it with cpu, gpu or memory")
            for name in custom_resources.keys() & set(_COUNTED.values())
        )
        accelerators = {name: float(size) for key, name in _ACCELERATORS.items() if (size := size_of(container, key))}
        resources = {**accelerators, **custom_resources, **json.loads(params.get("resources", "{}"))}
        flags = {**ours, **_sizes(container), **params}
        if resources:
            flags["resources"] = json.dumps({name: _tidy(size) for name, size in sorted(resources.items())})
        return cls({name: str(value) for name, value in flags.items()})

    def arguments(self) -> list[str]:
        return [
            f"--{name}" if _is_switch(name, value) else f"--{name}={value}"
            for name, value in self.values.items()
            if not (_is_switch(name, value) and value.lower() == "false")
        ]

    def resources(self) -> dict[str, float]:
        counted = {resource: int(self.values[flag]) for flag, resource in _COUNTED.items() if flag in self.values}
        return {
            name: size for name, size in {**counted, **json.loads(self.values.get("resources", "{}"))}.items() if size
        }

    def labels(self) -> dict[str, str]:
        pairs = (pair.partition("=") for pair in self.values.get("labels", "").split(",") if pair)
        return {key.strip(): value.strip() for key, _, value in pairs}


def _sizes(container: Manifest) -> dict[str, int]:
    # With no count, Ray would offer the GPUs that it finds on the machine, which belong to other pods.
    sizes = {"num-cpus": math.ceil(size_of(container, "cpu") or 0), "num-gpus": gpu_count(container)}
    if memory := size_of(container, "memory"):
        store = max(_SMALLEST_OBJECT_STORE, int(float(memory) * _OBJECT_STORE_SHARE))
        sizes |= {"memory": int(memory), "object-store-memory": store}
    return sizes


def _is_switch(name: str, value: str) -> bool:
    return name not in _TRUE_OR_FALSE and value.lower() in ("true", "false", "")


def _tidy(size: float) -> float:
    return int(size) if size == int(size) else size


def _param_faults(params: Mapping[str, Any], *, is_head: bool) -> Iterator[Fault]:
    for name, value in params.items():
        if problem := _name_problem(name, is_head) or _value_problem(name, value):
            yield Fault((name,), problem)


def _name_problem(name: str, is_head: bool) -> str | None:
    if name in _OURS:
        return f"cannot be set: {_OURS[name]}"
    if name in _HEAD_ONLY and not is_head:
        return "is a flag of the head alone; move it to head.rayStartParams"
    slips = {known.replace("-", "").rstrip("s") for known in _WELL_KNOWN}
    if name not in _WELL_KNOWN and re.sub("[-_]", "", name.lower()).rstrip("s") in slips:
        return f"is not a flag of ray start; {suggestion(name, _WELL_KNOWN)}"
    if not re.fullmatch("[a-z][a-z0-9-]*", name):
        return "must be spelled as for ray start, without the leading dashes, as in num-cpus"
    return None


def _value_problem(name: str, value: str) -> str | None:
    if (name in _COUNTED or name.endswith("port")) and not re.fullmatch("[0-9]{1,18}", value):
        return "must be a whole number"
    if name == "resources" and not _is_resource_map(value):
        return 'must be JSON such as {"a100": 1}; customResources is the simpler way'
    return None


def _is_resource_map(text: str) -> bool:
    try:
        return all(isinstance(size, int | float) and 0 <= size < math.inf for size in json.loads(text).values())
    except (ValueError, AttributeError):
        return False

"""How a KubeRay node starts: its command and its `ray start` flags, as our `setup` and `rayStartParams`."""

import json
import math
import re
import shlex
from typing import Any

from ..core.errors import gathering
from ..core.merge import Manifest, present
from ..core.quantities import amount, spelled
from ..core.resources import is_gpu
from ..ray.ports import HEAD_PORTS, NODE_PORTS
from .pods import Pod
from .reader import Reader
from .shell import script_of, split_ending, with_shell_references

_RAY_START = r'"?\$[{(]?KUBERAY_GEN_RAY_START_CMD[})]?"?|ray start(?: [^;&|<>\n]*)?'
# We raise this limit too, as far as the machine allows. In `setup`, asking for more would stop the pod.
_OPEN_FILES = re.compile(r"^ulimit -n 65536\s*(;|&&|\n|$)\s*")
_AS_WE_SET_THEM = {
    "dashboard-host": "0.0.0.0",
    **dict.fromkeys(("block", "head", "no-monitor"), "true"),
    **{flag: str(default) for flag, default in (NODE_PORTS | HEAD_PORTS).values()},
}
_NO_EFFECT = {
    "address": "workers find the head by themselves",
    "block": "the pod always stays up",
    "no-monitor": "the autoscaler has a pod of its own",
    "redis-password": "a password is needed only for gcsFaultToleranceOptions, which takes it from a Secret",
}
_BUILT_IN = {"cpu": "num-cpus", "gpu": "num-gpus", "memory": "memory"}


def start_options(group: Reader, params_key: str, pod: Pod, *, overwrites: bool) -> Manifest:
    setup, own_flags = _command(pod, overwrites)
    given = group.mapping(params_key)
    if own_flags is not None and given:
        group.note(params_key, message="has no effect, here as under KubeRay: the command has its own `ray start`")
    params: Manifest = {}
    for name, value in (given if own_flags is None else own_flags).items():
        with gathering(group.report.faults, *group.path, params_key, name):
            text = _as_ray_gets_it(value, is_quoted=own_flags is None)
            if reason := _why_not_needed(name, text):
                group.note(params_key, name, message=f"has no effect here: {reason}")
            elif "$" in text or "`" in text:
                raise ValueError("is not supported: no shell expands a flag here; write the value itself")
            elif _AS_WE_SET_THEM.get(name) != text:
                params[name] = text
    custom = _take_custom_resources(params)
    _add_group_resources(group, params, custom)
    if labels := group.mapping("labels"):
        if "labels" in params:
            group.note("labels", message="replaces the flag `labels` of ray start; keep one of the two")
        params["labels"] = ",".join(f"{key}={value}" for key, value in sorted(labels.items()))
        pod.metadata["labels"] = {**pod.metadata.get("labels", {}), **labels}
    return present(rayStartParams=params, customResources=custom, setup=setup or None)


def _command(pod: Pod, overwrites: bool) -> tuple[str, Manifest | None]:
    """What runs before Ray, and the flags of the command's own `ray start` if it has one."""
    words = pod.take_words()
    script = with_shell_references(script_of(words) or " ".join(words), pod.main)
    setup, start = script, ""
    if parts := split_ending(script, _RAY_START):
        setup, start = parts
    if re.search("ray start|KUBERAY_GEN_RAY_START_CMD", setup) or (overwrites and not start):
        remedy = "end it with $KUBERAY_GEN_RAY_START_CMD or a plain `ray start`, and what comes before is kept"
        pod.refuse_main("command", message=f"is not supported: we start Ray, as the last step; {remedy}")
    if setup := _OPEN_FILES.sub("", setup):
        pod.note_main("command", message="becomes `setup`, which runs in bash; if a step fails, Ray does not start")
    try:
        return setup, _flags(start) if start.startswith("ray start") else None
    except ValueError:
        pod.refuse_main("command", message="has a `ray start` that cannot be read; move its flags to rayStartParams")
        return setup, None


def _flags(command: str) -> Manifest:
    flags: Manifest = {}
    for word in shlex.split(command)[2:]:
        if word.startswith("--"):
            name, has_value, value = word[2:].partition("=")
            flags[name] = value if has_value else True
        elif flags and flags[last := next(reversed(flags))] is True:
            flags[last] = word
        else:
            raise ValueError("a value with no flag")
    return flags


def _as_ray_gets_it(value: object, *, is_quoted: bool) -> str:
    """KubeRay pastes values into a shell line, so they carry a layer of quotes."""
    if isinstance(value, bool):
        return str(value).lower()
    if not isinstance(value, str | int | float):
        raise ValueError("must be text")
    text = str(value)
    return " ".join(shlex.split(text)) if is_quoted and not text.startswith("{") else text


def _why_not_needed(name: str, text: str) -> str | None:
    if name == "node-ip-address" and text.startswith("$"):
        return "Ray takes the pod's address by itself"
    return None if _AS_WE_SET_THEM.get(name) == text else _NO_EFFECT.get(name)


def _take_custom_resources(params: Manifest) -> Manifest:
    """A value that is not a JSON object stays, to be reported with the other flags."""
    try:
        custom: Any = json.loads(params.get("resources", ""))
    except ValueError:
        return {}
    if not isinstance(custom, dict):
        return {}
    del params["resources"]
    return custom


def _add_group_resources(group: Reader, params: Manifest, custom: Manifest) -> None:
    for name, size in group.mapping("resources").items():
        with gathering(group.report.faults, *group.path, "resources", name):
            number = amount(spelled(size))
            flag = _BUILT_IN.get(name.lower())
            if flag in params or name in custom:
                group.note("resources", name, message="replaces what ray start's flags say of it; keep one of the two")
            if flag:
                params[flag] = str(math.ceil(number))  # Ray takes only whole ones, so KubeRay rounds up too.
            else:
                custom[name] = float(number)
            if not flag and is_gpu(name):
                group.note("resources", name, message="becomes a custom resource; to set Ray's GPU count, name it GPU")

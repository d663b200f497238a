"""The head's or a worker group's pods, from KubeRay's template."""

import json
import re

from ..agent import labels
from ..core.merge import Manifest
from ..core.resources import size_of
from ..ray.ports import DEFAULT_SERVE_PORT, HEAD_PORTS, NODE_PORTS
from .pods import PROBES, Pod, words_of
from .ray_start import start_options
from .reader import Reader

_OUR_LABELS = (labels.RAY_CLUSTER, labels.RAY_GROUP, labels.RAY_NODE_TYPE, "ray.io/is-ray-node")
_KUBERAY_VARIABLE = re.compile(r"\$[({]?(FQ_RAY_IP|RAY_IP|RAY_PORT|RAY_CLUSTER_NAMESPACE)\b")
# A probe is merged over ours, whose timing would otherwise show through.
_KUBERNETES_TIMING = {"periodSeconds": 10, "failureThreshold": 3}


def node_options(
    group: Reader, pod: Pod, params_key: str, *, is_head: bool, overwrites: bool, serve_port: int | None
) -> Manifest:
    pod.leave_to_us(restart_policy="Always", labels=_OUR_LABELS)
    start = start_options(group, params_key, pod, overwrites=overwrites)
    _drop_our_ports(pod, start.get("rayStartParams", {}), is_head, serve_port)
    _drop_ray_stop(pod)
    _drop_wait_for_head(pod)
    _check_variables(pod, start)
    for probe in pod.main.keys() & PROBES:
        pod.main[probe] = {**_KUBERNETES_TIMING, **pod.main[probe]}
    if unsized := [name for name in ("cpu", "memory") if size_of(pod.main, name) is None]:
        message = f"has no {' or '.join(unsized)}, so our small default applies, where Ray would take the machine's"
        pod.note_main("resources", message=message)
    return {**pod.options(), **start}


def _drop_our_ports(pod: Pod, params: Manifest, is_head: bool, serve_port: int | None) -> None:
    flags = {**NODE_PORTS, **(HEAD_PORTS if is_head else {})}
    ours = {str(params.get(flag, default)): name for name, (flag, default) in flags.items()}
    if is_head or serve_port:
        ours[str(serve_port or DEFAULT_SERVE_PORT)] = "serve"
    kept = []
    for index, port in enumerate(pod.main.get("ports", [])):
        our_name = ours.get(str(port.get("containerPort")))
        if our_name and port.get("name", our_name) != our_name:
            pod.note_main("ports", index, "name", message=f"has no effect here: this port is named {our_name}")
        if our_name and port.keys() & {"hostPort", "hostIP"}:
            kept.append({**port, "name": our_name})
        elif not our_name and port.get("name") in flags:
            flag, _ = flags[port["name"]]
            pod.note_main("ports", index, message=f"has no effect here: Ray listens where the flag `{flag}` says")
        elif not our_name:
            kept.append(port)
    pod.main["ports"] = kept


def _drop_ray_stop(pod: Pod) -> None:
    hooks = pod.main.get("lifecycle", {})
    command = " ".join(hooks.get("preStop", {}).get("exec", {}).get("command", []))
    if re.fullmatch(r"(\S*sh -l?c )?ray stop( -f| --force)?", command):
        del hooks["preStop"]
        pod.note_main("lifecycle", "preStop", message="has no effect here: a leaving node drains, then stops Ray")


def _drop_wait_for_head(pod: Pod) -> None:
    steps = pod.spec.get("initContainers", [])
    for index, step in list(enumerate(steps)):
        script = " ".join(words_of(step))
        if re.search(r"until (nslookup|ray health-check)\b[^;]*\$[({]?(FQ_)?RAY_IP\b.*done\W*$", script, re.DOTALL):
            steps.remove(step)
            pod.note("spec", "initContainers", index, message="has no effect here: workers wait for the head anyway")


def _check_variables(pod: Pod, start: Manifest) -> None:
    everything = json.dumps([pod.main, pod.spec, start])
    for name in sorted(set(_KUBERAY_VARIABLE.findall(everything))):
        if f'"name": "{name}"' not in everything:
            pod.refuse(message=f"uses {name}, which only KubeRay sets; define it, or use RAY_ADDRESS (host:port)")

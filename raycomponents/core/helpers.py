"""Helper pods: small, restricted pods that run a module of `agent/` and never any user's code."""

import re
from collections.abc import Mapping, Sequence
from functools import cache
from importlib.resources import files
from typing import Any

from ..agent import labels
from ..agent.runtime import SECRETS_FOLDER, SETTINGS_VARIABLE
from .errors import ConfigError
from .fields import Text
from .late import to_json
from .merge import Manifest, present
from .parts import Entry, Part
from .pod_options import PodOptions, Resources
from .pods import Pods, env_list, main_container, restricted
from .resources import resources_from

DEFAULT_IMAGE = "python:3.13-slim"
AGENT_FOLDER = "/opt/raycomponents/raycomponents_agent"

# The default of five minutes would leave a job's GPUs held that long after the helper's node is lost.
_LEAVE_LOST_NODES = [
    {"key": f"node.kubernetes.io/{taint}", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 30}
    for taint in ("not-ready", "unreachable")
]
# A mesh's sidecar would keep a Job from ending, and blocks traffic to pod addresses.
OUTSIDE_MESH = PodOptions(labels={"sidecar.istio.io/inject": "false"}, annotations={"linkerd.io/inject": "disabled"})


@cache
def _source(file: str) -> str:
    return (files("raycomponents.agent") / file).read_text(encoding="utf-8")


def agent_files(*modules: str) -> dict[str, str]:
    """The named modules of `agent/` and all that they import from it."""
    shipped: dict[str, str] = {}
    wanted = ["__main__", *modules]
    while wanted:
        file = name if "." in (name := wanted.pop()) else f"{name}.py"
        if file not in shipped:
            shipped[file] = _source(file)
            for module, imported in re.findall(r"^\s*from \.(\w*) import ([\w, ]*)", shipped[file], re.MULTILINE):
                wanted += [module] if module else imported.split(", ")
    return shipped


def agent_command(module: str) -> list[str]:
    return ["python3", AGENT_FOLDER, module]


def agent_settings(settings: Mapping[str, Any]) -> list[Manifest]:
    return env_list({SETTINGS_VARIABLE: to_json(settings)})


AGENT_MOUNT = {"name": "raycomponents", "mountPath": AGENT_FOLDER, "readOnly": True}


def agent_volume(config_map: str) -> Manifest:
    return {"name": "raycomponents", "configMap": {"name": config_map}}


def _default_sizes(memory: str, given: PodOptions) -> PodOptions:
    """A request of ours would win over the user's `cpu` or `memory`, since it is the smaller."""
    requests = {name: size for name, size in {"cpu": "50m", "memory": "64Mi"}.items() if getattr(given, name) is None}
    return PodOptions(resources=Resources(requests={**requests}, limits={"cpu": "1", "memory": memory}))


def rule(resource: str, *verbs: str, names: Sequence[Text] = ()) -> Manifest:
    """One line of a Role. `resource` is as kubectl spells it: pods, or statefulsets.apps/scale."""
    qualified, slash, subresource = resource.partition("/")
    plural, _, group = qualified.partition(".")
    resources = [f"{plural}{slash}{subresource}"]
    return present(apiGroups=[group], resources=resources, verbs=list(verbs), resourceNames=list(names))


def scale_rules(workloads: Sequence[str]) -> list[Manifest]:
    """`workloads` are as in statefulsets/name."""
    by_resource: dict[str, list[str]] = {}
    for resource, _, name in (workload.partition("/") for workload in workloads):
        by_resource.setdefault(resource, []).append(name)
    return [rule(f"{resource}.apps/scale", "patch", names=names) for resource, names in by_resource.items()]


def api_access(entry: Entry, name: str, rules: Sequence[Manifest]) -> list[Part]:
    """A service account with these rights and no others."""
    role = {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": name}
    account = Part(entry.object("ServiceAccount", name))
    rights = Part(entry.object("Role", name, rules=list(rules)))
    binding = entry.object("RoleBinding", name, roleRef=role, subjects=[{"kind": "ServiceAccount", "name": name}])
    # Without the right to bind any role, Kubernetes accepts a binding only once it can read the Role.
    return [account, rights, Part(binding, after=[rights])]


class Helpers:
    """Builds the templates of an entry's helper pods."""

    def __init__(self, entry: Entry, pods: Pods, options: PodOptions, config_map: str, like: Manifest) -> None:
        """`like` is a pod spec whose image and pull secrets the helpers take, unless `options` name others."""
        self._entry, self._pods, self._options, self._config_map, self._like = entry, pods, options, config_map, like

    def template(
        self,
        role: str,
        settings: Mapping[str, Any],
        *,
        module: str | None = None,
        account: str | None = None,
        secrets: Sequence[Manifest] = (),
        restart_policy: str = "Never",
        memory: str = "256Mi",
        extra_labels: Mapping[str, Text] | None = None,
    ) -> Manifest:
        """`secrets` are the sources of one volume at SECRETS_FOLDER."""
        container = self.container("helper", module or role, settings, memory)
        volumes = [agent_volume(self._config_map)]
        if secrets:
            container["volumeMounts"].append(
                {"name": "raycomponents-secrets", "mountPath": SECRETS_FOLDER, "readOnly": True}
            )
            volumes.append(
                {"name": "raycomponents-secrets", "projected": {"sources": [{"secret": each} for each in secrets]}}
            )
        ours = {
            "metadata": {
                "labels": {labels.MANAGED_BY: labels.MANAGER, **self._entry.labels(role), **(extra_labels or {})},
            },
            "spec": present(
                containers=[container],
                volumes=volumes,
                restartPolicy=restart_policy,
                tolerations=_LEAVE_LOST_NODES,
                imagePullSecrets=self._like.get("imagePullSecrets"),
                serviceAccountName=account,
                automountServiceAccountToken=account is not None,
            ),
        }
        layers = [OUTSIDE_MESH, _default_sizes(memory, self._options), self._options]
        template = self._pods.template(ours, layers, ("helper",))
        if template["spec"].get("serviceAccountName") != account:
            raise ConfigError.at(
                "helper", "serviceAccount", message="cannot be set: each helper has its own; remove it"
            )
        return restricted(template)

    @property
    def pull_secrets(self) -> list[Manifest]:
        """For a pod of another role that runs a step in the helpers' image."""
        return [{"name": name} for name in self._options.image_pull_secrets or []]

    def container(self, name: str, module: str, settings: Mapping[str, Any], memory: str = "256Mi") -> Manifest:
        return {
            "name": name,
            "image": self._options.image or main_container({"spec": self._like}).get("image"),
            "command": agent_command(module),
            "env": agent_settings(settings),
            "resources": resources_from([_default_sizes(memory, PodOptions())]),
            "volumeMounts": [AGENT_MOUNT],
            "terminationMessagePolicy": "FallbackToLogsOnError",
        }

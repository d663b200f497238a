"""The one pod builder: our template for a role, the user's options over it, and their podTemplate last."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from pulumi import Output

from ..agent import labels
from .errors import Fault, refuse
from .fields import Text
from .late import digest, literal
from .merge import Manifest, merge_template, present
from .parts import Blueprint, Part
from .pod_options import NewServiceAccount, PodOptions, Volume
from .resources import resource_faults, resources_from
from .secrets import SecretSource

SECRETS_REVISION = "raycomponents/secrets"
NON_ROOT_USER = 1000

_RESTRICTED_POD = {"runAsNonRoot": True, "runAsUser": NON_ROOT_USER, "seccompProfile": {"type": "RuntimeDefault"}}
RESTRICTED_CONTAINER = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}


def last(layers: Sequence[Any], option: str) -> Any:
    """The option from the most specific layer that sets it."""
    return next((value for layer in reversed(layers) if (value := getattr(layer, option)) is not None), None)


def union(layers: Sequence[Any], option: str) -> dict[str, Any]:
    return {key: value for layer in layers for key, value in getattr(layer, option).items()}


def main_container(template: Manifest) -> Manifest:
    container: Manifest = template["spec"]["containers"][0]
    return container


def with_main(template: Manifest, container: Manifest, **spec: Any) -> Manifest:
    """The template with more merged into its main container and its pod spec."""
    main = {"name": main_container(template)["name"], **container}
    return merge_template(template, {"spec": {"containers": [main], **spec}})


def env_list(values: Mapping[str, Text]) -> list[Manifest]:
    return [{"name": name, "value": literal(value)} for name, value in values.items()]


def env_from_field(name: str, field_path: str) -> Manifest:
    return {"name": name, "valueFrom": {"fieldRef": {"fieldPath": field_path}}}


def env_from_secret(name: str, reference: Mapping[str, Any]) -> Manifest:
    return {"name": name, "valueFrom": {"secretKeyRef": dict(reference)}}


def with_shared_memory(template: Manifest) -> Manifest:
    """Adds a /dev/shm as large as the container's memory. The default of 64 MB is too small for Ray and NCCL."""
    container = main_container(template)
    if any(mount["mountPath"] == "/dev/shm" for mount in container.get("volumeMounts", [])):
        return template
    size = container.get("resources", {}).get("limits", {}).get("memory")
    volume = {"name": "raycomponents-shm", "emptyDir": present(medium="Memory", sizeLimit=size)}
    return with_main(
        template, {"volumeMounts": [{"name": "raycomponents-shm", "mountPath": "/dev/shm"}]}, volumes=[volume]
    )


def restricted(template: Manifest) -> Manifest:
    """Fills in what the restricted standard asks for, under whatever the template already says."""
    spec = merge_template({"securityContext": _RESTRICTED_POD}, template["spec"])
    for group in ("initContainers", "containers"):
        if group in spec:
            spec[group] = [merge_template({"securityContext": RESTRICTED_CONTAINER}, each) for each in spec[group]]
    return {**template, "spec": spec}


class Pods:
    """Builds pod templates, and gathers the Secret and the service accounts that they need."""

    def __init__(self, blueprint: Blueprint, stem: str) -> None:
        self._blueprint = blueprint
        self._secret_name = f"{stem}-env"
        self._secret_values: dict[str, Text] = {}
        self._accounts: dict[str, NewServiceAccount] = {}

    def template(self, ours: Manifest, layers: Sequence[PodOptions], path: tuple[str, ...]) -> Manifest:
        """`layers` run from the entry's defaults to the role's own options. `path` is the role's, for messages."""
        template = merge_template(ours, self._from_options(main_container(ours)["name"], layers, ".".join(path)))
        for layer in layers:
            template = merge_template(template, layer.pod_template or {})
        refuse(fault.under(*path) for fault in _template_faults(template, ours))
        policy = ours["spec"]["restartPolicy"]
        if template["spec"].get("restartPolicy") != policy:
            self._blueprint.warnings.append(
                Fault((*path, "podTemplate", "spec", "restartPolicy"), f"is forced to {policy} for these pods")
            )
        defaults = {"automountServiceAccountToken": False, "enableServiceLinks": False}
        network = {"dnsPolicy": "ClusterFirstWithHostNet"} if template["spec"].get("hostNetwork") else {}
        return {**template, "spec": {**defaults, **network, **template["spec"], "restartPolicy": policy}}

    def prerequisites(self) -> list[Part]:
        """Call this after the last template."""
        entry = self._blueprint.entry
        secret = [entry.secret(self._secret_name, self._secret_values)] if self._secret_values else []
        accounts = [
            entry.object("ServiceAccount", name, annotations=account.annotations)
            for name, account in self._accounts.items()
        ]
        return [Part(manifest) for manifest in (*secret, *accounts)]

    def _from_options(self, container_name: str, layers: Sequence[PodOptions], role: str) -> Manifest:
        env, volumes = union(layers, "env"), union(layers, "volumes")
        container = present(
            name=container_name,
            image=last(layers, "image"),
            resources=resources_from(layers),
            env=[self._variable(name, value, role) for name, value in sorted(env.items())],
            envFrom=last(layers, "env_from"),
            volumeMounts=[_mount(path, volume) for path, volume in sorted(volumes.items())],
        )
        spec = present(
            containers=[container],
            volumes=[_volume(path, volume) for path, volume in sorted(volumes.items())],
            nodeSelector=union(layers, "node_selector"),
            tolerations=last(layers, "tolerations"),
            priorityClassName=last(layers, "priority_class_name"),
            schedulerName=last(layers, "scheduler_name"),
            serviceAccountName=self._account_name(last(layers, "service_account")),
            imagePullSecrets=[{"name": name} for name in last(layers, "image_pull_secrets") or []],
        )
        # A container reads its Secret only at start, so a new value must show in the template.
        hidden = {name: value for name, value in env.items() if isinstance(value, Output)}
        annotations = {**union(layers, "annotations"), **({SECRETS_REVISION: digest(hidden)} if hidden else {})}
        return present(metadata=present(labels=union(layers, "labels"), annotations=annotations), spec=spec)

    def _variable(self, name: str, value: Text | SecretSource, role: str) -> Manifest:
        if isinstance(value, SecretSource):
            return env_from_secret(name, value.chosen()["secretKeyRef"])
        if isinstance(value, Output):  # Whether it is secret is not known yet, so it is treated as one.
            self._secret_values[f"{role}.{name}"] = value
            return env_from_secret(name, {"name": self._secret_name, "key": f"{role}.{name}"})
        return env_list({name: value})[0]

    def _account_name(self, account: Text | NewServiceAccount | None) -> Text | None:
        if not isinstance(account, NewServiceAccount):
            return account
        name = account.name or self._blueprint.entry.name
        if self._accounts.setdefault(name, account) != account:
            refuse([Fault(("serviceAccount",), f"two different accounts are both named {name}; give one a `name`")])
        return name


def _volume_name(mount_path: str) -> str:
    return f"volume-{hashlib.sha256(mount_path.encode()).hexdigest()[:8]}"


def _mount(path: str, volume: Volume) -> Manifest:
    return present(name=_volume_name(path), mountPath=path, subPath=volume.sub_path, readOnly=volume.read_only or None)


def _volume(path: str, volume: Volume) -> Manifest:
    return present(
        name=_volume_name(path),
        persistentVolumeClaim=present(claimName=volume.claim),
        configMap=present(name=volume.config_map),
        secret=present(secretName=volume.secret),
        emptyDir=present(sizeLimit=volume.scratch),
    )


def _template_faults(template: Manifest, ours: Manifest) -> Iterator[Fault]:
    main = main_container(ours)
    for key, value in ours["metadata"]["labels"].items():
        if key != labels.MANAGED_BY and template.get("metadata", {}).get("labels", {}).get(key) != value:
            yield Fault(("labels", key), "is set by raycomponents, which finds its pods by it; remove it")
    yield from resource_faults(main_container(template))
    if "image" not in main_container(template):
        yield Fault(("image",), "is required, here or for the whole entry")
    for container in (*template["spec"]["containers"][1:], *template["spec"].get("initContainers", [])):
        if "image" not in container:
            remedy = f"To change the main container, name it {main['name']}"
            yield Fault(("podTemplate", "spec"), f"the container {container['name']} needs an image. {remedy}")

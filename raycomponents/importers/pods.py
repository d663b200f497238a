"""From a pod template to pod options. What has no option stays in `podTemplate`."""

from collections.abc import Collection, Mapping
from typing import Any

from ..core.kube_types import KubeType
from ..core.merge import Manifest, present
from ..core.quantities import amount
from ..core.resources import NVIDIA_GPU
from .reader import Reader
from .shell import is_expanded

PROBES = ("readinessProbe", "livenessProbe", "startupProbe")

_OUR_VOLUME = "raycomponents"
_TEMPLATE = KubeType("core.v1.PodTemplateSpec")
# Annotations whose key ends with a container's name.
_PER_CONTAINER = ("container.apparmor.security.beta.kubernetes.io/", "node.gke.io/enable-writable-cgroups.")
_SHORTHANDS = {"cpu": "cpu", "memory": "memory", NVIDIA_GPU: "gpu"}
# The kinds of volume that our `volumes` has: our key, and the one field that theirs may hold.
_PLAIN_VOLUMES = {
    "persistentVolumeClaim": ("claim", "claimName"),
    "configMap": ("configMap", "name"),
    "secret": ("secret", "secretName"),
    "emptyDir": ("scratch", "sizeLimit"),
}


class Pod:
    """A role's template. Its importer takes out what it treats specially, and `options` makes the rest short."""

    def __init__(self, role: Reader, key: str, main_name: str) -> None:
        self._role, self._key, self._main_name = role, key, main_name
        role.require(key)
        template = role.checked(key, _checked_template) or {"spec": {"containers": [{}]}}
        self.metadata: Manifest = _without_empty(template.get("metadata", {}))
        self.spec: Manifest = _without_empty(template["spec"])
        main, *self._sidecars = self.spec.pop("containers")
        self.main: Manifest = _without_empty(main)
        self._rename_main()

    def note(self, *path: str | int, message: str) -> None:
        self._role.note(self._key, *path, message=message)

    def refuse(self, *path: str | int, message: str) -> None:
        self._role.refuse(self._key, *path, message=message)

    def note_main(self, *path: str | int, message: str) -> None:
        self.note("spec", "containers", 0, *path, message=message)

    def refuse_main(self, *path: str | int, message: str) -> None:
        self.refuse("spec", "containers", 0, *path, message=message)

    def words(self) -> list[str]:
        return words_of(self.main)

    def take_words(self) -> list[str]:
        return [*self.main.pop("command", []), *self.main.pop("args", [])]

    def take_variable(self, name: str) -> Manifest | None:
        found = [each for each in self.main.get("env", []) if each.get("name") == name]
        self.main["env"] = [each for each in self.main.get("env", []) if each not in found]
        return found[-1] if found else None

    def leave_to_us(self, *, restart_policy: str, labels: Collection[str]) -> None:
        """`labels` are those that our own template sets."""
        if self.spec.pop("restartPolicy", restart_policy) != restart_policy:
            self.note("spec", "restartPolicy", message=f"has no effect here: it is {restart_policy} for these pods")
        for key in sorted(self.metadata.get("labels", {}).keys() & set(labels)):
            del self.metadata["labels"][key]
            self.note("metadata", "labels", key, message="has no effect here: we set this label")
        for key in sorted(self.metadata.keys() - {"labels", "annotations"}):
            del self.metadata[key]
            self.note("metadata", key, message="has no effect here: only a pod's labels and annotations can be set")
        for index, volume in enumerate(self.spec.get("volumes", [])):
            if volume.get("name") == _OUR_VOLUME:
                self.refuse("spec", "volumes", index, "name", message="is the name of a volume of ours; rename it")

    def options(self) -> Manifest:
        options = present(
            image=self.main.pop("image", None),
            **self._sizes(),
            env=self._env(),
            envFrom=self.main.pop("envFrom", None),
            volumes=self._volumes(),
            labels=self.metadata.pop("labels", None),
            annotations=self.metadata.pop("annotations", None),
            serviceAccount=self._account(),
            imagePullSecrets=[each.get("name") for each in self.spec.pop("imagePullSecrets", [])],
            **{
                k: self.spec.pop(k, None) for k in ("nodeSelector", "tolerations", "priorityClassName", "schedulerName")
            },
        )
        main = [{"name": self._main_name, **rest}] if (rest := _without_empty(self.main)) else []
        spec = _without_empty({"containers": [*main, *self._sidecars], **self.spec})
        return {**options, **present(podTemplate=present(spec=spec))}

    def _rename_main(self) -> None:
        old, new = self.main.pop("name", None), self._main_name
        if any(each.get("name") == new for each in (*self._sidecars, *self.spec.get("initContainers", []))):
            self.refuse("spec", message=f"has a further container named {new}, as our main one is; rename it")
        annotations = self.metadata.get("annotations", {})
        for prefix in _PER_CONTAINER:
            if f"{prefix}{old}" in annotations:
                annotations[f"{prefix}{new}"] = annotations.pop(f"{prefix}{old}")
        _replace_values([self.main, self._sidecars, self.spec], "containerName", old, new)
        _replace_values(annotations, "kubectl.kubernetes.io/default-container", old, new)

    def _sizes(self) -> Manifest:
        resources = self.main.get("resources", {})
        requests, limits = resources.pop("requests", {}), resources.pop("limits", {})
        # Kubernetes takes a missing request to be the limit.
        requests = {name: size for name, size in requests.items() if amount(size) != _amount_in(limits, name)}
        sizes = {option: _tidy(limits.pop(name)) for name, option in _SHORTHANDS.items() if name in limits}
        return {**sizes, "resources": present(requests=requests, limits=limits)}

    def _env(self) -> Manifest:
        variables = self.main.get("env", [])
        # What $(NAME) stands for depends on the list's order, which only podTemplate keeps.
        if any(is_expanded(each.get("value", "")) or "name" not in each for each in variables):
            return {}
        latest = {each["name"]: each for each in variables}
        self.main["env"] = [each for each in latest.values() if env_value(each) is None]
        return {name: value for name, each in latest.items() if (value := env_value(each)) is not None}

    def _volumes(self) -> Manifest:
        others = (*self._sidecars, *self.spec.get("initContainers", []))
        mounts = self.main.get("volumeMounts", [])
        mounted = [mount.get("name") for each in (self.main, *others) for mount in each.get("volumeMounts", [])]
        options = {}
        for volume in list(self.spec.get("volumes", [])):
            mount = next((each for each in mounts if each.get("name") == volume.get("name")), None)
            if mount and mounted.count(volume.get("name")) == 1 and (option := _volume_option(volume, mount)):
                options[mount["mountPath"]] = option
                mounts.remove(mount)
                self.spec["volumes"].remove(volume)
        return options

    def _account(self) -> str | None:
        older_spelling = self.spec.pop("serviceAccount", None)
        account: str | None = self.spec.pop("serviceAccountName", older_spelling)
        if account and "automountServiceAccountToken" not in self.spec:
            remedy = "if your code calls the Kubernetes API, set automountServiceAccountToken to true"
            self.note("spec", "serviceAccountName", message=f"is kept, but its API token is not mounted; {remedy}")
        return account


def words_of(container: Manifest) -> list[str]:
    return [*container.get("command", []), *container.get("args", [])]


def env_value(variable: Manifest) -> str | Manifest | None:
    """As our `env` takes it. None for a source that only podTemplate has."""
    if not (source := variable.get("valueFrom")):
        return str(variable.get("value", ""))
    return dict(source) if source.keys() == {"secretKeyRef"} else None


def _checked_template(value: object) -> Manifest:
    template = _TEMPLATE.checked(_without_nulls(value))
    if not template.get("spec", {}).get("containers"):
        raise ValueError("must have a container, under spec.containers")
    return template


def _without_nulls(tree: Any) -> Any:
    """In a manifest null says nothing, but in podTemplate it would delete."""
    if isinstance(tree, Mapping):
        return {key: _without_nulls(value) for key, value in tree.items() if value is not None}
    return [_without_nulls(item) for item in tree] if isinstance(tree, list) else tree


def _without_empty(values: Manifest) -> Manifest:
    return {key: value for key, value in values.items() if value not in ("", {}, [])}


def _replace_values(tree: Any, key: str, old: str | None, new: str) -> None:
    if isinstance(tree, dict) and key in tree and tree[key] == old:
        tree[key] = new
    for child in tree.values() if isinstance(tree, dict) else tree if isinstance(tree, list) else ():
        _replace_values(child, key, old, new)


def _amount_in(sizes: Mapping[str, str], name: str) -> object:
    return amount(sizes[name]) if name in sizes else None


def _tidy(size: str) -> str | int:
    return int(size) if size.isdecimal() else size


def _volume_option(volume: Manifest, mount: Manifest) -> Manifest | None:
    if "mountPath" not in mount or mount.keys() - {"name", "mountPath", "subPath", "readOnly"}:
        return None
    for kind, (option, field) in _PLAIN_VOLUMES.items():
        if volume.keys() == {"name", kind} and volume[kind].keys() == {field}:
            details = present(subPath=mount.get("subPath") or None, readOnly=mount.get("readOnly") or None)
            return {option: volume[kind][field], **details}
    return None

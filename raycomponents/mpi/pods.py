"""The pod templates of an MPI job's launcher and workers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from pulumi import Output

from ..agent import labels, mpi_settings
from ..agent.runtime import ARCHIVE_KEY, SECRETS_FOLDER
from ..core.errors import ConfigError
from ..core.fields import Text
from ..core.helpers import AGENT_FOLDER, AGENT_MOUNT, OUTSIDE_MESH, Helpers, agent_volume
from ..core.late import literal
from ..core.merge import Manifest, merge_template, present
from ..core.parts import Entry
from ..core.pod_options import PodOptions
from ..core.pods import (
    NON_ROOT_USER,
    RESTRICTED_CONTAINER,
    Pods,
    env_list,
    main_container,
    restricted,
    with_main,
    with_shared_memory,
)
from ..core.resources import gpu_count, is_gpu, resources_from
from ..core.runs import run_agent_name
from .spec import MPIJobSpec
from .ssh import STATE_FOLDER

HOSTS_FOLDER = "/etc/mpi"
CODE_FOLDER = "/mnt/code"
_SCRIPT = ["/bin/sh", f"{AGENT_FOLDER}/mpi.sh"]
_NO_GPUS = {"NVIDIA_VISIBLE_DEVICES": "void"}


def _launcher_env(slots: int) -> dict[str, str]:
    """For every implementation at once: one that missed its hostfile would run all ranks here, and call it success."""
    with_slots, with_colons = f"{HOSTS_FOLDER}/hosts-with-slots", f"{HOSTS_FOLDER}/hosts-with-colons"
    return {
        "OMPI_MCA_orte_default_hostfile": with_slots,
        "PRTE_MCA_prte_default_hostfile": with_slots,
        "HYDRA_HOST_FILE": with_colons,
        "I_MPI_HYDRA_HOST_FILE": with_colons,
        "I_MPI_PERHOST": str(slots),
        # Hydra would lay the launcher's environment over the workers' own.
        "HYDRA_ENV": "none",
        "I_MPI_HYDRA_ENV": "none",
        # Pods that share a machine would all bind to its first cores.
        "OMPI_MCA_hwloc_base_binding_policy": "none",
        "PRTE_MCA_hwloc_default_binding_policy": "none",
        "OMPI_ALLOW_RUN_AS_ROOT": "1",
        "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    }


@dataclass(frozen=True)
class MpiPods:
    entry: Entry
    spec: MPIJobSpec
    pods: Pods

    def selector(self, role: str) -> dict[str, str]:
        return {labels.MPI_JOB: self.entry.name, labels.MPI_ROLE: role, **self.entry.labels(role)}

    def worker(self) -> Manifest:
        worker = self.spec.worker
        command, in_command = _words("COMMAND", worker.command)
        container = present(command=command, ports=[{"name": "ssh", "containerPort": self.spec.ssh_port}])
        # Ranks hold nothing that a longer wait would save, and their GPUs are wanted back.
        spec = {"restartPolicy": "Always", "terminationGracePeriodSeconds": 5}
        return self._template("worker", container, spec, [self.spec, worker, in_command])

    def launcher(self, slots: int) -> Manifest:
        spec, as_worker = self.spec, self.spec.run_launcher_as_worker
        (command, in_command), (args, in_args) = _words("COMMAND", spec.command), _words("ARGS", spec.args)
        env = {**_launcher_env(slots), **({"RAYCOMPONENTS_LAUNCHER_IS_WORKER": "1"} if as_worker else {})}
        container = present(
            command=command,
            args=args,
            env=env_list(env),
            ports=[{"name": "ssh", "containerPort": spec.ssh_port}] if as_worker else [],
            volumeMounts=[{"name": "raycomponents-hosts", "mountPath": HOSTS_FOLDER}],
        )
        pod = {
            "restartPolicy": "Never",
            "terminationGracePeriodSeconds": 10,
            "hostname": f"{self.entry.name}-launcher",
            "subdomain": self.entry.name,
            "volumes": [self._hosts_volume()],
        }
        # As a worker it is like the others, but for their podTemplate, which may hold their command and probe.
        like_workers = [spec.worker.model_copy(update={"pod_template": None})] if as_worker else []
        template = self._template("launcher", container, pod, [spec, *like_workers, spec.launcher, in_command, in_args])
        if not as_worker and not _asks_for_gpus(spec.launcher):
            template = _without_gpus(template)
        # CUDA images ask for every GPU of the machine unless this says otherwise.
        return template if gpu_count(main_container(template)) else with_main(template, {"env": env_list(_NO_GPUS)})

    def finished(self, template: Manifest, role: str, helpers: Helpers, *, keep_entrypoint: bool) -> Manifest:
        template = _wrapped(template, role, keep_entrypoint)
        template = restricted(template) if self.spec.pod_security == "restricted" else template
        if user := _user_of(template):
            template = _with_passwd(template)
        if self.spec.working_dir:
            template = self._with_code(template, helpers, user or NON_ROOT_USER)
        return restricted(template) if self.spec.pod_security == "restricted" else template

    def _template(self, role: str, container: Manifest, spec: Manifest, layers: Sequence[PodOptions]) -> Manifest:
        name = self.entry.name
        own = PodOptions(env=present(RAYCOMPONENTS_SSH_PORT=self.spec.ssh_port, RAYCOMPONENTS_SETUP=self.spec.setup))
        main = present(
            name="mpi",
            workingDir=self.spec.working_dir and CODE_FOLDER,
            terminationMessagePolicy="FallbackToLogsOnError",
            volumeMounts=[
                AGENT_MOUNT,
                {"name": "raycomponents", "mountPath": "/etc/ssh/ssh_config", "subPath": "ssh_config"},
                {"name": "raycomponents-ssh-key", "mountPath": SECRETS_FOLDER, "readOnly": True},
                {"name": "raycomponents-state", "mountPath": STATE_FOLDER},
                {"name": "raycomponents-sshd", "mountPath": "/run/sshd"},
            ],
        )
        volumes = [
            agent_volume(run_agent_name(self.entry)),
            {"name": "raycomponents-ssh-key", "secret": {"secretName": f"{name}-run-key"}},
            {"name": "raycomponents-state", "emptyDir": {"medium": "Memory"}},
            {"name": "raycomponents-sshd", "emptyDir": {}},
        ]
        metadata = {"labels": {**self.selector(role), labels.MANAGED_BY: labels.MANAGER}}
        ours = with_main({"metadata": metadata, "spec": {"containers": [main], "volumes": volumes}}, container, **spec)
        template = with_shared_memory(self.pods.template(ours, [OUTSIDE_MESH, *layers, own], (role,)))
        return _with_writable_tmp(template)

    def _hosts_volume(self) -> Manifest:
        native = (
            mpi_settings.HOSTS_WITH_SLOTS if self.spec.implementation == "OpenMPI" else mpi_settings.HOSTS_WITH_COLONS
        )
        files = {
            "hostfile": native,
            "hosts-with-slots": mpi_settings.HOSTS_WITH_SLOTS,
            "hosts-with-colons": mpi_settings.HOSTS_WITH_COLONS,
            "attempt": mpi_settings.ATTEMPT,
            "waiting": mpi_settings.WAITING,
        }
        items = [
            {"path": path, "fieldRef": {"fieldPath": f"metadata.annotations['{key}']"}} for path, key in files.items()
        ]
        return {"name": "raycomponents-hosts", "downwardAPI": {"items": items}}

    def _with_code(self, template: Manifest, helpers: Helpers, user: int) -> Manifest:
        code = {"name": "raycomponents-code", "mountPath": CODE_FOLDER}
        unpack = helpers.container("unpack", "unpack", {"archive": f"/archive/{ARCHIVE_KEY}", "folder": CODE_FOLDER})
        unpack["volumeMounts"] += [code, {"name": "raycomponents-archive", "mountPath": "/archive"}]
        unpack["securityContext"] = {"runAsUser": user, "runAsNonRoot": True, **RESTRICTED_CONTAINER}
        volumes = [
            {"name": "raycomponents-code", "emptyDir": {}},
            {"name": "raycomponents-archive", "secret": {"secretName": f"{self.entry.name}-code"}},
        ]
        spec = present(volumes=volumes, imagePullSecrets=helpers.pull_secrets)
        return _with_first_step(with_main(template, {"volumeMounts": [code]}, **spec), unpack)


def _words(variable: str, words: Sequence[Text] | None) -> tuple[list[Any] | None, PodOptions]:
    """An Output may be secret, so it reaches the command as a variable, which Kubernetes puts in."""
    hidden = {
        f"RAYCOMPONENTS_{variable}_{index}": word for index, word in enumerate(words or []) if isinstance(word, Output)
    }
    references = iter(hidden)
    shown = [f"$({next(references)})" if isinstance(word, Output) else literal(word) for word in words or []]
    return shown or None, PodOptions(env={**hidden})


def _asks_for_gpus(options: PodOptions) -> bool:
    containers = ((options.pod_template or {}).get("spec") or {}).get("containers") or []
    own = [each for each in containers if each["name"] == "mpi"]
    return any(gpu_count(merge_template({}, each)) for each in (*own, {"resources": resources_from([options])}))


def _without_gpus(template: Manifest) -> Manifest:
    resources = {
        kind: {name: size for name, size in sizes.items() if not is_gpu(name)} if kind != "claims" else sizes
        for kind, sizes in main_container(template).get("resources", {}).items()
    }
    main = {**main_container(template), "resources": present(**resources)}
    return {
        **template,
        "spec": {**template["spec"], "containers": [present(**main), *template["spec"]["containers"][1:]]},
    }


def _wrapped(template: Manifest, role: str, keep_entrypoint: bool) -> Manifest:
    """Puts mpi.sh in front of whatever the container runs, also where that came from podTemplate."""
    container = main_container(template)
    words = [*container.get("command", []), *container.get("args", [])]
    if role == "launcher" and (not words or (isinstance(words[0], str) and words[0].startswith("-"))):
        raise ConfigError.at("command", message="is required and must start with the program, as in [mpirun, ./app]")
    wrapped = [*_SCRIPT, role, *words]
    if keep_entrypoint and "command" not in container:
        return with_main(template, {"args": wrapped})
    return with_main(template, {"command": wrapped, "args": None})


def _user_of(template: Manifest) -> int | None:
    contexts = (main_container(template), template["spec"])
    users = (each.get("securityContext", {}).get("runAsUser") for each in contexts)
    return next((user for user in users if user is not None), None)


def _with_passwd(template: Manifest) -> Manifest:
    main, state = main_container(template), {"name": "raycomponents-state", "mountPath": STATE_FOLDER}
    step: Manifest = {key: main[key] for key in ("image", "imagePullPolicy", "securityContext") if key in main}
    step |= {"name": "passwd", "command": [*_SCRIPT, "passwd"], "volumeMounts": [AGENT_MOUNT, state]}
    passwd = {"name": "raycomponents-state", "mountPath": "/etc/passwd", "subPath": "passwd"}
    return _with_first_step(with_main(template, {"volumeMounts": [passwd]}), step)


def _with_first_step(template: Manifest, step: Manifest) -> Manifest:
    """Sized like the main container: that costs nothing more, and keeps the pod's quality-of-service class."""
    sizes = {
        kind: {name: size for name, size in sizes.items() if name in ("cpu", "memory")}
        for kind, sizes in main_container(template).get("resources", {}).items()
        if kind in ("requests", "limits")
    }
    step = {**step, **present(resources=present(**sizes))}
    return {**template, "spec": merge_template({"initContainers": [step]}, template["spec"])}


def _with_writable_tmp(template: Manifest) -> Manifest:
    """MPI keeps its session there."""
    container = main_container(template)
    is_mounted = any(mount["mountPath"] == "/tmp" for mount in container["volumeMounts"])
    if is_mounted or not container.get("securityContext", {}).get("readOnlyRootFilesystem"):
        return template
    mount, volume = {"name": "raycomponents-tmp", "mountPath": "/tmp"}, {"name": "raycomponents-tmp", "emptyDir": {}}
    return with_main(template, {"volumeMounts": [mount]}, volumes=[volume])

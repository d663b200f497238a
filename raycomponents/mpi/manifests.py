"""The objects of an MPI job."""

from collections.abc import Iterator

from ..agent import labels
from ..agent.runtime import ARCHIVE_KEY
from ..core import network, workloads
from ..core.errors import Fault, gathering, refuse
from ..core.helpers import DEFAULT_IMAGE, Helpers, agent_files, rule, scale_rules
from ..core.merge import Manifest, present
from ..core.parts import Entry, Part
from ..core.pods import Pods, main_container
from ..core.resources import gpu_count
from ..core.runs import RunBlueprint
from ..core.working_dir import Archive
from . import ssh
from .pods import MpiPods
from .spec import MPIJobSpec


class MpiBlueprint(RunBlueprint):
    def __init__(self, name: str, spec: MPIJobSpec) -> None:
        super().__init__(Entry("MPIJob", name, spec.namespace), spec)
        self.spec = spec
        self.launcher_name, self._workers_name = f"{name}-launcher", f"{name}-worker"
        self._pods = Pods(self, f"{name}-run")
        self._roles = MpiPods(self.entry, spec, self._pods)
        self._draw_roles()
        supervisor = self._supervisor()
        self.assemble(list(self._lasting()), list(self._files()), [self._workers(), self._launcher()], supervisor)

    def _draw_roles(self) -> None:
        faults: list[Fault] = []
        self._slots = self.spec.slots_per_worker or 1
        with gathering(faults):
            worker = self._roles.worker()
            self._slots = self.spec.slots_per_worker or gpu_count(main_container(worker)) or 1
        with gathering(faults):
            launcher = self._roles.launcher(self._slots)
        refuse(faults)
        pull_secrets = launcher["spec"].get("imagePullSecrets") or worker["spec"].get("imagePullSecrets")
        like = present(containers=[{"image": DEFAULT_IMAGE}], imagePullSecrets=pull_secrets)
        self._helpers = Helpers(self.entry, self._pods, self.spec.helper, self.agent_name, like)
        keep_entrypoint = "command" not in main_container(launcher)
        self._templates = {
            role: self._in_queue(self._roles.finished(template, role, self._helpers, keep_entrypoint=keep_entrypoint))
            for role, template in (("worker", worker), ("launcher", launcher))
        }

    def _in_queue(self, template: Manifest) -> Manifest:
        if self.spec.queue is None:
            return template
        return workloads.queued(template, self.spec.queue, f"{self.entry.name}-run", self.spec.worker.replicas + 1)

    def _lasting(self) -> Iterator[Part]:
        name, own_pods, policy = self.entry.name, {labels.MPI_JOB: self.entry.name}, self.spec.network_policy
        yield Part(network.headless_service(self.entry, name, own_pods, {}))
        yield self.entry.generated_secret(f"{name}-run-key", ssh.new_key_pair())
        yield from self._pods.prerequisites()
        if policy.applies_to(self._templates.values(), self.warnings):
            peers = [{"from": policy.allow_from}] if policy.allow_from else []
            yield Part(network.network_policy(self.entry, f"{name}-mpi", self.entry.labels(), peers))
        rules = [
            rule("pods", "patch", "delete", "deletecollection"),
            rule("configmaps", "patch", names=[self.agent_name]),
            *scale_rules([f"statefulsets/{self._workers_name}"]),
        ]
        yield from self.supervisor_access(rules, jobs=[self.launcher_name, self.supervisor_name])

    def _files(self) -> Iterator[Part]:
        name = self.entry.name
        files = {
            **agent_files("mpi_supervisor", "unpack", "mpi.sh"),
            "ssh_config": ssh.client_config(name, self.spec.ssh_port),
        }
        yield Part(self.entry.object("ConfigMap", self.agent_name, data=files))
        if isinstance(self.spec.working_dir, Archive):
            yield Part(self.entry.secret(f"{name}-code", {ARCHIVE_KEY: self.spec.working_dir.data}))

    def _workers(self) -> Part:
        selector, template, replicas = (
            self._roles.selector("worker"),
            self._templates["worker"],
            self.spec.worker.replicas,
        )
        return Part(
            workloads.stateful_set(self.entry, self._workers_name, selector, template, replicas, self.entry.name)
        )

    def _launcher(self) -> Part:
        """The Job makes a pod for each attempt. The supervisor decides whether that pod may launch."""
        most_retries = self.spec.retries + self.spec.preemption_retries
        return Part(
            workloads.job(self.entry, self.launcher_name, self._templates["launcher"], backoffLimit=most_retries)
        )

    def _supervisor(self) -> Part:
        settings = {
            "pods": labels.selector({labels.MPI_JOB: self.entry.name, **self.entry.labels()}),
            "agent": self.agent_name,
            "launcherJob": self.launcher_name,
            "launcherIsWorker": self.spec.run_launcher_as_worker,
            "statefulSet": self._workers_name,
            "workers": self.spec.worker.replicas,
            "slots": self._slots,
            "sshPort": self.spec.ssh_port,
            "readyTimeoutSeconds": self.spec.ready_timeout_seconds,
        }
        return self.helper_job(
            self.supervisor_name, self.supervisor_template(self._helpers, "mpi_supervisor", settings)
        )

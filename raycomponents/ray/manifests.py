"""The objects of one Ray cluster, whether it stands alone or belongs to a job or a service."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from ..agent import labels
from ..agent.ray_settings import AUTOSCALER_METRICS_PORT, GATEWAY_PORT, PROBE_PORT
from ..core import network, workloads
from ..core.errors import Fault, gathering, refuse
from ..core.fields import Text
from ..core.helpers import Helpers, agent_files, api_access
from ..core.late import digest
from ..core.merge import Manifest, present
from ..core.parts import Blueprint, Part
from ..core.pod_options import EntrySpec
from ..core.pods import Pods, env_list, restricted, with_main
from . import sidekicks
from .auth import Token
from .cluster_spec import ClusterOptions
from .nodes import Node, Nodes, ray_version_of
from .ports import HEAD_PORTS, chosen_ports, control_ports
from .sidekicks import Sidekick
from .storage import head_storage

HEAD_REVISION = "raycomponents/head-revision"
AGENT_REVISION = "raycomponents/agent-revision"


@dataclass(frozen=True)
class Use:
    """What the cluster's owner adds to the user's spec."""

    stopped: bool = False
    queue: Text | None = None
    idle_suspend_seconds: int | None = None
    serve_ports: Mapping[str, int] = field(default_factory=dict)
    agents: Sequence[str] = ()
    """Further modules of `agent/` to ship."""


class Cluster:
    """`foundation()` and `agent()` must exist before any of `workloads()`."""

    def __init__(self, blueprint: Blueprint, name: str, spec: ClusterOptions, owner: EntrySpec, use: Use) -> None:
        self.entry, self.name, self.spec, self._use = blueprint.entry, name, spec, use
        self._warnings, self._restricted = blueprint.warnings, owner.pod_security == "restricted"
        self.pods = Pods(blueprint, name)
        self.token = Token.of(self.entry, spec.auth, side_by_side=bool(use.serve_ports))
        self._draw_nodes()
        self.helpers = Helpers(self.entry, self.pods, owner.helper, f"{name}-agent", like=self.head.template["spec"])
        self.service = Part(self.head_service(f"{name}-head-svc", public=not use.serve_ports))
        self._stateful_sets = [self._head_set(), *map(self._worker_set, self.workers)]
        self._sidekicks = self._choose_sidekicks()
        self._deployments = [self._deployment(sidekick) for sidekick in self._sidekicks]

    def _draw_nodes(self) -> None:
        nodes = Nodes(
            self.entry, self.name, self.spec, self.pods, f"{self.name}-agent", self.token.env(), self._use.serve_ports
        )
        storage, self._storage = head_storage(self.entry, self.name, self.spec.gcs_fault_tolerance)
        faults: list[Fault] = []
        port = chosen_ports(HEAD_PORTS, {})["gcs-server"]  # For the workers' checks, if the head is faulty.
        with gathering(faults):
            self.head = nodes.head(storage)
            port = self.head.ports["gcs-server"]
        self._gcs_address = f"{self.name}-head-svc:{port}"
        self.workers: dict[str, Node] = {}
        for group in sorted(self.spec.worker_groups):
            with gathering(faults):
                self.workers[group] = nodes.worker(group, self._gcs_address)
        refuse(faults)
        refuse(self._version_faults())
        self._warnings += [
            Fault(("workerGroups", name, "idleSeconds"), "has no effect, since this group does not autoscale")
            for name, group in self.spec.worker_groups.items()
            if group.idle_seconds is not None and not (self.spec.autoscales and group.ceiling > group.floor)
        ]

    def _version_faults(self) -> Iterator[Fault]:
        head = ray_version_of(self.head.template)
        for worker in self.workers.values():
            if head and (version := ray_version_of(worker.template)) not in (None, head):
                yield Fault(
                    (*worker.path, "image"), f"is Ray {version}, but the head has {head}; they must be the same"
                )

    @property
    def floor(self) -> dict[str, int]:
        """The size of each StatefulSet while the cluster runs."""
        groups = {f"{self.name}-{name}": self.spec.worker_groups[name].floor for name in self.workers}
        return {f"{self.name}-head": 1, **groups}

    def foundation(self) -> list[Part]:
        """Call this after the last template, since it holds the secrets that they use."""
        parts = [
            self.service,
            *([self.token.secret] if self.token.secret else []),
            *self.pods.prerequisites(),
            *self._storage,
            *self._network_policy(),
        ]
        for sidekick in self._sidekicks:
            parts += api_access(self.entry, f"{self.name}-{sidekick.role}", sidekick.rules) if sidekick.rules else []
        return parts

    def agent(self) -> Part:
        """No node's template follows this code, so a new version of it restarts no node."""
        files = agent_files("node", *(sidekick.role for sidekick in self._sidekicks), *self._use.agents)
        return Part(self.entry.object("ConfigMap", f"{self.name}-agent", data=files))

    def nodes_service(self) -> Part:
        """Gives each floor pod a DNS name."""
        selector = {labels.RAY_CLUSTER: self.name}
        return Part(network.headless_service(self.entry, f"{self.name}-nodes", selector, {}))

    def workloads(self) -> list[Part]:
        """The head comes first."""
        return [*self._stateful_sets, *self._deployments]

    def extras(self) -> Iterator[Part]:
        """What no pod needs."""
        if ingress := self.spec.ingress:
            backend, port = self.service.name, self.head.ports["dashboard"]
            if ingress.path != "/":
                backend, port = f"{self.name}-gateway", GATEWAY_PORT
                yield Part(network.service(self.entry, backend, self.entry.labels("gateway"), {"dashboard": port}))
            yield Part(network.ingress(self.entry, f"{self.name}-dashboard", ingress, backend, port), [self.service])
        if monitor := self.spec.pod_monitor:
            # Ray's metrics ask for the token too.
            endpoint = present(port="metrics", authorization=present(credentials=self.token.reference))
            spec = {"selector": {"matchLabels": self.entry.labels()}, "podMetricsEndpoints": [endpoint]}
            yield Part(self.entry.object("PodMonitor", self.entry.name, extra_labels=monitor.labels, spec=spec))

    def head_service(self, name: str, *, public: bool) -> Manifest:
        """Not headless: a worker that asked DNS before the head had an address would be told no for 30 s."""
        head = self.spec.head
        selector = {labels.RAY_CLUSTER: self.name, labels.RAY_NODE_TYPE: "head"}
        annotations, kind = (head.service_annotations, head.service_type) if public else ({}, "ClusterIP")
        return network.service(
            self.entry, name, selector, self.head.ports, annotations, type=kind, publishNotReadyAddresses=True
        )

    @property
    def head_revision(self) -> dict[str, Text]:
        return {HEAD_REVISION: digest(self.head.template)}

    def _head_set(self) -> Part:
        return self._stateful_set(f"{self.name}-head", self.head, self.head.template, {})

    def _worker_set(self, name: str) -> Part:
        group, node = self.spec.worker_groups[name], self.workers[name]
        # A new head has forgotten its workers. Replacing them with it makes `up` wait until they have joined it.
        template = workloads.annotated(node.template, {} if self.spec.gcs_fault_tolerance else self.head_revision)
        bounds = json.dumps({"min": group.lowest, "max": group.ceiling})
        return replace(
            self._stateful_set(f"{self.name}-{name}", node, template, {labels.BOUNDS: bounds}), source=node.path
        )

    def _stateful_set(self, name: str, node: Node, template: Manifest, annotations: dict[str, str]) -> Part:
        if self._use.queue is not None:
            template = workloads.queued(template, self._use.queue, self.name, sum(self.floor.values()))
        template = restricted(template) if self._restricted else template
        replicas = 0 if self._use.stopped else self.floor[name]
        manifest = workloads.stateful_set(
            self.entry, name, node.selector, template, replicas, f"{self.name}-nodes", annotations
        )
        # A rolling update takes one pod at a time, sticks on a bad image, and mixes Ray versions.
        return Part(manifest, replace_on=["spec.template"], timeout_seconds=self.spec.ready_timeout_seconds)

    def _choose_sidekicks(self) -> list[Sidekick]:
        spec, chosen = self.spec, []
        if spec.ingress and spec.ingress.path != "/":
            dashboard = f"http://{self.service.name}:{self.head.ports['dashboard']}"
            chosen.append(sidekicks.gateway(spec.ingress.path, dashboard))
        if spec.node_services:
            chosen.append(sidekicks.endpoints(self.entry, self.name, spec.node_services))
        if spec.autoscales or self._use.idle_suspend_seconds is not None:
            # The head goes last: an autoscaler that was cut off halfway needs it to carry on.
            others = [f"deployments/{self.name}-{sidekick.role}" for sidekick in chosen]
            others += [part.path for part in reversed(self._stateful_sets)]
            env = [*env_list({"RAY_ADDRESS": self._gcs_address}), *self.token.env()]
            chosen.append(
                sidekicks.autoscaler(self.name, spec, self.workers, env, self._use.idle_suspend_seconds, others)
            )
        return chosen

    def _deployment(self, sidekick: Sidekick) -> Part:
        name = f"{self.name}-{sidekick.role}"
        template = self.helpers.template(
            sidekick.role,
            sidekick.settings,
            account=name if sidekick.rules else None,
            restart_policy="Always",
            memory=sidekick.memory,
            extra_labels={labels.HELPS: self.name},
        )
        # The ConfigMap alone would change under a process that has already read it.
        template = workloads.annotated(template, {AGENT_REVISION: digest(agent_files(sidekick.role))})
        template = with_main(template, sidekick.container)
        manifest = workloads.deployment(self.entry, name, template, replicas=int(not self._use.stopped))
        return Part(manifest, timeout_seconds=self.spec.ready_timeout_seconds)

    def _network_policy(self) -> Iterator[Part]:
        nodes, policy = [self.head, *self.workers.values()], self.spec.network_policy
        if not policy.applies_to([node.template for node in nodes], self._warnings):
            if not self.spec.auth.enabled and self.spec.head.service_type != "ClusterIP":
                refuse([Fault(("head", "serviceType"), "would be open to all, with no token and no NetworkPolicy")])
            return
        guarded, harmless = self._open_ports(nodes)
        # With no token to guard them, the ports that run code stay inside the namespace.
        trusted = policy.allow_from or (None if self.spec.auth.enabled else [{"podSelector": {}}])
        rules = [_allow([{"podSelector": {"matchLabels": {labels.CLIENT_OF: self.name}}}], {*guarded, PROBE_PORT})]
        if policy.allow_from != []:
            rules += [_allow(trusted, guarded), _allow(policy.allow_from, {*harmless, AUTOSCALER_METRICS_PORT})]
        # A service has one policy for each generation, and each must leave the other's pods alone.
        selector = self.entry.labels() if not self._use.serve_ports else {labels.RAY_CLUSTER: self.name}
        yield Part(network.network_policy(self.entry, f"{self.name}-ray", selector, rules))

    def _open_ports(self, nodes: Sequence[Node]) -> tuple[set[int], set[int]]:
        """Those that run code, and the rest. By number: a port that one role declares is open on every node."""
        declared = {port for node in nodes for port in node.ports.values()} - {self.head.ports["gcs-server"]}
        declared |= {port for each in self.spec.node_services.values() for port in each.ports.values()}
        guarded = declared & {port for node in nodes for port in control_ports(node.flags.values)}
        guarded |= {GATEWAY_PORT for sidekick in self._sidekicks if sidekick.role == "gateway"}
        return guarded, declared - guarded


def _allow(peers: list[Manifest] | None, ports: set[int]) -> Manifest:
    return present(ports=[{"port": port, "protocol": "TCP"} for port in sorted(ports)], **{"from": peers})

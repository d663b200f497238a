"""The objects of a Ray job: its supervisor, and its cluster if it has its own."""

from collections.abc import Iterator, Mapping
from typing import Any

from ..agent import labels
from ..agent.runtime import ARCHIVE_KEY
from ..core.errors import ConfigError, Fault, refuse, under
from ..core.helpers import DEFAULT_IMAGE, Helpers, agent_files, rule, scale_rules
from ..core.late import to_json
from ..core.merge import Manifest, present
from ..core.parts import Entry, Part
from ..core.pods import Pods
from ..core.quantities import amount
from ..core.runs import RunBlueprint
from ..core.working_dir import Archive
from .auth import token_secret_name
from .cluster_manifests import ClusterBlueprint
from .cluster_spec import ClusterOptions
from .job_spec import RayJobSpec
from .manifests import Cluster, Use


class RayJobBlueprint(RunBlueprint):
    def __init__(self, name: str, spec: RayJobSpec) -> None:
        super().__init__(Entry("RayJob", name, _namespace_of(spec)), spec)
        self.spec = spec
        self._archive = spec.working_dir if isinstance(spec.working_dir, Archive) else None
        self._request = Part(self.entry.secret(f"{name}-request", {"job.json": to_json(_job_request(spec))}))
        self._code = (
            [Part(self.entry.secret(f"{name}-code", {ARCHIVE_KEY: self._archive.data}))] if self._archive else []
        )
        if isinstance(spec.cluster, ClusterOptions):
            self._on_own_cluster(spec.cluster)
        else:
            self._on_shared_cluster(spec.cluster.cluster if isinstance(spec.cluster, ClusterBlueprint) else None)

    def _on_own_cluster(self, options: ClusterOptions) -> None:
        spec, self.cluster_name = self.spec, self.entry.name
        use = Use(stopped=spec.schedule is not None, queue=spec.queue, agents=["ray_supervisor", "head_keeper"])
        with under("cluster"):
            cluster = Cluster(self, self.cluster_name, options, spec, use)
        refuse(_driver_faults(spec, cluster))
        pods = cluster.workloads()
        paths = [part.path for part in pods]
        settings = {
            "floor": cluster.floor,
            "workloads": paths,
            "starts": {part.path: cluster.floor.get(part.name, 1) for part in pods} if spec.schedule else {},
            "keepOnFailureSeconds": spec.keep_on_failure_seconds,
            "readyTimeoutSeconds": options.ready_timeout_seconds,
        }
        supervisor = self._supervisor(cluster.helpers, settings)
        if spec.keep_on_failure_seconds and not spec.schedule:
            pods.append(self._head_keeper(cluster.helpers, paths[0]))
        access = self._access(cluster.token.secret_name, [rule("pods", "deletecollection"), *scale_rules(paths)])
        lasting = [*cluster.foundation(), cluster.nodes_service(), *cluster.extras(), *access]
        self._assemble(lasting, cluster.agent(), pods, supervisor)

    def _on_shared_cluster(self, known: Cluster | None) -> None:
        name, spec = self.entry.name, self.spec
        self.cluster_name = known.name if known else str(spec.cluster_name)
        pods = Pods(self, f"{name}-run")
        like = known.head.template["spec"] if known else {"containers": [{"image": DEFAULT_IMAGE}]}
        helpers = Helpers(self.entry, pods, spec.helper, self.agent_name, like)
        timeout = (known.spec if known else ClusterOptions()).ready_timeout_seconds
        supervisor = self._supervisor(
            helpers, {"floor": {f"{self.cluster_name}-head": 1}, "readyTimeoutSeconds": timeout}
        )
        token = known.token.secret_name if known else spec.token_secret
        access = self._access(token_secret_name(self.cluster_name) if token is None else token, [])
        agent = Part(self.entry.object("ConfigMap", self.agent_name, data=agent_files("ray_supervisor")))
        self._assemble([*pods.prerequisites(), *access], agent, [], supervisor)

    def _assemble(self, lasting: list[Part], agent: Part, pods: list[Part], supervisor: Part) -> None:
        """A run keeps its request through its retries. A schedule's must follow a rotated secret."""
        files = [agent, *self._code]
        (lasting if self.spec.schedule else files).append(self._request)
        self.assemble(lasting, files, pods, supervisor)

    def _supervisor(self, helpers: Helpers, settings: Mapping[str, Any]) -> Part:
        spec = self.spec
        own = present(
            cluster=self.cluster_name, package=self._archive and self._archive.package, scheduled=spec.schedule
        )
        template = self.supervisor_template(
            helpers,
            "ray_supervisor",
            {**own, **settings},
            secrets=[{"name": part.name} for part in (self._request, *self._code)],
            memory="512Mi",
            extra_labels={labels.CLIENT_OF: self.cluster_name},
        )
        if spec.schedule:
            return self.supervisor_cron_job(template, schedule=spec.schedule, timeZone=spec.time_zone)
        return self.helper_job(self.supervisor_name, template)

    def _head_keeper(self, helpers: Helpers, head: str) -> Part:
        settings = {"record": self.record.name, "head": head, "seconds": self.spec.keep_on_failure_seconds}
        template = helpers.template("head-keeper", settings, module="head_keeper", account=self.supervisor_name)
        return self.helper_job(f"{self.entry.name}-head-keeper", template)

    def _access(self, token_secret: Any, rules: list[Manifest]) -> list[Part]:
        token = [] if token_secret is None else [rule("secrets", "get", names=[token_secret])]
        return self.supervisor_access([*token, *rules], jobs=[] if self.spec.schedule else [self.supervisor_name])


def _namespace_of(spec: RayJobSpec) -> Any:
    if not isinstance(spec.cluster, ClusterBlueprint):
        return spec.namespace
    shared = spec.cluster.entry.namespace
    if isinstance(spec.namespace, str) and isinstance(shared, str) and spec.namespace != shared:
        raise ConfigError.at("namespace", message=f"must be its cluster's, {shared}; remove it")
    return spec.namespace if shared is None else shared


def _driver_faults(spec: RayJobSpec, cluster: Cluster) -> Iterator[Fault]:
    """Ray would leave such a driver pending, with the whole cluster held."""
    offers = [node.flags.resources() for node in (cluster.head, *cluster.workers.values())]
    needs: dict[tuple[str, ...], tuple[str, float | None]] = {
        ("entrypointNumCpus",): ("CPU", spec.entrypoint_num_cpus),
        ("entrypointNumGpus",): ("GPU", spec.entrypoint_num_gpus),
        **{
            ("entrypointResources", name): (name, size)
            for name, size in spec.entrypoint_resources.items()
            if ":" not in name
        },
    }
    for path, (resource, size) in needs.items():
        if (size or 0) > max(offer.get(resource, 0) for offer in offers):
            yield Fault(path, "is more than any node of its cluster offers; lower it, or add such a node")


def _job_request(spec: RayJobSpec) -> Manifest:
    optional = present(
        metadata=spec.metadata,
        entrypoint_num_cpus=spec.entrypoint_num_cpus,
        entrypoint_num_gpus=spec.entrypoint_num_gpus,
        entrypoint_memory=spec.entrypoint_memory and int(amount(str(spec.entrypoint_memory))),
        entrypoint_resources=spec.entrypoint_resources,
    )
    return {"entrypoint": spec.entrypoint, "runtime_env": spec.runtime_env, **optional}

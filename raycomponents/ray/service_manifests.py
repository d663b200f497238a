"""The objects of a service: one generation of its cluster, and the stable names that lead to it.

A generation has the hash of its settings in its names. So an upgrade makes a second one beside the first, and
Pulumi deletes the first only at the end, once the stable Services have moved over.
"""

from dataclasses import replace
from functools import cached_property
from typing import Any

from ..agent import labels
from ..agent.runtime import ARCHIVE_KEY
from ..core import network, workloads
from ..core.errors import under
from ..core.fields import Text
from ..core.helpers import api_access, rule
from ..core.late import digest, then, to_json
from ..core.merge import Manifest
from ..core.parts import NO_WAIT, TAKES_FIELDS_BACK, Blueprint, Entry, Part
from ..core.working_dir import Archive
from .manifests import Cluster, Use
from .service_spec import RayServiceSpec

_HASH_LENGTH = 6
UNKNOWN_GENERATION = "x" * _HASH_LENGTH

_IN_PLACE = {"autoscaling", "networkPolicy", "podMonitor", "readyTimeoutSeconds"}
_IN_PLACE_FOR_ROLES = {"replicas", "minReplicas", "maxReplicas", "idleSeconds", "nodeService"}
_IN_PLACE_FOR_ROLES |= {"serviceType", "serviceAnnotations"}
# Serve reads these only when it starts.
_FIXED_AT_START = ("http_options", "grpc_options", "proxy_location")


def generation_of(spec: RayServiceSpec) -> Text:
    """A hash of all that a running cluster cannot take on."""

    def without(keys: set[str], options: dict[str, Any]) -> dict[str, Any]:
        return {key: value for key, value in options.items() if key not in keys}

    cluster = without(_IN_PLACE, spec.options.chosen())
    cluster["head"] = without(_IN_PLACE_FOR_ROLES, cluster.get("head", {}))
    cluster["workerGroups"] = {
        name: without(_IN_PLACE_FOR_ROLES, group) for name, group in cluster.get("workerGroups", {}).items()
    }
    serve = {key: spec.serve_config[key] for key in _FIXED_AT_START if key in spec.serve_config}
    return then(digest([cluster, serve, spec.pod_security, spec.upgrade]), lambda text: text[:_HASH_LENGTH])


class ServiceBlueprint(Blueprint):
    def __init__(self, name: str, spec: RayServiceSpec, generation: Text) -> None:
        super().__init__(Entry("RayService", name, spec.namespace))
        self.spec, self.generation = spec, generation
        generation = generation if isinstance(generation, str) else UNKNOWN_GENERATION
        # Under one constant name, a new generation replaces the old one instead of joining it.
        stem = f"{name}-{generation if spec.upgrade == 'blueGreen' else 'ray'}"
        with under("cluster"):
            self.cluster = Cluster(self, stem, spec.options, spec, Use(serve_ports=spec.ports, agents=["serve"]))
        self._account = f"{stem}-serve"
        # It exists from the start, so that the first generation serves the moment that it can. `switch` moves it later.
        self.serve_service = Part(self._serve_service(), ignore=["spec.selector"])
        self._add_generation(generation)
        self._add_stable_names()
        self._add_keeper()

    def _add_generation(self, generation: str) -> None:
        cluster = self.cluster
        deploy = self._deploy_job(generation)
        self._keeper_template = self._helper("keeper", {}, self._release["release.json"], ["kept"], "Always")
        foundation = [
            self.serve_service,
            *cluster.foundation(),
            cluster.agent(),
            cluster.nodes_service(),
            *self._access(),
        ]
        # Nothing waits for the pods themselves, so deleting this is what waits for them to go, all at once.
        anchor = self.entry.object("ConfigMap", cluster.name, data={"generation": generation})
        self._anchor = Part(anchor, after=foundation, replace_on=["data"])
        pods = [_owned_by(self._anchor, part) for part in cluster.workloads()]
        upcoming = Part(self.entry.secret(f"{cluster.name}-next", self._release))
        self.deploy = replace(deploy, after=[*pods, upcoming], owner=self._anchor)
        self.parts += [*foundation, self._anchor, *pods, upcoming, self.deploy]

    def _add_stable_names(self) -> None:
        name, spec = self.entry.name, self.spec
        self.head_service = Part(self.cluster.head_service(f"{name}-head-svc", public=True), after=[self.deploy])
        switch = {**self.serve_service.manifest, "kind": "ServicePatch"}
        self.switch = Part(switch, after=[self.deploy])
        self.parts += [self.head_service, self.switch, *self.cluster.extras()]
        if spec.ingress:
            manifest = network.ingress(
                self.entry, f"{name}-serve", spec.ingress, self.serve_service.name, spec.ports["serve"]
            )
            self.parts.append(Part(manifest, after=[self.serve_service]))

    def _add_keeper(self) -> None:
        """It gets a config only once that has worked. Waiting for it also gives the Service time to take effect."""
        stem = self.cluster.name
        kept = Part(self.entry.secret(f"{stem}-kept", self._release), after=[self.deploy], owner=self._anchor)
        keeper = workloads.deployment(self.entry, f"{stem}-keeper", self._keeper_template)
        self.parts += [kept, Part(keeper, after=[kept, self.switch], owner=self._anchor)]

    @cached_property
    def _release(self) -> dict[str, Any]:
        """The Serve config and the code, as a Secret's values."""
        config, archive = self.spec.serve_config, self.spec.working_dir
        if not isinstance(archive, Archive):
            return {"release.json": to_json({"config": config})}
        applications = [
            {**each, "runtime_env": {"working_dir": f"gcs://{archive.package}", **(each.get("runtime_env") or {})}}
            for each in config["applications"]
        ]
        saved = {"config": {**config, "applications": applications}, "package": archive.package}
        return {"release.json": to_json(saved), ARCHIVE_KEY: archive.data}

    def _helper(
        self, role: str, settings: Manifest, revision: Any, mounted: list[str], restart_policy: str
    ) -> Manifest:
        stem = self.cluster.name
        # `kept` is missing until a config has worked, and the archive if there is no workingDir.
        secrets = [
            {
                "name": f"{stem}-{which}",
                "optional": True,
                "items": [{"key": key, "path": f"{which}/{key}"} for key in ("release.json", ARCHIVE_KEY)],
            }
            for which in mounted
        ]
        template = self.cluster.helpers.template(
            role,
            {"cluster": stem, **settings},
            module="serve",
            account=self._account,
            secrets=secrets,
            restart_policy=restart_policy,
            extra_labels={labels.HELPS: stem},
        )
        return workloads.annotated(template, {labels.REVISION: digest(revision)})

    def _deploy_job(self, generation: str) -> Part:
        """A Job, since only its failure ends Pulumi's wait at once and with a message."""
        timeout = self.spec.options.ready_timeout_seconds
        settings = {"floor": self.cluster.floor, "readyTimeoutSeconds": timeout}
        template = self._helper(
            "deploy", settings, [self._release["release.json"], generation], ["next", "kept"], "Never"
        )
        # The Job's own deadline is for a pod that never starts.
        job = workloads.job(
            self.entry, f"{self.cluster.name}-deploy", template, backoffLimit=0, activeDeadlineSeconds=timeout + 15
        )
        return Part(job, replace_on=["spec"], timeout_seconds=timeout + 60).annotated(
            {"pulumi.com/replaceUnready": "true"}
        )

    def _access(self) -> list[Part]:
        token = self.cluster.token.secret_name
        rules = [rule("pods", "list", "watch"), *([] if token is None else [rule("secrets", "get", names=[token])])]
        return api_access(self.entry, self._account, rules)

    def _serve_service(self) -> Manifest:
        """Selects every node. A node is ready only while its proxy is healthy."""
        spec, selector = self.spec, {labels.RAY_CLUSTER: self.cluster.name}
        name = f"{self.entry.name}-serve-svc"
        annotations = {**spec.service_annotations, **TAKES_FIELDS_BACK}
        service = network.service(self.entry, name, selector, spec.ports, annotations, type=spec.service_type)
        # By name, so that the old generation is still reached while a new one comes up on another port.
        ports = [{**port, "targetPort": port["name"]} for port in service["spec"]["ports"]]
        return {**service, "spec": {**service["spec"], "ports": ports}}


def _owned_by(anchor: Part, part: Part) -> Part:
    """A node's template is frozen, since a later version of ours must not restart a cluster that is serving."""
    frozen = ["spec.template"] if part.kind == "StatefulSet" else []
    return replace(part.annotated(NO_WAIT), owner=anchor, replace_on=(), ignore=frozen)

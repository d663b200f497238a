"""Hands a blueprint's parts to Pulumi."""

import base64
from abc import abstractmethod
from collections.abc import Mapping
from typing import Any, Generic, TypeVar, cast
from weakref import WeakKeyDictionary

import pulumi
from pulumi import CustomResource, CustomTimeouts, Output, ResourceOptions
from pydantic.alias_generators import to_camel, to_snake

from . import names
from .errors import Fault, gathering, refuse, under
from .loading import load
from .merge import Manifest
from .parts import Blueprint, Claims, Part
from .pod_options import EntrySpec
from .progress import explain_waits

SpecT = TypeVar("SpecT", bound=EntrySpec)
BlueprintT = TypeVar("BlueprintT", bound=Blueprint)

_claims_by_program: WeakKeyDictionary[pulumi.Resource, Claims] = WeakKeyDictionary()


class Component(pulumi.ComponentResource, Generic[SpecT, BlueprintT]):
    """A cluster, job or service."""

    spec_type: type[SpecT]

    children: dict[str, CustomResource]
    """The Kubernetes resources, by kind and name, as in `Service/train-head-svc`."""
    outputs: dict[str, Any]
    """What `from_config` exports for this entry."""

    def __init__(
        self, name: str, args: SpecT | Mapping[str, Any] | BlueprintT, opts: ResourceOptions | None = None
    ) -> None:
        blueprint = self.planned(name, args)
        with under(name):
            refuse(_program_claims().add(blueprint, name, scope=_provider_in(opts)))
        super().__init__(f"raycomponents:index:{blueprint.entry.kind}", name, None, opts)
        self.blueprint: BlueprintT = blueprint
        blueprint.component = self
        self.children = {}
        self._logical_name = name
        for warning in dict.fromkeys(blueprint.warnings):
            pulumi.log.warn(str(warning), self)
        outputs = self.build()
        vars(self).update(outputs)
        self.outputs = {to_camel(key): value for key, value in outputs.items()}
        self.register_outputs(self.outputs)

    @classmethod
    def planned(cls, name: str, args: Any) -> BlueprintT:
        with under(name):
            return cast(BlueprintT, args) if isinstance(args, Blueprint) else cls.plan(name, args)

    @classmethod
    def plan(cls, name: str, args: SpecT | Mapping[str, Any]) -> BlueprintT:
        """Checks `args` and works out the objects, without registering any."""
        faults: list[Fault] = []
        if not (args.name if isinstance(args, EntrySpec) else isinstance(args, Mapping) and args.get("name")):
            try:
                names.entry_name(name)
            except ValueError as error:
                faults.append(Fault((), f"the name {error}"))
        with gathering(faults):
            spec = cls.spec_type.parse(args)
            blueprint = cls.draw(spec.name or name, spec)
        refuse(faults)
        return blueprint

    @classmethod
    @abstractmethod
    def draw(cls, name: str, spec: SpecT) -> BlueprintT: ...

    @abstractmethod
    def build(self) -> dict[str, Output[Any]]:
        """Registers the parts, and returns the outputs by attribute name."""

    def deploy(self, blueprint: Blueprint) -> None:
        for part in blueprint.parts:
            self.register(self.adapted(part))
        explain_waits(self, blueprint.entry, self._namespace_of(blueprint.parts[0]), list(self.children.values()))

    def adapted(self, part: Part) -> Part:
        """For a part that needs something of the ones registered before it."""
        return part

    def register(self, part: Part) -> None:
        manifest = part.manifest
        if part.owner:
            owners = [self._reference_to(part.owner)]
            manifest = {**manifest, "metadata": {**manifest["metadata"], "ownerReferences": owners}}
        timeout = f"{part.timeout_seconds}s"
        options = ResourceOptions(
            parent=self,
            depends_on=[self.child(earlier) for earlier in part.after] or None,
            replace_on_changes=[*part.replace_on, *(["metadata.ownerReferences"] if part.owner else [])] or None,
            delete_before_replace=bool(part.replace_on or part.owner) or None,
            ignore_changes=list(part.ignore) or None,
            custom_timeouts=CustomTimeouts(create=timeout, update=timeout) if part.timeout_seconds else None,
        )
        self.children[f"{part.kind}/{part.name}"] = resource_from(
            self.blueprint.logical_name(part, self._logical_name), manifest, options
        )

    def child(self, part: Part) -> Any:
        return self.children[f"{part.kind}/{part.name}"]

    def host_of(self, service: Part) -> Output[str]:
        """The Service's DNS name."""
        return Output.concat(service.name, ".", self._namespace_of(service), ".svc")

    def read_back(self, secret: Part, key: str) -> Output[str]:
        """A generated value as the cluster holds it, which is not the one that this run drew."""
        return Output.secret(self.child(secret).data.apply(lambda data: base64.b64decode(data[key]).decode()))

    def _namespace_of(self, part: Part) -> Output[str]:
        """It may be the provider's, which only the object knows."""
        metadata: Output[Any] = self.child(part).metadata
        return metadata.apply(lambda known: known.get("namespace") or "default")

    def _reference_to(self, owner: Part) -> Manifest:
        uid = self.child(owner).metadata.apply(lambda metadata: metadata.get("uid"))
        return {"apiVersion": "v1", "kind": owner.kind, "name": owner.name, "uid": uid, "blockOwnerDeletion": True}


def resource_from(name: str, manifest: Manifest, opts: ResourceOptions) -> CustomResource:
    """Imports only the API group that it needs, since each costs tens of milliseconds."""
    body = {to_snake(key): value for key, value in manifest.items() if key not in ("apiVersion", "kind")}
    group, _, version = manifest["apiVersion"].rpartition("/")
    if group == "monitoring.coreos.com":
        factory = load("pulumi_kubernetes.apiextensions").CustomResource
        body |= {"api_version": manifest["apiVersion"], "kind": manifest["kind"]}
    else:
        factory = getattr(load(f"pulumi_kubernetes.{group.split('.')[0] or 'core'}.{version}"), manifest["kind"])
    resource: CustomResource = factory(name, opts=opts, **body)
    return resource


def _program_claims() -> Claims:
    root = pulumi.runtime.get_root_resource()
    return Claims() if root is None else _claims_by_program.setdefault(root, Claims())


def _provider_in(opts: ResourceOptions | None) -> object:
    """Two providers may be two Kubernetes clusters, where equal names do not clash."""
    if opts is None:
        return None
    providers = opts.providers.values() if isinstance(opts.providers, Mapping) else opts.providers or ()
    inherited = opts.parent.get_provider("kubernetes:core/v1:Service") if opts.parent else None
    return next((p for p in (opts.provider, *providers) if p and p.package == "kubernetes"), inherited)

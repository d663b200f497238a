"""Builds all that a stack's config holds."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import pulumi
from pulumi import ResourceOptions

from ..core.component import Component
from ..core.errors import ConfigError, Fault, gathering, refuse, suggestion
from ..core.merge import Manifest, merge_maps
from ..core.parts import Blueprint, Claims, Entry, Part
from . import objects
from .config import StackConfig
from .manifests import ManifestFile, from_file
from .spec import SECTIONS, StackSpec

Components = dict[str, dict[str, Component[Any, Any]]]


@dataclass
class Plan:
    blueprints: dict[str, dict[str, Blueprint]] = field(default_factory=lambda: {section: {} for section in SECTIONS})
    namespaces: dict[str, Manifest] = field(default_factory=dict)
    """The metadata of those to create, by name."""
    others: dict[str, list[Manifest]] = field(default_factory=dict)
    """The other documents of each manifest file."""
    warnings: list[Fault] = field(default_factory=list)


def from_config(opts: ResourceOptions | None = None) -> Components:
    """Returns the components by section and name, as in `["rayClusters"]["train"]`, and exports their outputs.

    Any fault stops the run before anything is registered: skipping the entry would delete it.
    """
    config = StackConfig()
    plan = plan_stack(config)
    for warning in plan.warnings:
        pulumi.log.warn(str(warning))
    namespaces = {name: objects.namespace_from(metadata, opts) for name, metadata in sorted(plan.namespaces.items())}

    def after(namespace: object, *earlier: pulumi.Resource) -> ResourceOptions:
        created = [resource for name, resource in namespaces.items() if name == namespace]
        return ResourceOptions.merge(opts, ResourceOptions(depends_on=[*created, *earlier]))

    others = {
        file: [objects.applied(document, after(document["metadata"].get("namespace"))) for document in documents]
        for file, documents in plan.others.items()
    }
    components: Components = {section: {} for section in SECTIONS}
    for section, blueprints in plan.blueprints.items():
        for name, blueprint in blueprints.items():
            earlier = [each for file in config.manifests if file.precedes(section, name) for each in others[file.name]]
            components[section][name] = SECTIONS[section](name, blueprint, after(blueprint.entry.namespace, *earlier))
        if blueprints:
            pulumi.export(section, {name: component.outputs for name, component in components[section].items()})
    return components


def plan_stack(config: StackConfig) -> Plan:
    values, faults = config.values, list(config.faults)
    plan, claims = Plan(warnings=list(config.warnings)), Claims()
    stack = StackSpec()
    with gathering(faults):
        stack = StackSpec.parse({key: value for key, value in values.items() if not _is_section(key, value)})
    for section, kind in SECTIONS.items():
        for name, entry in values[section].items() if _is_section(section, values.get(section)) else ():
            with gathering(faults, section, name):
                if (args := _with_defaults(section, name, entry, stack, values, plan)) is not None:
                    blueprint = kind.plan(name, args)
                    refuse(claims.add(blueprint, name))
                    plan.blueprints[section][name] = blueprint
    for file in config.manifests:
        faults += _plan_others(file, stack, plan, claims)
    refuse(map(config.with_origin, faults))
    if stack.create_namespace:
        plan.namespaces = {name: {"name": name} for name in _namespaces_in_use(stack, plan)} | plan.namespaces
    return plan


def _plan_others(file: ManifestFile, stack: StackSpec, plan: Plan, claims: Claims) -> Iterator[Fault]:
    plan.others[file.name] = []
    for given in file.converted.others:
        document = objects.placed(given, stack.namespace)
        kind, metadata = document["kind"], document["metadata"]
        if kind == "Namespace":
            plan.namespaces[metadata["name"]] = merge_maps(plan.namespaces.get(metadata["name"], {}), metadata)
            continue
        plan.others[file.name].append(document)
        claim = Blueprint(Entry("the file", file.name, metadata.get("namespace")), [Part(document)])
        faults = claims.add(claim, component=f"{metadata.get('namespace')}/")
        yield from (from_file(fault.under(f"{kind}/{metadata['name']}"), file.name) for fault in faults)


def _namespaces_in_use(stack: StackSpec, plan: Plan) -> set[str]:
    of_entries = (blueprint.entry.namespace for each in plan.blueprints.values() for blueprint in each.values())
    of_others = (document["metadata"].get("namespace") for each in plan.others.values() for document in each)
    return {namespace for namespace in (stack.namespace, *of_entries, *of_others) if isinstance(namespace, str)}


def _is_section(key: str, value: object) -> bool:
    """A section's entries are parsed one by one, each with the stack's defaults."""
    return key in SECTIONS and isinstance(value, Mapping)


def _with_defaults(section: str, name: str, entry: Any, stack: StackSpec, values: Mapping[str, Any], plan: Plan) -> Any:
    """None for a job whose cluster is faulty, which has been reported already."""
    if entry is None:
        raise ValueError("is empty, and no included file has an entry of this name to delete; fill it in or remove it")
    if not isinstance(entry, Mapping):
        return entry
    defaults = {"namespace": stack.namespace, "podSecurity": stack.pod_security}
    helper = dict(values["helper"]) if stack.helper else {}
    shared = entry.get("clusterName") if section == "rayJobs" and entry.get("cluster") is None else None
    clusters = values["rayClusters"] if _is_section("rayClusters", values.get("rayClusters")) else {}
    if isinstance(shared, str) and shared in clusters:
        # Refused, not read as unset: that would change the identity of a deployed job, and run it again unasked.
        if "cluster" in entry:
            raise ConfigError.at("cluster", message="is empty, and clusterName names the cluster; remove this line")
        if shared not in plan.blueprints["rayClusters"]:
            return None
        entry = {**entry, "clusterName": None, "cluster": plan.blueprints["rayClusters"][shared]}
        del defaults["namespace"]
    elif shared is not None:
        hint = suggestion(shared, clusters)
        note = f"is not in this stack, so it must come from another{f'; {hint}' if hint.endswith('?') else ''}"
        plan.warnings.append(Fault((section, name, "clusterName"), f"{shared} {note}"))
    if section != "mpiJobs" and "clusterName" not in {key for key, value in entry.items() if value is not None}:
        helper.pop("image", None)
    return merge_maps({**defaults, "helper": helper}, {key: value for key, value in entry.items() if value is not None})

"""Builds all that a stack's config holds."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any

import pulumi
from pulumi import ResourceOptions

from ..core.component import Component
from ..core.errors import Fault, gathering, refuse, suggestion
from ..core.merge import merge_maps
from ..core.parts import Blueprint, Claims
from .config import StackConfig
from .spec import SECTIONS, StackSpec

Components = dict[str, dict[str, Component[Any, Any]]]


@dataclass
class Plan:
    blueprints: dict[str, dict[str, Blueprint]] = field(default_factory=lambda: {section: {} for section in SECTIONS})
    namespaces: set[str] = field(default_factory=set)
    """Those to create."""


def from_config(opts: ResourceOptions | None = None) -> Components:
    """Returns the components by section and name, as in `["rayClusters"]["train"]`, and exports their outputs.

    Any fault stops the run before anything is registered: skipping the entry would delete it.
    """
    plan = plan_stack(StackConfig())
    namespaces = {name: _namespace(name, opts) for name in sorted(plan.namespaces)}
    components: Components = {section: {} for section in SECTIONS}
    for section, blueprints in plan.blueprints.items():
        for name, blueprint in blueprints.items():
            needs = [resource for namespace, resource in namespaces.items() if namespace == blueprint.entry.namespace]
            options = ResourceOptions.merge(opts, ResourceOptions(depends_on=needs))
            components[section][name] = SECTIONS[section](name, blueprint, options)
        if blueprints:
            pulumi.export(section, {name: component.outputs for name, component in components[section].items()})
    return components


def plan_stack(config: StackConfig) -> Plan:
    values, faults = config.values, list(config.faults)
    plan, claims = Plan(), Claims()
    stack = StackSpec()
    with gathering(faults):
        stack = StackSpec.parse({key: value for key, value in values.items() if not _is_section(key, value)})
    for section, kind in SECTIONS.items():
        for name, entry in values[section].items() if _is_section(section, values.get(section)) else ():
            with gathering(faults, section, name):
                if (args := _with_defaults(section, entry, stack, values, plan)) is not None:
                    blueprint = kind.plan(name, args)
                    refuse(claims.add(blueprint))
                    plan.blueprints[section][name] = blueprint
    refuse(map(config.with_origin, faults))
    if stack.create_namespace:
        used = (blueprint.entry.namespace for each in plan.blueprints.values() for blueprint in each.values())
        plan.namespaces = {namespace for namespace in (stack.namespace, *used) if isinstance(namespace, str)}
    return plan


def _is_section(key: str, value: object) -> bool:
    """A section's entries are parsed one by one, each with the stack's defaults."""
    return key in SECTIONS and isinstance(value, Mapping)


def _with_defaults(section: str, entry: Any, stack: StackSpec, values: Mapping[str, Any], plan: Plan) -> Any:
    """None for a job whose cluster is faulty, which has been reported already."""
    if not isinstance(entry, Mapping):
        return entry
    defaults = {"namespace": stack.namespace, "podSecurity": stack.pod_security}
    helper = dict(values["helper"]) if stack.helper else {}
    shared = entry.get("clusterName") if section == "rayJobs" and "cluster" not in entry else None
    clusters = values["rayClusters"] if _is_section("rayClusters", values.get("rayClusters")) else {}
    if isinstance(shared, str) and shared in clusters:
        if shared not in plan.blueprints["rayClusters"]:
            return None
        entry = {**entry, "clusterName": None, "cluster": plan.blueprints["rayClusters"][shared]}
        del defaults["namespace"]
    elif shared is not None:
        hint = suggestion(shared, clusters)
        note = f"is not in this stack, so it must come from another{f'; {hint}' if hint.endswith('?') else ''}"
        pulumi.log.warn(str(Fault((section, "clusterName"), f"{shared} {note}")))
    if section != "mpiJobs" and "clusterName" not in {key for key, value in entry.items() if value is not None}:
        helper.pop("image", None)
    return merge_maps({**defaults, "helper": helper}, {key: value for key, value in entry.items() if value is not None})


def _namespace(name: str, opts: ResourceOptions | None) -> pulumi.Resource:
    """A patch creates what is missing. A plain Namespace would fail on the one that the last `destroy` kept."""
    options = ResourceOptions.merge(opts, ResourceOptions(retain_on_delete=True))
    patch = import_module("pulumi_kubernetes.core.v1").NamespacePatch
    resource: pulumi.Resource = patch(name, metadata={"name": name}, opts=options)
    return resource

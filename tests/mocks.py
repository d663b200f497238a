"""Short ways to run one component under mocks."""

import pytest

from raycomponents import ConfigError, from_config
from raycomponents.testing import Secret, run

IMAGE = "example.com/ray:1"


def deploy(**config):
    return run(from_config, config)


def cluster(**spec):
    return deploy(rayClusters={"c": {"image": IMAGE, **spec}})


def faults(**config):
    with pytest.raises(ConfigError) as error:
        deploy(**config)
    return [str(fault) for fault in error.value.faults]


def pod(result, name, kind="StatefulSet"):
    return result.find(kind, name).manifest["spec"]["template"]


def main(result, name, kind="StatefulSet"):
    return pod(result, name, kind)["spec"]["containers"][0]


def env(container):
    return {each["name"]: each.get("value", each.get("valueFrom")) for each in container["env"]}


def templates(result):
    """Every pod template, by its workload's name."""
    found = {}
    for each in result.objects():
        spec = each.manifest.get("spec", {})
        if template := spec.get("jobTemplate", {}).get("spec", spec).get("template"):
            found[each.manifest["metadata"]["name"]] = template
    return found


def restarted(before, after):
    old, new = templates(before), templates(after)
    return sorted(name for name in {*old, *new} if old.get(name) != new.get(name))


def dependencies(result, resource):
    """Kind/name of all that must exist first."""
    by_urn = {each.urn: each for each in result.objects()}
    direct = [by_urn[urn] for urn in resource.request.dependencies if urn in by_urn]
    names = {f"{each.manifest['kind']}/{each.manifest['metadata']['name']}" for each in direct}
    return names.union(*(dependencies(result, each) for each in direct))


def revealed(value):
    return value.value if isinstance(value, Secret) else value

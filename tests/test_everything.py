"""What must hold for every kind at once."""

import base64
import hashlib
import json
import subprocess
import sys
from pathlib import Path

import pulumi
import pulumi_kubernetes
import pytest
import yaml

import raycomponents
from raycomponents import from_config
from raycomponents.testing import Secret, run
from tests.mocks import IMAGE, deploy, faults, templates

HERE = Path(__file__).parent
CONFIG = yaml.safe_load((HERE / "everything.yaml").read_text())
HELPERS = {"autoscaler", "gateway", "endpoints", "supervisor", "head-keeper", "deploy", "keeper"}


@pytest.fixture(scope="module", autouse=True)
def in_the_project():
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(HERE.parent)
        yield


@pytest.fixture(scope="module")
def result():
    return deploy(**CONFIG)


def is_helper(template):
    return template["metadata"]["labels"]["raycomponents/role"] in HELPERS


def pinned(result):
    """What a deployed stack cannot see changed without losing objects, running jobs again or restarting nodes."""
    pins = {}
    for each in sorted((each for each in result.resources if each.manifest), key=lambda each: each.urn):
        manifest, spec = each.manifest, each.manifest.get("spec", {})
        pin = {"name": manifest["metadata"]["name"], "selector": spec.get("selector")}
        if manifest["kind"] == "ConfigMap" and not pin["name"].endswith("agent"):
            pin["identity"] = manifest["data"]
        if "spec.template" in each.request.replaceOnChanges:
            pin["template"] = hashlib.sha256(json.dumps(spec["template"], sort_keys=True).encode()).hexdigest()[:12]
        if manifest["kind"] == "Secret":
            pin["keys"] = sorted(manifest["data"].value)
        pins[each.urn.split("::", 2)[2]] = {key: value for key, value in pin.items() if value}
    return pins


def test_urns_names_selectors_and_identities_are_pinned(result):
    """docs/contributing.md says when and how to change tests/golden.json."""
    assert pinned(result) == json.loads((HERE / "golden.json").read_text())


def test_every_object_is_the_child_of_its_component(result):
    components = {each.urn: each for each in result.resources if each.type.startswith("raycomponents:index:")}
    assert {each.type.split(":")[2] for each in components.values()} == {"RayCluster", "RayJob", "RayService", "MPIJob"}
    for each in result.objects():
        assert each.name.startswith(components[each.request.parent].name)
        assert each.manifest["metadata"]["namespace"] == "ml"


def test_a_secret_is_only_ever_in_a_secret(result):
    secret = CONFIG["secrets"]["hf"]
    plain = repr([each.manifest for each in result.resources]) + repr(result.outputs)
    for form in (secret, base64.b64encode(secret.encode()).decode(), hashlib.sha256(secret.encode()).hexdigest()[:8]):
        assert form not in plain
    assert all(isinstance(each.manifest["data"], Secret) for each in result.objects("Secret"))
    assert "Secret()" not in repr([each.manifest for each in result.objects() if each.manifest["kind"] != "Secret"])
    assert isinstance(result.outputs["rayClusters"]["train"]["authToken"], Secret)


def test_only_helpers_hold_an_api_token(result):
    for name, template in templates(result).items():
        assert not template["spec"]["automountServiceAccountToken"] or is_helper(template), name


def test_no_spec_depends_on_an_object_that_an_edit_replaces(result):
    """Pulumi would delete the workload along with it."""
    for each in result.objects():
        assert not each.request.propertyDependencies["spec"].urns, each.name


def test_no_service_or_ingress_holds_up(result):
    for each in (*result.objects("Service"), *result.objects("Ingress")):
        assert each.manifest["metadata"]["annotations"]["pulumi.com/skipAwait"] == "true"


def assert_restricted(name, spec):
    assert spec["securityContext"]["runAsNonRoot"], name
    assert spec["securityContext"]["seccompProfile"] == {"type": "RuntimeDefault"}
    for container in (*spec["containers"], *spec.get("initContainers", [])):
        assert container["securityContext"]["capabilities"] == {"drop": ["ALL"]}, name
        assert container["securityContext"]["allowPrivilegeEscalation"] is False


def test_helpers_are_always_restricted_and_sized(result):
    helpers = {name: each["spec"] for name, each in templates(result).items() if is_helper(each)}
    assert len(helpers) == 10
    for name, spec in helpers.items():
        assert_restricted(name, spec)
        resources = spec["containers"][0]["resources"]
        assert resources["requests"].keys() == resources["limits"].keys() == {"cpu", "memory"}
    assert helpers["train-autoscaler"]["imagePullSecrets"] == helpers["etl-supervisor"]["imagePullSecrets"]


def test_pod_security_and_helper_options_reach_every_kind():
    helper = {"image": "example.com/python:3", "nodeSelector": {"pool": "system"}}
    found = templates(deploy(**CONFIG, podSecurity="restricted", helper=helper))
    for name, template in found.items():
        assert_restricted(name, template["spec"])
        assert ("nodeSelector" in template["spec"]) == is_helper(template), name
    assert [name for name, each in found.items() if each["spec"]["containers"][0]["image"] == helper["image"]] == [
        "pi-supervisor"
    ]


def test_options_reach_the_children():
    def program():
        provider = pulumi_kubernetes.Provider("mine")
        from_config(pulumi.ResourceOptions(provider=provider, protect=True))

    for each in run(program, CONFIG).objects():
        assert "pulumi:providers:kubernetes::mine::" in each.request.provider
        assert each.request.protect


def test_names_may_not_collide_even_across_kinds():
    found = faults(
        rayClusters={
            "a": {"image": IMAGE, "workerGroups": {"b-c": {}, "worker": {}}},
            "a-b": {"image": IMAGE, "workerGroups": {"c": {}}},
            "elsewhere": {"image": IMAGE, "name": "a", "namespace": "other"},
        },
        rayServices={"a": {"cluster": {"image": IMAGE}, "serveConfig": {"applications": [{"import_path": "a:b"}]}}},
        mpiJobs={"a": {"image": IMAGE, "command": ["mpirun"]}},
    )
    assert [fault.split(":")[0] for fault in found] == ["rayClusters.a-b.workerGroups.c", "rayServices.a", "mpiJobs.a"]
    assert "which RayCluster a already has" in found[0]


def test_pulumis_names_may_not_collide_across_namespaces():
    clusters = {"a": {"workerGroups": {"b-c": {}}}, "a-b": {"namespace": "other", "workerGroups": {"c": {}}}}
    [fault] = faults(rayClusters={name: {"image": IMAGE, **spec} for name, spec in clusters.items()})
    assert fault.startswith("rayClusters.a-b.workerGroups.c: needs the StatefulSet a-b-c")


def test_the_public_names_exist():
    assert all(getattr(raycomponents, name) for name in raycomponents.__all__)


def test_the_components_do_not_import_the_command_lines_libraries():
    code = "import sys; from raycomponents import *; print({'kr8s', 'click', 'rich'} & sys.modules.keys())"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"


if __name__ == "__main__":
    pins = [f" {json.dumps(urn)}: {json.dumps(pin)}" for urn, pin in pinned(deploy(**CONFIG)).items()]
    (HERE / "golden.json").write_text("{\n" + ",\n".join(pins) + "\n}\n")

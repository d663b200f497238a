from pathlib import Path

import pytest

from raycomponents import ConfigError, from_config
from raycomponents.core.yaml_files import read_documents
from raycomponents.importers import convert
from raycomponents.testing import Secret, run

MANIFESTS = Path(__file__).parents[1] / "importers/manifests"
KUBERAY = str(MANIFESTS / "kuberay.yaml")


def other(kind, name, api_version="v1", **body):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, **body}


def faults(**config):
    with pytest.raises(ConfigError) as error:
        run(from_config, config)
    return [str(fault) for fault in error.value.faults]


def needs(result, component):
    [found] = [each for each in result.resources if each.type.startswith("raycomponents:") and each.name == component]
    return set(found.request.dependencies)


@pytest.mark.parametrize("path", sorted(MANIFESTS.glob("*.yaml")), ids=lambda path: path.name)
def test_converted_config_makes_the_same_resources(write, path):
    def resources(**config):
        result = run(from_config, {"namespace": "ml", "podSecurity": "restricted", **config})
        drawn_anew = [
            each for each in result.resources if "data" in each.request.ignoreChanges and "Secret" in each.type
        ]
        return {each.urn: None if each in drawn_anew else each.manifest for each in result.resources}

    converted = convert(read_documents(path))
    kept = [write("others.yaml", *converted.others)] if converted.others else []
    assert resources(**converted.config, manifests=kept) == resources(manifests=[str(path)])


def test_notes_become_warnings_that_name_the_file():
    warnings = run(from_config, {"manifests": [KUBERAY]}).warnings
    assert any("gets token authentication" in warning for warning in warnings)
    assert all(warning.endswith(f"(from {KUBERAY})") for warning in warnings)


def test_a_files_entries_come_after_its_other_documents_and_after_files_of_others_alone(write):
    shared = write("shared.yaml", other("ConfigMap", "for-all"))
    result = run(from_config, {"manifests": [KUBERAY, str(MANIFESTS / "mpi.yaml"), shared]})
    scripts, for_all = (result.find("ConfigMap", name).urn for name in ("scripts", "for-all"))
    assert needs(result, "count") == {scripts, for_all}
    assert needs(result, "bdap") == {for_all}


def test_other_documents_keep_their_fields_and_get_the_stacks_namespace(write):
    file = write(
        "others.yaml",
        other("Widget", "custom", "example.com/v1", snake_case={"some_key": 1}),
        other("Secret", "login", stringData={"password": "hunter2"}),
        other("PriorityClass", "high", "scheduling.k8s.io/v1", value=1),
        other("Namespace", "ml"),
    )
    result = run(from_config, {"namespace": "ml", "createNamespace": True, "manifests": [file]})
    widget, [namespace] = result.find("Widget", "custom"), result.objects("Namespace")
    assert (widget.type, widget.name) == ("kubernetes:example.com/v1:Widget", "ml/custom")
    assert widget.manifest["snake_case"] == {"some_key": 1}
    assert list(widget.request.dependencies) == [namespace.urn]
    assert isinstance(result.find("Secret", "login").manifest["stringData"], Secret)
    assert "namespace" not in result.find("PriorityClass", "high").manifest["metadata"]


def test_a_name_that_is_given_twice_is_a_fault(write):
    again = write("again.yaml", other("ConfigMap", "scripts"))
    assert faults(manifests=[KUBERAY, again], rayJobs={"count": {"entrypoint": "true", "clusterName": "solo"}}) == [
        f"rayJobs.count is in both {KUBERAY} and the stack's config; rename or remove one",
        f"ConfigMap/scripts: needs the ConfigMap scripts, which the file {KUBERAY} already has; rename one of them"
        " (from again.yaml)",
    ]


def test_the_faults_of_all_files_and_of_the_config_come_together(write):
    old = write("old.yaml", other("MPIJob", "pi", "kubeflow.org/v1"))
    found = faults(manifests=["missing.yaml", write("empty.yaml"), old, old], namespace="M L")
    assert [fault.split(";")[0] for fault in found[:4]] == [
        "manifests[0]: missing.yaml cannot be read: No such file or directory",
        "the file holds no Kubernetes object (from empty.yaml)",
        "MPIJob/pi.apiVersion: kubeflow.org/v1 is not supported",
        "manifests[3]: old.yaml is listed twice",
    ]
    assert found[2].endswith("(from old.yaml)")
    assert found[4].startswith("namespace: ")

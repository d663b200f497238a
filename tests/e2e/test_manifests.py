"""Existing manifests on the real cluster."""

import re

import pytest
import yaml

from raycomponents.core.yaml_files import read_documents
from raycomponents.importers import convert
from tests.e2e.harness import ROOT, eventually, ray_cluster

MANIFESTS = sorted((ROOT / "tests/importers/manifests").glob("*.yaml"))


def log_of_finished(namespace, job):
    eventually(lambda: namespace.get("job", job)["status"].get("succeeded"), what=f"{job} succeeds")
    return namespace.logs(f"job-name={job}")


def test_each_format_runs_and_its_converted_config_changes_nothing(stack, namespace):
    stack.configure(manifests=[str(path) for path in MANIFESTS], helper={"image": "sandbox.local/ray:1"})
    assert "gets token authentication" in stack.up()

    assert "counted hello small worker" in log_of_finished(namespace, "count-supervisor")
    assert log_of_finished(namespace, "kubeflow-launcher").count("rank on kubeflow-worker-0 with data") == 2
    assert {"bdap-worker-0", "bdap-worker-1"} <= set(log_of_finished(namespace, "bdap-launcher").splitlines())
    assert namespace.is_ready("solo-head-0")
    assert namespace.is_ready("first-cpu-0")
    request = (
        "import json, urllib.request as r; print(json.dumps(r.urlopen('http://api-serve-svc:8000').read().decode()))"
    )
    assert namespace.python("first-head-0", request) == "hello"
    assert namespace.get("cronjob", "yearly")["spec"]["schedule"] == "0 3 29 2 *"

    converted = convert([document for path in MANIFESTS for document in read_documents(path)])
    stack.write({"others.yaml": yaml.safe_dump_all(converted.others)})
    stack.configure(**converted.config, manifests=["others.yaml"], helper={"image": "sandbox.local/ray:1"})
    stack.pulumi("preview", "--expect-no-changes")


@pytest.mark.parametrize(
    ("service", "config"),
    [
        ("live-head-svc", {"rayClusters": {"live": ray_cluster()}}),
        ("live", {"mpiJobs": {"live": {"image": "sandbox.local/mpi:openmpi4", "command": ["mpirun", "true"]}}}),
    ],
    ids=["KubeRay", "mpi-operator"],
)
def test_an_operators_object_of_the_same_name_stops_up_before_any_pod(stack, namespace, service, config):
    spec = {"clusterIP": "None", "selector": {"owner": "operator"}, "ports": [{"name": "gcs-server", "port": 6379}]}
    manifest = {"apiVersion": "v1", "kind": "Service", "metadata": {"name": service}, "spec": spec}
    namespace.kubectl("create", "--field-manager=operator", "-f", "-", input=yaml.safe_dump(manifest))
    theirs = namespace.get("service", service)

    output = stack.configure(**config).failing_up("--continue-on-error")
    # Before version 4.29 the provider tries to take the Service over, and meets the operator's selector.
    assert re.search('already exists|conflicts? with "operator"', output), output

    assert namespace.names("pods,statefulsets,deployments,jobs") == []
    stack.destroy()
    assert namespace.get("service", service) == theirs

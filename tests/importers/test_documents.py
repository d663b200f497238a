import copy
from pathlib import Path

import pytest

from raycomponents import ConfigError
from raycomponents.core.yaml_files import read_documents
from raycomponents.importers import convert
from tests.importers.samples import cluster, document, entry, job, mpi_job, notes, refusal, service

OURS = {
    f"{each['kind']}/{each['metadata']['name']}": each
    for path in sorted(Path(__file__).with_name("manifests").glob("*.yaml"))
    for each in read_documents(path)
    if each["kind"] != "ConfigMap"
}
USERS_OWN_KEYS = {"rayStartParams", "params"}


def places(tree, path=()):
    yield path, tree
    children = tree.items() if isinstance(tree, dict) else enumerate(tree) if isinstance(tree, list) else ()
    for key, child in children:
        yield from places(child, (*path, key))


def with_value(manifest, path, value):
    changed = parent = copy.deepcopy(manifest)
    for key in path[:-1]:
        parent = parent[key]
    parent[path[-1]] = value
    return changed


@pytest.mark.parametrize("name", OURS)
def test_an_unknown_key_is_refused_wherever_it_is(name):
    for path, value in places(OURS[name]):
        if isinstance(value, dict) and not USERS_OWN_KEYS & set(path):
            assert "bogus" in refusal(with_value(OURS[name], (*path, "bogus"), "1")), path


@pytest.mark.parametrize("name", OURS)
def test_a_value_of_the_wrong_shape_is_refused_by_path_and_never_crashes(name):
    for path, value in list(places(OURS[name]))[1:]:
        if path[-1] == "port":  # A number or a name, which only the API server checks.
            continue
        with pytest.raises(ConfigError) as error:
            convert([with_value(OURS[name], path, {"x": [1]} if isinstance(value, list) else [[1]])])
        assert all(fault.path for fault in error.value.faults), path


def test_the_documents_are_left_as_they_were():
    before = copy.deepcopy(OURS)
    assert convert(list(OURS.values())).config.keys() == {"rayClusters", "rayJobs", "rayServices", "mpiJobs"}
    assert before == OURS


def test_what_kubectl_prints_converts_like_what_was_applied():
    applied = {"kubectl.kubernetes.io/last-applied-configuration": "{}"}
    server = {"uid": "1", "resourceVersion": "2", "managedFields": [{}], "annotations": applied}
    script = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}}
    items = [
        {**each, "metadata": {"name": "a", **server}, "status": {"state": "ready"}} for each in (cluster(), script)
    ]
    assert convert([{"apiVersion": "v1", "kind": "List", "items": items}]) == convert([cluster(), script])


def test_a_generated_name_becomes_a_fixed_one():
    manifest = {**job(), "metadata": {"generateName": "a-", "namespace": "ml"}}
    assert entry(manifest)["namespace"] == "ml"
    assert "gives the fixed name a" in notes(manifest)


def test_labels_are_mapped_or_noted():
    manifest = cluster(metadata={"labels": {"kueue.x-k8s.io/queue-name": "team", "owner": "me"}}, suspend=True)
    assert entry(manifest) == {"image": "app:1", "queue": "team"}
    assert "metadata.labels.owner: has no effect here" in notes(manifest)


@pytest.mark.parametrize(
    ("manifest", "message"),
    [
        (cluster(workerGroupSpec=[]), "spec.workerGroupSpec: unknown key; did you mean workerGroupSpecs?"),
        (cluster(group={"numOfHosts": 4}), "workerGroupSpecs[0].numOfHosts: is not supported"),
        (cluster(tlsOptions={"enabled": True}), "tlsOptions.enabled: is not supported"),
        (cluster(networkPolicy={"mode": "DenyAll"}), "networkPolicy: is not supported"),
        (cluster({"headService": {"metadata": {"name": "x"}}}), "the Service is named a-head-svc"),
        (job(submissionMode="InteractiveMode"), "InteractiveMode is not supported"),
        (job(suspend=True), "spec.suspend: is not supported"),
        (job(runtimeEnvYAML="a: ["), "spec.runtimeEnvYAML: line 2: is not valid YAML"),
        (service(upgradeStrategy={"type": "NewClusterWithIncrementalUpgrade"}), "use NewCluster"),
        (service(serveConfigV2="applications: []"), "rayServices.a.serveConfig.applications: must list"),
        (mpi_job(mpiImplementation="OpenMpi"), "did you mean OpenMPI?"),
        (mpi_job(runPolicy={"managedBy": "kueue.x-k8s.io/multikueue"}), "managedBy: is not supported"),
        (document("RayClustr", {}), "did you mean RayCluster?"),
        ({"kind": "RayCluster"}, "document 1.apiVersion: is required"),
        ("text", "document 1: must be a Kubernetes object"),
    ],
)
def test_refusals_name_the_field(manifest, message):
    assert message in refusal(manifest)


def test_every_refusal_is_listed():
    message = refusal(cluster(bogus=1, group={"numOfHosts": 2}), job(suspend=True), cluster())
    assert message.startswith("4 faults")
    assert "RayCluster/a.metadata.name: is given twice" in message

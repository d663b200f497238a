import base64
import json
from pathlib import Path

import pytest

from raycomponents import ConfigError, from_config
from raycomponents.testing import run

CLUSTER = {"image": "ray:1", "workerGroups": {"cpu": {"replicas": 2}}}
MPI_JOB = {"image": "mpi:1", "command": ["mpirun", "app"]}


def deploy(**config):
    return run(from_config, config)


def faults(**config):
    with pytest.raises(ConfigError) as error:
        deploy(**config)
    return [str(fault) for fault in error.value.faults]


def container(result, name, kind="StatefulSet"):
    return result.find(kind, name).manifest["spec"]["template"]["spec"]["containers"][0]


def env(result, name):
    return {each["name"]: each.get("value") for each in container(result, name)["env"]}


def test_an_empty_stack_makes_nothing():
    assert deploy().resources == []


def test_included_files_merge_in_order_under_the_stacks_own_values(write):
    first = write("first.yaml", {"rayClusters": {"a": {**CLUSTER, "env": {"A": "1", "B": "1", "C": "1"}}}})
    second = write("second.yaml", {"rayClusters": {"a": {"env": {"B": "2", "C": "2"}}}})
    result = deploy(include=[first, second], rayClusters={"a": {"env": {"C": "3"}}})
    assert [env(result, "a-cpu")[name] for name in "ABC"] == ["1", "2", "3"]


def test_null_deletes_an_included_value_or_entry(write):
    base = write("base.yaml", {"rayClusters": {"a": CLUSTER, "b": CLUSTER}})
    result = deploy(include=[base], rayClusters={"a": {"workerGroups": {"cpu": None}}, "b": None})
    assert [each.name for each in result.objects("StatefulSet")] == ["a-head"]


def test_an_empty_entry_is_a_fault_since_skipping_it_would_delete_it():
    [fault] = faults(rayClusters={"a": None})
    assert fault.startswith("rayClusters.a: is empty")


def test_an_included_file_may_be_spelled_like_a_stacks_own(write):
    base = write("base.yaml", {"config": {"raycomponents:namespace": "ml", "raycomponents:mpiJobs": {"pi": MPI_JOB}}})
    assert deploy(include=[base], namespace="").find("Job", "pi-launcher").manifest["metadata"]["namespace"] == "ml"


def test_moving_an_entry_to_a_file_reorders_no_flag(write):
    def cluster(*flags):
        return {"a": {**CLUSTER, "rayStartParams": dict.fromkeys(flags, "true")}}

    included = deploy(include=[write("base.yaml", {"rayClusters": cluster("verbose", "log-color")})])
    own = deploy(rayClusters=cluster("log-color", "verbose"))
    assert container(included, "a-head") == container(own, "a-head")


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ({"ray_clusters": {"a": CLUSTER}}, "holds the unknown key ray_clusters; did you mean rayClusters?"),
        ({"secrets": {"hf": "x"}}, "holds secrets, which only the stack's own config may; move it there"),
        (None, "is empty; fill it, or take it off the list"),
        (["a"], "must hold a mapping, with keys such as rayClusters"),
    ],
)
def test_a_bad_included_file_is_named(write, document, message):
    assert faults(include=[write("base.yaml", document)]) == [f"include[0]: base.yaml {message}"]


def test_entries_and_roles_extend_presets_and_their_own_values_win():
    presets = {
        "base": {"image": "ray:1", "env": {"A": "base", "B": "base", "GONE": "base"}},
        "team": {"extends": "base", "env": {"B": "team"}},
        "big": {"cpu": 8, "memory": "8Gi"},
        "bigger": {"memory": "16Gi"},
    }
    groups = {"cpu": {"extends": ["big", "bigger"], "cpu": 4}}
    result = deploy(
        presets=presets, rayClusters={"a": {"extends": "team", "env": {"GONE": None}, "workerGroups": groups}}
    )
    assert container(result, "a-cpu")["resources"]["limits"] == {"cpu": "4", "memory": "16Gi"}
    assert [env(result, "a-cpu").get(name) for name in ("A", "B", "GONE")] == ["base", "team", None]


def test_a_missing_preset_and_a_cycle_are_both_reported():
    presets = {"small": {"extends": "other"}, "other": {"extends": "small"}}
    assert faults(presets=presets, rayClusters={"a": {"extends": "smal"}, "b": {"extends": "small"}}) == [
        "rayClusters.a.extends: there is no preset smal; did you mean small?",
        "presets.small: extends itself, by way of small, other",
    ]


def test_a_fault_names_the_file_or_preset_that_it_came_from(write):
    entry = {**CLUSTER, "memory": "lots", "head": {"extends": "big"}}
    base = write("base.yaml", {"presets": {"big": {"cpu": "many"}}, "rayClusters": {"a": entry}})
    found = dict(fault.split(": ", 1) for fault in faults(include=[base], rayClusters={"a": {"gpu": "some"}}))
    assert found["rayClusters.a.memory"].endswith("(from base.yaml)")
    assert found["rayClusters.a.head.cpu"].endswith("(from preset big, in base.yaml)")
    assert found["rayClusters.a.gpu"] == "must be a whole number"


def test_the_stacks_defaults_reach_each_entry_unless_it_has_its_own():
    job = {"entrypoint": "true", "cluster": CLUSTER, "namespace": "own"}
    result = deploy(
        namespace="ml", helper={"image": "python:9", "cpu": 2}, mpiJobs={"pi": MPI_JOB}, rayJobs={"etl": job}
    )
    assert result.find("Job", "pi-supervisor").manifest["metadata"]["namespace"] == "ml"
    assert result.find("Job", "etl-supervisor").manifest["metadata"]["namespace"] == "own"
    assert container(result, "pi-supervisor", "Job")["image"] == "python:9"
    assert container(result, "etl-supervisor", "Job")["image"] == "ray:1"
    assert container(result, "etl-supervisor", "Job")["resources"]["limits"]["cpu"] == "2"


def test_created_namespaces_come_first_and_are_retained():
    result = deploy(namespace="ml", createNamespace=True, mpiJobs={"pi": {**MPI_JOB, "namespace": "hpc"}})
    assert [(each.name, each.request.retainOnDelete) for each in result.objects("Namespace")] == [
        ("hpc", True),
        ("ml", True),
    ]
    [job] = [each for each in result.resources if each.type == "raycomponents:index:MPIJob"]
    assert list(job.request.dependencies) == [result.find("Namespace", "hpc").urn]


def test_a_job_follows_its_shared_cluster_into_its_namespace():
    clusters = {"a": {**CLUSTER, "namespace": "own"}}
    result = deploy(namespace="ml", rayClusters=clusters, rayJobs={"etl": {"entrypoint": "true", "clusterName": "a"}})
    assert result.find("Job", "etl-supervisor").manifest["metadata"]["namespace"] == "own"


def test_a_cluster_that_is_not_in_the_stack_gets_a_warning():
    result = deploy(rayClusters={"train": CLUSTER}, rayJobs={"etl": {"entrypoint": "true", "clusterName": "trian"}})
    [warning] = result.warnings
    assert warning.startswith("rayJobs.etl.clusterName: trian is not in this stack")


def test_a_misspelt_key_is_a_fault_and_a_strange_one_a_warning():
    assert faults(rayCluster={"a": CLUSTER}) == ["rayCluster: unknown key; did you mean rayClusters?"]
    assert "is not a key that raycomponents reads" in deploy(zone="eu").warnings[0]


def test_a_secret_inside_an_entry_is_refused_unquoted(write):
    config = {"include": [write("base.yaml", {"rayClusters": {}})], "rayClusters": {"a": {"image": "hunter2 !"}}}
    with pytest.raises(ConfigError, match="rayClusters: holds a secret") as error:
        run(from_config, config, secret_keys=("rayClusters",))
    assert "hunter2" not in str(error.value)
    assert "base.yaml" not in str(error.value)


def test_every_fault_is_listed_before_anything_is_registered():
    def program():
        with pytest.raises(ConfigError, match="3 faults"):
            from_config()

    config = {"podSecurity": "lax", "rayClusters": {"good": CLUSTER, "Bad": CLUSTER}, "mpiJobs": ["pi"]}
    assert run(program, config).resources == []


@pytest.mark.parametrize("value", ["secure:\xa0v1:ciphertext", "secure:v1:ciphertext", {"\xa0secure": "v1:ciphertext"}])
def test_a_mistyped_secure_value_never_reaches_a_pod_as_its_ciphertext(value):
    [fault] = faults(secrets={"hf": value}, mpiJobs={"pi": {**MPI_JOB, "env": {"T": {"configSecret": "hf"}}}})
    assert "in secrets.hf, `secure:` has a non-breaking space" in fault
    assert "ciphertext" not in fault


APPLICATIONS = """[{import_path: "a:b", name: n, args: {rate: 1e-3, sha: "12e4"}, runtime_env: {env_vars: {A: 1e3}}}]"""
SERVICES = {
    "include": "rayServices: {s: {cluster: {image: i}, serveConfig: {applications: APPLICATIONS}}}",
    "manifests": """
        apiVersion: ray.io/v1
        kind: RayService
        metadata: {name: s}
        spec:
          serveConfigV2: 'applications: APPLICATIONS'
          rayClusterConfig: {headGroupSpec: {template: {spec: {containers: [{name: ray, image: i}]}}}}
    """,
}


def serve_file(write, key, applications):
    Path(name := write("s.yaml", None)).write_text(SERVICES[key].replace("APPLICATIONS", applications))
    return {key: [name]}


@pytest.mark.parametrize("key", SERVICES)
def test_a_rate_in_a_serve_config_is_a_number_and_text_stays_text(write, key):
    result = deploy(**serve_file(write, key, APPLICATIONS))
    [release] = [each.manifest["data"].value for each in result.objects("Secret") if each.name.endswith("next")]
    [application] = json.loads(base64.b64decode(release["release.json"]))["config"]["applications"]
    assert (application["name"], application["args"]) == ("n", {"rate": 0.001, "sha": "12e4"})
    assert application["runtime_env"] == {"env_vars": {"A": "1e3"}}


@pytest.mark.parametrize(("key", "word"), [("include", "12e4"), ("manifests", "12e4"), ("manifests", "no")])
def test_an_argument_that_readers_take_differently_is_refused(write, key, word):
    [fault] = faults(**serve_file(write, key, APPLICATIONS.replace("1e-3", word)))
    assert "applications[0].args.rate: " in fault
    assert "put it in quotes" in fault

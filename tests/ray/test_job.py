import base64
import json

import pytest

from raycomponents import ConfigError, RayCluster, RayJob
from raycomponents.testing import run
from tests.mocks import IMAGE, dependencies, deploy, faults, main

OWN = {"entrypoint": "python a.py", "cluster": {"image": IMAGE, "workerGroups": {"g": {"replicas": 2}}}}


def test_the_request_is_the_users_words():
    job = {**OWN, "entrypoint": "echo $(A) $$", "entrypointMemory": "2Mi", "runtimeEnv": {"env_vars": {"N": 3}}}
    data = deploy(rayJobs={"j": job}).find("Secret", "j-request").manifest["data"].value
    assert json.loads(base64.b64decode(data["job.json"])) == {
        "entrypoint": "echo $(A) $$",
        "entrypoint_memory": 2**21,
        "runtime_env": {"env_vars": {"N": "3"}},
    }


def test_a_job_on_a_cluster_object_follows_it():
    def program():
        cluster = RayCluster(
            "c", {"image": IMAGE, "namespace": "ml", "auth": {"secretKeyRef": {"name": "mine", "key": "k"}}}
        )
        RayJob("j", {"entrypoint": "x", "cluster": cluster})

    result = run(program)
    [job] = [each for each in result.resources if each.type.endswith("RayJob")]
    assert "StatefulSet/c-head" in dependencies(result, job)
    assert main(result, "j-supervisor", "Job")["image"] == IMAGE
    role = result.find("Role", "j-supervisor").manifest
    assert role["metadata"]["namespace"] == "ml"
    assert [rule["resourceNames"] for rule in role["rules"] if rule["resources"] == ["secrets"]] == [["mine"]]


def test_only_a_cluster_can_be_shared():
    with pytest.raises(ConfigError, match="cluster: must be a mapping"):
        run(lambda: RayJob("j", {"entrypoint": "x", "cluster": RayJob("other", OWN)}))


def test_a_shared_clusters_edit_does_not_run_the_job_again():
    def record(**cluster):
        config = {"rayClusters": {"c": cluster}, "rayJobs": {"j": {"entrypoint": "x", "clusterName": "c"}}}
        return deploy(**config).find("ConfigMap", "j-run").manifest["data"]

    assert record(image="a") == record(image="b", head={"cpu": 3})


def test_a_retry_gets_the_request_that_its_run_began_with():
    assert "data" in deploy(rayJobs={"j": OWN}).find("Secret", "j-request").request.ignoreChanges


def test_an_empty_cluster_does_not_hide_the_one_that_is_named():
    job = {"entrypoint": "x", "clusterName": "c", "cluster": None}
    [fault] = faults(rayClusters={"c": {"image": IMAGE}}, rayJobs={"j": job})
    assert fault.startswith("rayJobs.j.cluster: is empty")


def test_no_edit_to_a_schedule_waits_for_a_run_id():
    job = {**OWN, "schedule": "@daily", "runtimeEnv": {"env_vars": {"A": {"configSecret": "s"}}}}
    one, two = (deploy(rayJobs={"j": job}, secrets={"s": value}).find("ConfigMap", "j-run") for value in "ab")
    assert not one.request.ignoreChanges
    assert one.manifest["data"] == two.manifest["data"]  # Or a new secret would stop the run that is under way.


def test_a_schedule_starts_with_no_pods():
    result = deploy(rayJobs={"j": {**OWN, "schedule": "*/5 0-23 * JAN mon,fri", "timeZone": "Europe/Paris"}})
    assert [each.manifest["spec"]["replicas"] for each in result.objects("StatefulSet")] == [0, 0]
    spec = result.find("CronJob", "j").manifest["spec"]
    assert (spec["timeZone"], spec["concurrencyPolicy"], result.objects("Job")) == ("Europe/Paris", "Forbid", [])


@pytest.mark.parametrize(
    ("edit", "expected"),
    [
        ({"cluster": None}, ": give either cluster or clusterName"),
        ({"entrypoint": None}, ".entrypoint: is required"),
        ({"cluster": {"image": IMAGE, "head": {"cpus": 1}}}, ".cluster.head.cpus: unknown key; did you mean cpu?"),
        ({"cluster": {}}, ".cluster.head.image: is required"),
        ({"runtimeEnv": "pip: [a]"}, ".runtimeEnv: must be a mapping"),
        ({"runtimeEnv": {"envVars": {}}}, ".runtimeEnv.envVars: unknown key; did you mean env_vars?"),
        ({"runtimeEnv": {"working_dir": "./src"}}, ".runtimeEnv.working_dir: must be a URL"),
        ({"runtimeEnv": {"py_modules": ["s3://b/a.zip", "./lib"]}}, ".runtimeEnv.py_modules[1]: must be a URL"),
        ({"runtimeEnv": {"py_modules": "s3://b/a.zip"}}, ".runtimeEnv.py_modules: must be a list"),
        ({"workingDir": "no/such"}, ".workingDir: no/such is not a folder"),
        ({"workingDir": "~no-such-user"}, ".workingDir: ~no-such-user is not a folder"),
        (
            {"workingDir": "tests/code", "runtimeEnv": {"excludes": [".env"]}},
            ".runtimeEnv.excludes: would leave nothing",
        ),
        ({"schedule": "* * * *"}, ".schedule: must be five cron fields"),
        ({"schedule": "0 24 * * *"}, ".schedule: has 24 where cron takes 0 to 23"),
        ({"schedule": "* * * * */0"}, ".schedule: must be five cron fields"),
        ({"schedule": "noon * * * *"}, ".schedule: has noon where cron takes 0 to 59"),
        ({"schedule": "* * * mon *"}, ".schedule: has mon where cron takes 1 to 12"),
        ({"schedule": "* * * * fri-mon"}, ".schedule: has fri-mon where cron takes 0 to 6, the lower one first"),
        ({"schedule": "@daily", "wait": True}, ".wait: has no effect with a schedule"),
        (
            {"schedule": "@daily", "timeZone": "Europe/Pariss"},
            ".timeZone: is not a time zone; did you mean Europe/Paris?",
        ),
        ({"cluster": None, "clusterName": "c", "queue": "q"}, ".queue: has no effect on a shared cluster"),
        ({"entrypointNumGpus": 1}, ".entrypointNumGpus: is more than any node of its cluster offers"),
    ],
)
def test_faults(edit, expected):
    [fault] = faults(rayJobs={"j": {**OWN, **edit}})
    assert fault.startswith(f"rayJobs.j{expected}")

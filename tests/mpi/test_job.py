import json
from fnmatch import fnmatch

import pytest
from pulumi import Output

from raycomponents import MPIJob
from raycomponents.testing import run
from tests.mocks import dependencies, deploy, env, faults, main, pod

JOB = {"image": "mpi", "command": ["mpirun", "./app"]}


def job(secret="1", **edit):
    return deploy(mpiJobs={"j": {**JOB, **edit}}, secrets={"s": secret})


def slots(result):
    return json.loads(env(main(result, "j-supervisor", "Job"))["RAYCOMPONENTS_SETTINGS"])["slots"]


def test_workers_come_from_config_and_cost_no_more_resources():
    few, many = job(worker={"replicas": 2}), job(worker={"replicas": 500})
    assert many.find("StatefulSet", "j-worker").manifest["spec"]["replicas"] == 500
    assert len(few.resources) == len(many.resources)


def test_slots_default_to_the_gpu_count():
    assert [slots(job(**edit)) for edit in ({}, {"gpu": 4}, {"gpu": 4, "slotsPerWorker": 2})] == [1, 4, 2]


@pytest.mark.parametrize("gpus", [{"gpu": 2}, {"resources": {"limits": {"amd.com/gpu": 2}}}])
def test_the_launcher_gets_gpus_only_as_a_worker(gpus):
    alone, as_worker = (main(job(**gpus, runLauncherAsWorker=flag), "j-launcher", "Job") for flag in (False, True))
    assert ("resources" in alone, env(alone)["NVIDIA_VISIBLE_DEVICES"]) == (False, "void")
    assert list(as_worker["resources"]["limits"].values()) == ["2"]
    assert "NVIDIA_VISIBLE_DEVICES" not in env(as_worker)


def test_gpus_in_the_jobs_template_are_for_the_workers_and_the_launchers_own_are_kept():
    template = {"spec": {"containers": [{"name": "mpi", "resources": {"limits": {"nvidia.com/gpu": 8}}}]}}
    assert "resources" not in main(job(podTemplate=template), "j-launcher", "Job")
    assert "resources" in main(job(launcher={"podTemplate": template}), "j-launcher", "Job")


def test_a_launcher_that_is_a_worker_is_placed_like_one():
    result = job(runLauncherAsWorker=True, worker={"nodeSelector": {"pool": "gpu"}})
    assert pod(result, "j-launcher", "Job")["spec"]["nodeSelector"] == {"pool": "gpu"}


def test_a_secret_word_stays_out_of_the_pods_spec():
    result = run(lambda: MPIJob("j", {**JOB, "command": ["echo", Output.secret("a")], "setup": Output.secret("b")}))
    launcher = main(result, "j-launcher", "Job")
    assert launcher["command"][-1] == "$(RAYCOMPONENTS_COMMAND_1)"
    assert all("secretKeyRef" in env(launcher)[name] for name in ("RAYCOMPONENTS_COMMAND_1", "RAYCOMPONENTS_SETUP"))


def test_words_stay_words_and_args_alone_keep_the_entrypoint():
    assert main(job(command=["echo", "$(A)", 3]), "j-launcher", "Job")["command"][-3:] == ["echo", "$$(A)", "3"]
    result = job(command=None, args=["mpirun", "a"])
    assert "command" not in {**main(result, "j-launcher", "Job"), **main(result, "j-worker")}


def test_restart_policy_is_forced_with_a_warning():
    result = job(worker={"podTemplate": {"spec": {"restartPolicy": "OnFailure"}}})
    assert pod(result, "j-worker")["spec"]["restartPolicy"] == "Always"
    assert "forced to Always" in result.warnings[0]


def test_a_mesh_is_kept_out_unless_asked_for():
    injected = [
        pod(job(labels=labels), "j-worker")["metadata"]["labels"]["sidecar.istio.io/inject"]
        for labels in ({}, {"sidecar.istio.io/inject": "true"})
    ]
    assert injected == ["false", "true"]


def test_the_gang_is_the_workers_and_the_launcher():
    result = job(queue="team-a", worker={"replicas": 3})
    for template in (pod(result, "j-worker"), pod(result, "j-launcher", "Job")):
        assert template["metadata"]["labels"]["kueue.x-k8s.io/queue-name"] == "team-a"
        assert template["metadata"]["annotations"]["kueue.x-k8s.io/pod-group-total-count"] == "4"
    assert "kueue" not in json.dumps(pod(result, "j-supervisor", "Job")["metadata"])


def test_a_runs_objects_are_frozen_and_go_with_its_record():
    result = job()
    for each in (*result.objects("Job"), *result.objects("StatefulSet")):
        assert "spec" in each.request.ignoreChanges
        assert each.manifest["metadata"]["ownerReferences"][0]["name"] == "j-run"
        assert "RoleBinding/j-supervisor" in dependencies(result, each)
        assert "ttlSecondsAfterFinished" not in each.manifest["spec"]


def test_a_helpers_size_is_its_request_too():
    resources = main(job(helper={"memory": "2Gi"}), "j-supervisor", "Job")["resources"]
    assert resources == {"requests": {"cpu": "50m", "memory": "2Gi"}, "limits": {"cpu": "1", "memory": "2Gi"}}


def test_pods_that_unpack_with_the_helpers_image_can_pull_it():
    result = job(
        workingDir="tests/code", imagePullSecrets=["own"], helper={"image": "a", "imagePullSecrets": ["helper"]}
    )
    for template in (pod(result, "j-worker"), pod(result, "j-launcher", "Job")):
        assert template["spec"]["imagePullSecrets"] == [{"name": "own"}, {"name": "helper"}]


def identity(result):
    record = result.find("ConfigMap", "j-run")
    return {
        key: value
        for key, value in record.manifest["data"].items()
        if f"data.{key}" not in record.request.ignoreChanges
    }


@pytest.mark.parametrize(
    ("edit", "runs_again"),
    [
        ({"runId": 2}, True),
        ({"worker": {"replicas": 2}}, True),
        ({"env": {"A": "b", "S": {"configSecret": "s"}}}, True),
        ({"wait": True}, False),
        ({"retries": 0, "launcher": {}, "resources": {}, "worker": {"replicas": "1"}}, False),
        ({"helper": {"image": "other"}, "podSecurity": "restricted"}, False),
        ({"secret": "rotated"}, False),
    ],
)
def test_what_runs_a_job_again(edit, runs_again):
    base = {"env": {"S": {"configSecret": "s"}}}
    assert (identity(job(**base)) != identity(job(**{**base, **edit}))) == runs_again


def test_under_rerun_on_run_id_nothing_else_does():
    assert identity(job(rerunOn="runId", runId=1)) == identity(job(rerunOn="runId", runId="1", image="other"))


@pytest.mark.parametrize(
    ("name", "edit", "expected"),
    [
        ("a.1", {}, ": the name must be lower-case"),
        ("1a", {}, ": the name must be lower-case"),
        ("a" * 60, {}, ": makes the StatefulSet name"),
        ("j", {"command": "mpirun ./app"}, ".command: must be a list"),
        ("j", {"command": None}, ".command: is required"),
        ("j", {"implementation": "openmpi"}, ".implementation: must be 'OpenMPI', 'MPICH' or 'Intel'"),
        ("j", {"worker": {"replicas": 0}}, ".worker.replicas: leaves nowhere to run"),
    ],
)
def test_faults(name, edit, expected):
    [fault] = faults(mpiJobs={name: {**JOB, **edit}})
    assert fault.startswith(f"mpiJobs.{name}{expected}")


def test_the_jobs_ssh_settings_are_for_its_own_hosts_alone():
    patterns = job().find("ConfigMap", "j-run-agent").manifest["data"]["ssh_config"].splitlines()[0].split()[1:]
    own = ["192.0.2.7", "198.51.100.250", "2001:db8::7", "j-worker-12", "j-worker-0.j", "j-launcher.j"]
    others = ["example.com", "git.eu.example.com", "ci-worker-1.example.com", "app-launcher.example.com"]
    assert [host for host in own + others if any(fnmatch(host, pattern) for pattern in patterns)] == own

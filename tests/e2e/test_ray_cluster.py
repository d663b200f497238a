"""One cluster, looked at and then edited in every way. Each edit builds on whatever config it finds."""

import json

import pytest

from tests.e2e.harness import IMAGE, INGRESS, RENAMED_IMAGE, changed, eventually, http, ray_cluster, run

AWKWARD = "$(HOME) $$ `id` 'a\"b\nsecond line"


@pytest.fixture(scope="module")
def config(shared_stack):
    cluster = ray_cluster(
        workers=2,
        env={"AWKWARD": AWKWARD},
        ingress={"host": f"{shared_stack.namespace.name}.example.com", "className": "traefik"},
    )
    cluster["workerGroups"]["cpu"]["customResources"] = {"a100": 2}
    shared_stack.configure(rayClusters={"train": cluster}).up()
    return cluster


@pytest.fixture
def edit(shared_stack, config):
    """Applies the config as it now stands, and returns the pods that this touched."""

    def apply():
        before = shared_stack.namespace.lives()
        shared_stack.configure(rayClusters={"train": config}).up()
        return changed(before, shared_stack.namespace.lives())

    return apply


@pytest.fixture
def ns(shared_stack, config):
    return shared_stack.namespace


def bearer(stack):
    return {"Authorization": f"Bearer {stack.outputs()['rayClusters']['train']['authToken']}"}


def test_every_worker_has_joined_when_up_returns(ns):
    assert ns.hosts_of_tasks("train") == ["train-cpu-0", "train-cpu-1"]


def test_ray_offers_what_the_pods_have(ns):
    offered = ns.python("train-head-0", "import json, ray; ray.init(); print(json.dumps(ray.cluster_resources()))")
    assert (offered["CPU"], offered["a100"], offered["memory"]) == (2, 4, 8 * 2**30)


def test_env_arrives_byte_for_byte_and_no_api_token_does(ns):
    code = "import json, os; print(json.dumps([os.environ['AWKWARD'], os.path.exists('/var/run/secrets')]))"
    assert ns.python("train-cpu-0", code) == [AWKWARD, False]


def test_the_dashboard_asks_no_cloud_and_tasks_keep_their_own_variables(ns):
    code = """
        import json, os, ray, psutil, requests
        from ray._common.usage.usage_lib import get_cluster_config_to_report
        [raylet] = [each for each in psutil.process_iter() if each.name() == "raylet"]
        kept = [raylet.environ().get(name) == os.environ.get(name) for name in ("HOME", "GRPC_ENABLE_FORK_SUPPORT")]
        [dashboard] = [each for each in psutil.Process(1).children() if "dashboard.py" in "".join(each.cmdline()[:3])]
        os.environ.update(dashboard.environ())
        asked = []
        requests.get = lambda url, **_: asked.append(url)
        get_cluster_config_to_report(os.path.expanduser("~/ray_bootstrap_config.yaml"))
        print(json.dumps([asked, kept]))
    """
    assert ns.python("train-head-0", code) == [[], [True, True]]


def test_the_ingress_needs_the_token(shared_stack, config):
    host = {"Host": config["ingress"]["host"]}
    eventually(lambda: http(f"{INGRESS}/api/jobs/", host)[0] == 401)
    assert http(f"{INGRESS}/api/jobs/", {**host, **bearer(shared_stack)})[0] == 200
    assert shared_stack.outputs()["rayClusters"]["train"]["ingressUrl"] == f"http://{host['Host']}"


def test_a_foreign_pod_reaches_only_the_guarded_ports(shared_stack, ns, request):
    ns.start_pod("foreign")
    request.addfinalizer(lambda: ns.kubectl("delete", "pod", "foreign"))
    reached = {port: ns.reaches("foreign", "train-head-svc", port) for port in (6379, 8265, 10001, 8080)}
    assert reached == {6379: False, 8265: True, 10001: True, 8080: True}
    outputs = shared_stack.outputs()["rayClusters"]["train"]
    client = """
        import os, sys
        os.environ.update(RAY_AUTH_MODE="token", RAY_AUTH_TOKEN=sys.argv[2])
        import ray
        ray.init(sys.argv[1])
        print(ray.get(ray.remote(lambda: 42).remote()))
    """
    # Several, since the server forks for each, and a fault there spares most.
    assert [ns.python("foreign", client, outputs["address"], outputs["authToken"]) for _ in range(6)] == [42] * 6


def test_a_second_up_changes_nothing(shared_stack, config):
    token = bearer(shared_stack)
    shared_stack.assert_settled()
    assert bearer(shared_stack) == token


def test_one_config_edit_scales_a_group_even_after_kubectl_has(shared_stack, ns, config):
    ns.kubectl("scale", "statefulset", "train-cpu", "--replicas=1")
    eventually(lambda: ns.get("pod", "train-cpu-1") is None, 15)
    before = ns.lives()
    shared_stack.set("rayClusters.train.workerGroups.cpu.replicas", 3).up()
    assert changed(before, ns.lives()) == ["train-cpu-1", "train-cpu-2"]
    assert len(ns.hosts_of_tasks("train")) == 3
    config["workerGroups"]["cpu"]["replicas"] = 1
    shared_stack.configure(rayClusters={"train": config}).up()
    assert ns.hosts_of_tasks("train") == ["train-cpu-0"]


def test_a_group_comes_changes_and_goes_alone(shared_stack, ns, config, edit):
    shared_stack.set("secrets.hf", "first-secret", "--secret")
    group = config["workerGroups"]["extra"] = {"cpu": 1, "env": {"HF_TOKEN": {"configSecret": "hf"}}}
    assert edit() == ["train-extra-0"]

    shared_stack.set("secrets.hf", "second-secret", "--secret")
    assert edit() == ["train-extra-0"]
    assert ns.kubectl("exec", "train-extra-0", "--", "printenv", "HF_TOKEN") == "second-secret\n"
    assert (
        "second-secret"
        not in json.dumps(ns.all("statefulsets,pods,configmaps")) + shared_stack.pulumi("stack", "export").stdout
    )

    group["image"] = RENAMED_IMAGE
    assert edit() == ["train-extra-0"]
    assert ns.get("pod", "train-extra-0")["spec"]["containers"][0]["image"] == group["image"]
    assert "train-extra-0" in ns.hosts_of_tasks("train")

    del config["workerGroups"]["extra"]
    assert edit() == ["train-extra-0"]
    assert ns.get("pod", "train-extra-0") is None


def test_a_bad_image_fails_with_the_pull_error_and_reverts(shared_stack, ns, config, edit):
    head, group = ns.lives("ray.io/node-type=head"), config["workerGroups"]["cpu"]
    broken = {
        **config,
        "readyTimeoutSeconds": 15,
        "workerGroups": {"cpu": {**group, "image": "sandbox.local/missing:1"}},
    }
    output = shared_stack.configure(rayClusters={"train": broken}).failing_up()
    assert "sandbox.local/missing:1" in output
    assert "ErrImagePull" in output or "ImagePullBackOff" in output
    edit()
    assert len(ns.hosts_of_tasks("train")) == group["replicas"]
    assert ns.lives("ray.io/node-type=head") == head


def test_a_head_edit_ends_with_the_workers_on_the_new_head(ns, config, edit):
    config["head"]["memory"] = "3Gi"
    assert edit() == ns.names("pods")
    assert ns.hosts_of_tasks("train") == ns.names("pods", "ray.io/node-type=worker")


def test_workers_rejoin_a_deleted_head_without_restarting(ns):
    workers = ns.lives("ray.io/node-type=worker")
    for _ in range(2):  # The second time, a container restart would be held back.
        ns.kubectl("delete", "pod", "train-head-0")
        eventually(lambda: ns.is_ready("train-head-0"))
        assert ns.hosts_of_tasks("train", len(workers)) == sorted(workers)
    assert ns.lives("ray.io/node-type=worker") == workers


def test_the_dashboard_works_under_a_path_with_tls(shared_stack, ns, config, edit, tmp_path):
    host = config["ingress"]["host"]
    key, certificate = tmp_path / "key", tmp_path / "certificate"
    run(
        "openssl",
        "req",
        "-x509",
        "-nodes",
        "-newkey=rsa:2048",
        f"-subj=/CN={host}",
        "-keyout",
        key,
        "-out",
        certificate,
    )
    ns.kubectl("create", "secret", "tls", "ray-tls", "--key", key, "--cert", certificate)
    config["ingress"] |= {"path": "/ray", "tlsSecret": "ray-tls"}
    assert [pod.rsplit("-", 2)[0] for pod in edit()] == ["train-gateway"]
    assert shared_stack.outputs()["rayClusters"]["train"]["ingressUrl"] == f"https://{host}/ray"
    assert ns.get("ingress", "train-dashboard")["spec"]["tls"] == [{"hosts": [host], "secretName": "ray-tls"}]

    eventually(lambda: "Ray Dashboard" in http(f"{INGRESS}/ray/", {"Host": host})[1])
    assert http(f"{INGRESS}/ray/api/jobs/", {"Host": host})[0] == 401
    submit = ["ray", "job", "submit", "--address=http://train-gateway:8265/ray", "--", "echo", "through-the-gateway"]
    output = ns.kubectl("exec", "train-head-0", "--", "env", "-u", "RAY_ADDRESS", *submit)
    assert "\nthrough-the-gateway\n" in output


def test_rotating_the_token(shared_stack, ns, config, edit):
    old = bearer(shared_stack)
    config["auth"] = {"rotation": "2027"}
    assert edit() == ns.names("pods", "ray.io/cluster=train")
    url = f"http://{ns.get('pod', 'train-head-0')['status']['podIP']}:8265/api/jobs/"
    assert (http(url, old)[0], http(url, bearer(shared_stack))[0]) == (403, 200)


def test_suspend_removes_the_pods_and_keeps_the_rest(shared_stack, ns, config, edit):
    token, config["suspend"] = bearer(shared_stack), True
    edit()
    eventually(lambda: not ns.names("pods"), 15)
    assert ns.get("service", "train-head-svc")
    config["suspend"] = False
    edit()
    assert ns.hosts_of_tasks("train") == ns.names("pods", "ray.io/node-type=worker")
    assert bearer(shared_stack) == token


def test_a_change_of_ray_version_to_the_oldest_in_an_image_with_nothing_else(ns, config, edit):
    assert config["image"] == IMAGE
    config["image"] = "sandbox.local/ray:oldest"
    edit()
    assert ns.python("train-head-0", "import json, ray; print(json.dumps(ray.__version__))") == "2.52.0"
    assert ns.hosts_of_tasks("train") == ns.names("pods", "ray.io/node-type=worker")


def test_destroy_leaves_nothing(shared_stack, ns):
    shared_stack.destroy()
    assert ns.names("pods") == []

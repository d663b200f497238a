"""What goes wrong around a cluster, and what it must not disturb."""

from tests.e2e.harness import SMALL, Stack, changed, eventually, ray_cluster, run


def test_faulty_config_stops_the_run_with_every_path_and_no_traceback(stack):
    groups = {"cpu": {"replica": 2, "memory": "4 GB"}, "big": {"replicas": 5, "maxReplicas": 2}}
    stack.configure(rayClusters={"good": SMALL, "bad": {**SMALL, "workerGroups": groups}})
    output = stack.failing_up()
    assert "rayClusters.bad.workerGroups.cpu.replica: unknown key; did you mean replicas?" in output
    assert "rayClusters.bad.workerGroups.cpu.memory: is not a quantity" in output
    assert "rayClusters.bad.workerGroups.big.replicas: 5 is above maxReplicas" in output
    assert "Traceback" not in output
    assert stack.namespace.leftovers() == []


def test_preview_needs_no_cluster(stack):
    stack.env["KUBECONFIG"] = str(stack.folder / "no-such-kubeconfig")
    assert "a-cpu" in stack.configure(rayClusters={"a": ray_cluster()}).pulumi("preview").stdout


def test_each_failure_names_its_cause_and_spares_the_other_clusters(stack):
    impatient = {"readyTimeoutSeconds": 25}
    clusters = {
        "old": {**SMALL, **impatient, "image": "sandbox.local/ray:too-old"},
        "gpu": {**SMALL, **impatient, "workerGroups": {"big": {"gpu": 1}}},
        "headless": {**ray_cluster(**impatient), "head": {"image": "sandbox.local/missing:1"}},
    }
    output = stack.configure(rayClusters=clusters).failing_up("--continue-on-error")
    assert "Ray 2.51.1 ignores the token" in output
    assert "Insufficient nvidia.com/gpu" in output
    assert "sandbox.local/missing:1" in output
    # The short timeout is for the broken pods. Beside other tests, a sound head can take longer than that to start.
    eventually(lambda: stack.namespace.is_ready("gpu-head-0"))
    _, restarts = stack.namespace.lives()["gpu-head-0"]
    assert restarts == 0
    stack.destroy()


def test_clusters_and_stacks_in_one_namespace_stay_apart(stack, tmp_path_factory):
    ns = stack.namespace
    stack.configure(rayClusters={"a": ray_cluster(), "a-2": ray_cluster(workers=0)}).up()
    assert (ns.hosts_of_tasks("a"), ns.hosts_of_tasks("a-2")) == (["a-cpu-0"], [])
    assert not ns.reaches("a-2-head-0", "a-head-svc", 6379)
    before, objects = ns.lives(), ns.leftovers()

    other = Stack(tmp_path_factory.mktemp("other"), ns, name="other")
    output = other.configure(rayClusters={"a": ray_cluster()}).failing_up()
    assert "conflict" in output or "already exists" in output
    other.configure(rayClusters={"b": ray_cluster(workers=0)}).up()
    other.pulumi("destroy", "--yes", "--skip-preview")
    assert (changed(before, ns.lives()), ns.leftovers()) == ([], objects)


def test_a_created_namespace_outlives_destroy_and_is_used_again(stack):
    name = f"{stack.namespace.name}-made"
    stack.configure(namespace=name, createNamespace=True, rayClusters={"a": {**SMALL, "suspend": True}})
    for _ in range(2):
        stack.up()
        stack.pulumi("destroy", "--yes", "--skip-preview")
    assert run("kubectl", "get", "namespace", name, "-o=jsonpath={.status.phase}").stdout == "Active"
    run("kubectl", "delete", "namespace", name, "--wait=false")


def test_a_hung_worker_is_restarted(stack):
    # Ray's own patience with a silent node, a minute by default, is shortened.
    impatient = {"RAY_health_check_period_ms": 500, "RAY_health_check_timeout_ms": 2000}
    cluster = ray_cluster(env=impatient)
    stack.configure(rayClusters={"a": cluster}).up()
    ns = stack.namespace
    hung = ns.kubectl("exec", "a-cpu-0", "--", "pgrep", "-x", "raylet").strip()
    ns.kubectl("exec", "a-cpu-0", "--", "kill", "-STOP", hung)
    eventually(lambda: "counts this node as dead" in ns.logs("ray.io/node-type=worker"))
    assert ns.hosts_of_tasks("a", 1) == ["a-cpu-0"]

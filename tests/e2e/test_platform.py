"""A namespace that somebody else administers: one Role, restricted pods, a quota, a queue."""

import json

import pytest
import yaml

from tests.e2e.harness import ROOT, eventually, http, mpi_job, ray_cluster, run

TASK = "python -c 'import ray; print(ray.get(ray.remote(lambda: 42).remote()))'"


def kubeconfig_of_deployer(ns, folder):
    role = yaml.safe_load((ROOT / "docs/deployer-role.yaml").read_text())
    ns.apply(role)
    ns.kubectl("create", "serviceaccount", "deployer")
    ns.kubectl(
        "create",
        "rolebinding",
        "deployer",
        f"--role={role['metadata']['name']}",
        f"--serviceaccount={ns.name}:deployer",
    )
    config = json.loads(run("kubectl", "config", "view", "--raw", "--minify", "-o=json").stdout)
    config["users"][0]["user"] = {"token": ns.kubectl("create", "token", "deployer").strip()}
    (folder / "kubeconfig").write_text(json.dumps(config))
    return str(folder / "kubeconfig")


@pytest.mark.namespace_labels({"pod-security.kubernetes.io/enforce": "restricted"})
def test_the_documented_role_is_enough_in_a_restricted_namespace_with_a_quota(stack):
    ns = stack.namespace
    hard = {"requests.cpu": "2", "limits.cpu": "20", "requests.memory": "8Gi", "limits.memory": "40Gi"}
    ns.apply({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "team"}, "spec": {"hard": hard}})
    stack.env["KUBECONFIG"] = kubeconfig_of_deployer(ns, stack.folder)
    cluster = ray_cluster(
        serviceAccount={"annotations": {"example.com/role": "trainer"}}, spill="1Gi", idleSuspendSeconds=3600
    )
    cluster["workerGroups"]["cpu"] |= {"replicas": 0, "maxReplicas": 1, "nodeService": {"ports": {"metrics": 8080}}}
    sizes = {"cpu": 1, "memory": "256Mi", "resources": {"requests": {"cpu": "20m"}}}
    stack.write({"src/hello": "hello"}).configure(
        podSecurity="restricted",
        rayClusters={"c": cluster},
        rayJobs={"ray": {"entrypoint": TASK, "clusterName": "c", "wait": True}},
        mpiJobs={"mpi": mpi_job(["mpirun", "cat", "hello"], workingDir="src", wait=True, **sizes)},
    )
    assert "forbidden" not in stack.up().lower()
    assert "\n42\n" in ns.logs("raycomponents/name=ray")
    assert "hellohello" in ns.logs("raycomponents/role=launcher")
    assert len(ns.names("pods", "raycomponents/pool=burst")) == 1

    bearer = {"Authorization": f"Bearer {stack.outputs()['rayClusters']['c']['authToken']}"}
    for pod in ns.all("pods", "raycomponents/name=c,raycomponents/role in (head,autoscaler)"):
        [port] = [each["containerPort"] for each in pod["spec"]["containers"][0]["ports"] if each["name"] == "metrics"]
        url = f"http://{pod['status']['podIP']}:{port}/metrics"
        eventually(lambda url=url: "# TYPE" in http(url, bearer)[1], 15)
    stack.up("--refresh", "--expect-no-changes")
    stack.destroy()


@pytest.mark.namespace_labels({"pod-security.kubernetes.io/enforce": "baseline"})
def test_the_defaults_pass_the_baseline_standard(stack):
    jobs = {"mpi": mpi_job(["true"], workers=1, wait=True)}
    stack.configure(rayClusters={"c": ray_cluster(0)}, mpiJobs=jobs).up()
    assert stack.namespace.is_ready("c-head-0")


@pytest.fixture
def queue(namespace):
    """Room for two pods."""

    def kueue(kind, name, **spec):
        return {"apiVersion": "kueue.x-k8s.io/v1beta2", "kind": kind, "metadata": {"name": name}, "spec": spec}

    quotas = {"pods": 2, "cpu": 100, "memory": "100Gi"}
    flavor = {
        "name": namespace.name,
        "resources": [{"name": name, "nominalQuota": size} for name, size in quotas.items()],
    }
    groups = [{"coveredResources": list(quotas), "flavors": [flavor]}]
    namespace.apply(
        kueue("ResourceFlavor", namespace.name),
        kueue("ClusterQueue", namespace.name, namespaceSelector={}, resourceGroups=groups),
        kueue("LocalQueue", "team-a", clusterQueue=namespace.name),
    )
    yield "team-a"
    namespace.kubectl("delete", "clusterqueue,resourceflavor", namespace.name, "--wait=false")


@pytest.mark.namespace_labels({"kueue": "on"})
def test_gangs_that_only_fit_one_at_a_time(stack, queue):
    ns = stack.namespace

    def gated(name):
        pods = ns.all("pods", f"raycomponents/name={name},kueue.x-k8s.io/queue-name")
        return [bool(pod["spec"].get("schedulingGates")) for pod in pods]

    sizes = {"resources": {"requests": {"cpu": "10m"}}, "workers": 1, "queue": queue}
    mpi = {"first": mpi_job(["sh", "-c", "echo marker; until [ -f /go ]; do sleep 0.2; done"], **sizes)}
    stack.configure(mpiJobs=mpi).up()
    eventually(lambda: "marker" in ns.logs("raycomponents/role=launcher"))

    # It waits in the queue for longer than its deadline.
    mpi["second"] = mpi_job(["mpirun", "hostname"], deadlineSeconds=15, wait=True, **sizes)
    ray = {"third": {"entrypoint": TASK, "cluster": ray_cluster(), "queue": queue}}
    up = stack.configure(mpiJobs=mpi, rayJobs=ray).start_up()
    eventually(lambda: gated("second") == gated("third") == [True, True])
    assert any("is queued in team-a" in line for line in up.stdout)
    with pytest.raises(AssertionError):
        ns.result_of("second", seconds=8)

    ns.kubectl(
        "exec", ns.names("pods", "raycomponents/name=first,raycomponents/role=launcher")[0], "--", "touch", "/go"
    )
    output = up.communicate(timeout=120)[0]
    assert up.returncode == 0, output
    assert [ns.result_of(job)["exit_code"] for job in ("first", "second", "third")] == [0, 0, 0]

    clusters = {name: ray_cluster(queue=queue) for name in ("a", "b")}
    assert "queued" in stack.configure(rayClusters=clusters).up()
    eventually(lambda: sorted([gated("a"), gated("b")]) == [[False, False], [True, True]])
    admitted = "b" if gated("a")[0] else "a"
    ns.kubectl("delete", "pod", f"{admitted}-cpu-0")
    eventually(lambda: ns.is_ready(f"{admitted}-cpu-0"))
    stack.destroy()

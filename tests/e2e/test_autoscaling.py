"""One autoscaling cluster. Each test leaves it at its floor."""

import json
import re

import pytest

from tests.e2e.harness import INGRESS, RENAMED_IMAGE, changed, eventually, http, last_printed, ray_cluster

HEAD = "auto-head-0"
BURST = "raycomponents/pool=burst"
RAY = """
import json, socket, time, ray
ray.init(namespace="test", log_to_driver=False)
where = ray.remote(lambda: socket.gethostname())
@ray.remote(num_cpus=0)
class Holder:
    def where(self):
        return socket.gethostname()
"""


@pytest.fixture(scope="module")
def config(shared_stack):
    small = {"cpu": 1, "memory": "1Gi"}
    endpoint = {"ports": {"metrics": 8080}, "ingress": {"host": "{node}.example.com", "className": "traefik"}}
    # Neither an actor on a leaving pod nor a dead raylet is waited for as long as by default.
    impatient = {"RAY_health_check_period_ms": 1000, "RAY_health_check_timeout_ms": 2000}
    cluster = ray_cluster(autoscaling={"idleSeconds": 3}, drainSeconds=2, env=impatient)
    cluster["workerGroups"] = {
        "cpu": {**small, "replicas": 1, "maxReplicas": 3, "nodeService": endpoint},
        # The node has no GPU, so this group only says that it has one, and the next can never be scheduled.
        "gpu": {**small, "replicas": 0, "maxReplicas": 1, "rayStartParams": {"num-gpus": 1, "num-cpus": 0}},
        "mig": {"replicas": 0, "maxReplicas": 1, "resources": {"limits": {"nvidia.com/mig-1g.5gb": 2}}},
        "special": {"replicas": 0, "maxReplicas": 2, "customResources": {"a100": 1}, "idleSeconds": 1},
    }
    for group in ("mig", "special"):
        cluster["workerGroups"][group]["rayStartParams"] = {"num-cpus": 0}
    # The floor joins long after the autoscaler has started, and must count all the same.
    cluster["workerGroups"]["cpu"]["setup"] = '[ "$RAYCOMPONENTS_POOL" = burst ] || sleep 12'
    shared_stack.configure(rayClusters={"auto": cluster}).up()
    return cluster


@pytest.fixture
def ns(shared_stack, config):
    yield shared_stack.namespace
    eventually(lambda: not shared_stack.namespace.names("pods", BURST), 60, what="back at the floor")


def ask(ns, code):
    return ns.python(HEAD, RAY + code, timeout=90)


def hold(ns, name, **needs):
    """Starts a detached actor, and returns its pod."""
    actor = f"Holder.options(name={name!r}, lifetime='detached', **{needs}).remote()"
    return ask(ns, f"print(json.dumps(ray.get({actor}.where.remote())))")


def release(ns, name):
    ask(ns, f"ray.kill(ray.get_actor({name!r})); print(0)")


def group_of(pod):
    return pod.split("-")[1]


def test_the_right_group_scales_from_zero_and_back(ns):
    tasks = "[where.options(num_cpus=0, **needs).remote() for needs in ({'num_gpus': 1}, {'resources': {'a100': 1}})]"
    assert [group_of(pod) for pod in ask(ns, f"print(json.dumps(ray.get({tasks})))")] == ["gpu", "special"]


def test_a_placement_group_spans_floor_and_burst_and_each_node_has_its_endpoint(shared_stack, ns):
    token = shared_stack.outputs()["rayClusters"]["auto"]["authToken"]
    code = "ray.get(ray.util.placement_group([{'CPU': 1}] * 3, lifetime='detached', name='all').ready()); print(0)"
    ask(ns, code)
    pods = ns.names("pods", "ray.io/group=cpu")
    assert len(pods) == 3
    for pod in pods:
        headers = {"Host": f"{pod}.example.com", "Authorization": f"Bearer {token}"}
        eventually(lambda headers=headers: http(INGRESS, headers)[0] == 200, 15)
        [addresses] = ns.all("endpointslices", f"kubernetes.io/service-name={pod}")
        assert [each["targetRef"]["name"] for each in addresses["endpoints"]] == [pod]
    ask(ns, "ray.util.remove_placement_group(ray.util.get_placement_group('all')); print(0)")
    eventually(lambda: ns.names("services,ingresses", "ray.io/group=cpu") == ["auto-cpu-0"] * 2)


def test_request_resources_stops_at_the_bound_and_only_idle_pods_go(ns):
    floor = ns.lives("ray.io/group=cpu")
    ask(ns, "ray.autoscaler.sdk.request_resources(num_cpus=50); print(0)")
    ask(ns, "ray.autoscaler.sdk.request_resources(num_cpus=3); print(0)")
    assert len(ns.hosts_of_tasks("auto", 3)) == 3
    busy = ns.names("pods", BURST)[-1]
    ip = ns.get("pod", busy)["status"]["podIP"]
    assert hold(ns, "busy", resources={f"node:{ip}": 0.01}) == busy
    ask(ns, "ray.autoscaler.sdk.request_resources(num_cpus=0); print(0)")
    eventually(lambda: ns.names("pods", BURST) == [busy])
    assert changed(floor, ns.lives("ray.io/group=cpu")) == [busy]
    release(ns, "busy")


def test_a_pending_pod_goes_with_its_demand(ns):
    demand = ns.start_python(HEAD, RAY + "task = where.options(num_cpus=0, num_gpus=2).remote(); time.sleep(4)")
    [pod] = eventually(lambda: ns.all("pods", BURST))
    assert (group_of(pod["metadata"]["name"]), pod["status"]["phase"]) == ("mig", "Pending")
    assert demand.wait() == 0


def test_a_burst_pod_whose_raylet_dies_is_cleared(ns):
    pod = hold(ns, "doomed", resources={"a100": 1})
    kill = "import ray, psutil; [each.kill() for each in psutil.process_iter() if each.name() == 'raylet']"
    ns.kubectl("exec", pod, "--", "python3", "-c", kill, check=False)  # The container may end before this does.
    eventually(lambda: ns.get("pod", pod) is None)
    ask(ns, "while 'a100' in ray.cluster_resources(): time.sleep(0.2)\nprint(0)")


def test_edits_while_scaled_out(shared_stack, ns, config):
    def edit():
        before = ns.lives("ray.io/cluster")
        shared_stack.configure(rayClusters={"auto": config}).up()
        return changed(before, ns.lives("ray.io/cluster"))

    on_gpu, on_special = hold(ns, "one", num_gpus=1), hold(ns, "two", resources={"a100": 1})
    shared_stack.assert_settled()
    groups = config["workerGroups"]
    groups["cpu"]["maxReplicas"] = 4
    groups["new"] = {**groups["special"], "customResources": {"h100": 1}}
    assert edit() == []

    groups["special"]["image"] = RENAMED_IMAGE
    del groups["gpu"]
    assert edit() == [on_gpu, on_special]
    assert (
        group_of(ask(ns, "print(json.dumps(ray.get(where.options(num_cpus=0, resources={'h100': 1}).remote())))"))
        == "new"
    )


def test_ray_status_shows_it_and_its_log_is_quiet(ns):
    pod = hold(ns, "shown", resources={"a100": 1})
    status = ns.kubectl("exec", HEAD, "--", "ray", "status")
    assert "1 special" in status
    assert "1 cpu.floor" in status
    lines = ns.logs("raycomponents/role=autoscaler").splitlines()
    assert [line for line in lines if not re.search(" raycomponents: (watching|launched|removing)", line)] == []
    assert group_of(pod) == "special"
    release(ns, "shown")


@pytest.mark.parametrize("victim", ["ray.io/node-type=head", "raycomponents/role=autoscaler"])
def test_scaling_resumes_both_ways_after_a_kill(ns, victim):
    hold(ns, "before", resources={"a100": 1})
    ns.kubectl("delete", "pod", "-l", victim)
    eventually(lambda: ns.is_ready(HEAD))
    if "autoscaler" in victim:
        release(ns, "before")
    assert (
        group_of(ask(ns, "print(json.dumps(ray.get(where.options(num_cpus=0, resources={'h100': 1}).remote())))"))
        == "new"
    )


def test_a_full_quota_is_reported_and_outlived(ns):
    quota = {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "full"}, "spec": {"hard": {"pods": "1"}}}
    ns.apply(quota)
    eventually(lambda: ns.get("resourcequota", "full")["status"].get("used"))
    task = ns.start_python(HEAD, RAY + "print(ray.get(where.options(num_cpus=0, resources={'a100': 1}).remote()))")
    eventually(lambda: "exceeded quota" in ns.logs("raycomponents/role=autoscaler"))
    eventually(lambda: "cannot launch a burst pod: exceeded quota" in json.dumps(ns.all("events")))
    ns.kubectl("delete", "resourcequota", "full")
    assert group_of(last_printed(task.communicate(timeout=60)[0])) == "special"


def test_turning_autoscaling_off_takes_what_it_made_and_restarts_nothing(shared_stack, ns, config):
    pod, before = hold(ns, "last", resources={"a100": 1}), ns.lives("ray.io/cluster")
    config["autoscaling"]["enabled"] = False
    del config["workerGroups"]["cpu"]["nodeService"]
    shared_stack.configure(rayClusters={"auto": config}).up()
    eventually(lambda: changed(before, ns.lives("ray.io/cluster")) == [pod])
    assert ns.names("services,ingresses", "ray.io/group") == []
    shared_stack.destroy()

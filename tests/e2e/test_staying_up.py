"""What Kubernetes does to a cluster, and what a cluster costs when nobody uses it."""

import json

import pytest

from tests.e2e.harness import changed, eventually, ray_cluster

RAY = "import json, os, socket, time, ray\nray.init(namespace='test', log_to_driver=False)\n"
COUNTER = f"""{RAY}
@ray.remote(num_cpus=1)
class Counter:
    count = 0
    def next(self):
        self.count += 1
        return self.count
print(ray.get(Counter.options(name="counter", lifetime="detached", get_if_exists=True).remote().next.remote()))
"""
DRAINED = f"""{RAY}
@ray.remote(max_retries=0)
def long_task():
    open("/tmp/started", "w")
    while not os.path.exists("/tmp/go"):
        time.sleep(0.05)
    return socket.gethostname(), bytes(5_000_000)
[node] = [node for node in ray.nodes() if node["NodeManagerHostname"] == "a-cpu-1"]
result = long_task.options(num_cpus=0.1, resources={{"node:" + node["NodeManagerAddress"]: 0.01}}).remote()
ray.wait([result], fetch_local=False)
time.sleep(2)
host, data = ray.get(result)
print(json.dumps([host, len(data)]))
"""
SPREAD = f"""{RAY}
where = ray.remote(num_cpus=0.1, max_retries=0, scheduling_strategy="SPREAD")(lambda: socket.gethostname())
print(json.dumps(sorted(set(ray.get([where.remote() for _ in range(10)])))))
"""


@pytest.mark.parametrize("image", ["1", "oldest"])
def test_an_evicted_worker_finishes_its_task_and_takes_no_other(stack, image):
    ns = stack.namespace
    # With an hour to drain, an idle pod that waited would hold up the destroy for longer than the test allows.
    stack.configure(rayClusters={"a": ray_cluster(2, image=f"sandbox.local/ray:{image}", drainSeconds=3600)}).up()
    driver, before = ns.start_python("a-head-0", DRAINED), ns.lives()
    eventually(lambda: ns.kubectl("exec", "a-cpu-1", "--", "ls", "/tmp/started", check=False))
    ns.evict("a-cpu-1")
    eventually(lambda: "draining" in ns.kubectl("logs", "a-cpu-1"))
    assert ns.python("a-head-0", SPREAD) == ["a-cpu-0"]
    ns.kubectl("exec", "a-cpu-1", "--", "touch", "/tmp/go")
    assert json.loads(driver.communicate(timeout=60)[0]) == ["a-cpu-1", 5_000_000]
    eventually(lambda: changed(before, ns.lives()) == ["a-cpu-1"], 30)
    stack.destroy()


def assert_actors_outlive_the_head(ns):
    assert ns.python("a-head-0", COUNTER) == 1
    before = ns.lives()
    ns.kubectl("delete", "pod", "a-head-0")
    eventually(lambda: ns.is_ready("a-head-0"))
    assert ns.python("a-head-0", COUNTER) == 2
    assert changed(before, ns.lives()) == ["a-head-0"]


def test_state_in_redis(stack):
    ns = stack.namespace
    ns.start_pod("redis", ["redis-server", "--requirepass", "s3cret", "--protected-mode", "no"])
    redis = {"address": f"{ns.get('pod', 'redis')['status']['podIP']}:6379", "password": {"configSecret": "redis"}}
    stack.set("secrets.redis", "s3cret", "--secret")
    stack.configure(rayClusters={"a": ray_cluster(gcsFaultTolerance={"redis": redis})}).up()
    assert_actors_outlive_the_head(ns)
    assert "s3cret" not in ns.logs("ray.io/cluster")

    stack.destroy()
    stack.up()
    assert ns.python("a-head-0", COUNTER) == 1
    ns.kubectl("delete", "pod", "redis")
    stack.destroy()


def test_state_on_a_volume(stack, tmp_path):
    ns = stack.namespace
    spec = {
        "storageClassName": ns.name,
        "accessModes": ["ReadWriteOnce"],
        "capacity": {"storage": "1Gi"},
        "hostPath": {"path": str(tmp_path / "volume"), "type": "DirectoryOrCreate"},
    }
    ns.apply({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": ns.name}, "spec": spec})
    stack.configure(rayClusters={"a": ray_cluster(gcsFaultTolerance={"volume": {"storageClassName": ns.name}})}).up()
    assert_actors_outlive_the_head(ns)
    stack.destroy()
    ns.kubectl("delete", "persistentvolume", ns.name)


def test_an_unused_cluster_suspends_itself_and_one_command_brings_it_back(stack):
    ns = stack.namespace
    stack.configure(rayClusters={"a": ray_cluster(idleSuspendSeconds=8)}).up()
    assert ns.python("a-head-0", f"{RAY}time.sleep(12); print(1)") == 1, "a driver counts as use"
    eventually(lambda: not ns.names("pods"))
    stack.up("--refresh")
    assert ns.hosts_of_tasks("a") == ["a-cpu-0"]

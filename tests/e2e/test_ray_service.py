"""One service, edited and upgraded under load."""

import pytest

from tests.e2e.harness import INGRESS, changed, eventually, http, ray_cluster
from tests.e2e.load import Load

APP = """
    import asyncio, os
    from ray import serve

    @serve.deployment(max_ongoing_requests=20, ray_actor_options={{"num_cpus": 0.5}})
    class Hello:
        async def __call__(self, request):
            await asyncio.sleep(float(request.query_params.get("seconds", 0)))
            return "{code} " + os.environ["CLUSTER"]

    app = Hello.bind()
"""


class Service:
    def __init__(self, stack):
        self.stack, self.ns = stack, stack.namespace
        self.host = f"{self.ns.name}.example.com"
        self.application = {"import_path": "main:app", "deployments": [{"name": "Hello", "num_replicas": 2}]}
        self.config = {
            "cluster": ray_cluster(2, env={"CLUSTER": "blue"}),
            "workingDir": "app",
            "serveConfig": {"applications": [self.application]},
            "ingress": {"host": self.host, "className": "traefik"},
        }
        self.write("v1")

    def write(self, code):
        self.stack.write({"app/main.py": APP.format(code=code)})

    def configured(self):
        return self.stack.configure(rayServices={"api": self.config})

    @property
    def address(self):
        return f"{self.ns.get('service', 'api-serve-svc')['spec']['clusterIP']}:8000"

    def answer(self):
        return http(f"http://{self.address}")[1]

    def load(self):
        return Load(self.address, self.host)

    def nodes(self):
        return self.ns.lives("ray.io/cluster")


@pytest.fixture(scope="module")
def service(shared_stack):
    made = Service(shared_stack)
    made.configured().up()
    eventually(lambda: http(INGRESS, {"Host": made.host})[0] == 200)
    return made


def test_it_serves_when_up_returns_and_the_ingress_leads_nowhere_else(shared_stack, service):
    assert service.answer() == "v1 blue"
    outputs = shared_stack.outputs()["rayServices"]["api"]
    assert outputs["serveUrl"] == f"http://api-serve-svc.{service.ns.name}.svc:8000"
    assert http(f"{INGRESS}/api/jobs/", {"Host": service.host}) == (200, "v1 blue")
    shared_stack.assert_settled()


def test_code_and_counts_change_in_place(shared_stack, service):
    before = service.nodes()
    service.write("v2")
    service.config["cluster"]["workerGroups"]["cpu"]["replicas"] = 1
    with service.load() as load:
        service.configured().up()
        eventually(lambda: load.answers["v2 blue"] > 10 and len(service.nodes()) == 2)
    assert load.failures == []
    assert [pod.split("-", 2)[2] for pod in changed(before, service.nodes())] == ["cpu-1"]


def test_a_broken_edit_fails_with_serves_error_and_the_old_code_serves_on(shared_stack, service):
    answer = service.answer()
    service.application["import_path"] = "main:missing"
    with service.load() as load:
        output = service.configured().failing_up()
        service.application["import_path"] = "main:app"
        service.configured().up()
    assert "has no attribute 'missing'" in output
    assert (load.failures, list(load.answers)) == ([], [answer])


def test_a_cluster_upgrade_loses_no_request(shared_stack, service):
    before, code = service.nodes(), service.answer().split()[0]
    service.config["cluster"]["env"]["CLUSTER"] = "green"
    with service.load() as load:
        service.configured().up()
    assert load.failures == []
    assert sorted(load.answers) == [f"{code} blue", f"{code} green"]
    assert not before.keys() & service.nodes().keys()


def test_a_broken_upgrade_and_its_revert_lose_no_request(shared_stack, service):
    before, answer, working = service.nodes(), service.answer(), service.config
    applications = [{"import_path": "missing:app"}]
    service.config = {**working, "cluster": ray_cluster(0), "serveConfig": {"applications": applications}}
    with service.load() as load:
        for flags in ([], ["--continue-on-error"], ["--continue-on-error"]):
            assert "No module named 'missing'" in service.configured().failing_up(*flags)
        service.config = working
        service.configured().up()
    assert (load.failures, list(load.answers)) == ([], [answer])
    assert service.nodes() == before
    shared_stack.assert_settled()


def test_applications_return_after_the_head_is_replaced(service):
    answer = service.answer()
    service.ns.kubectl("delete", "pod", "-l", "ray.io/node-type=head")
    eventually(lambda: all(map(service.ns.is_ready, service.nodes())) and service.answer() == answer, 90)


def test_destroy_leaves_nothing(shared_stack, service):
    shared_stack.destroy()


def test_recreate_never_has_two_clusters_and_serve_drives_the_autoscaler(stack):
    service = Service(stack)
    cluster = service.config["cluster"] = ray_cluster(image="sandbox.local/ray:oldest", env={"CLUSTER": "blue"})
    cluster["workerGroups"]["cpu"] |= {"replicas": 0, "maxReplicas": 1}
    scaling = {"min_replicas": 1, "max_replicas": 2}
    service.application["deployments"] = [{"name": "Hello", "autoscaling_config": scaling}]
    service.config["upgrade"] = "recreate"
    service.configured().up()
    eventually(lambda: service.answer() == "v1 blue", 5)
    assert len(service.ns.names("pods", "raycomponents/pool=burst")) == 1

    cluster["env"]["CLUSTER"] = "green"
    [head] = service.ns.names("pods", "ray.io/node-type=head")
    service.configured().up()
    assert service.ns.names("pods", "ray.io/node-type=head") == [head]
    eventually(lambda: service.answer() == "v1 green", 5)
    stack.destroy()

import pulumi
import pytest
from pulumi_kubernetes.core.v1 import Namespace

from raycomponents import RayService
from raycomponents.testing import run
from tests.mocks import IMAGE, dependencies, deploy, faults

APPLICATION = {"import_path": "main:app"}
CLUSTER = {"image": IMAGE, "workerGroups": {"g": {}}}
SERVICE = {"cluster": CLUSTER, "serveConfig": {"applications": [APPLICATION]}}


def serving(result):
    return result.find("Service", "s-serve-svc").manifest["spec"]["selector"]["ray.io/cluster"]


def service(**edit):
    return deploy(rayServices={"s": {**SERVICE, **edit}})


@pytest.mark.parametrize(
    ("edit", "in_place"),
    [
        ({"serveConfig": {"applications": [{**APPLICATION, "args": {"a": 1}}]}}, True),
        ({"cluster": {**CLUSTER, "workerGroups": {"g": {"replicas": 3, "maxReplicas": 9}}}}, True),
        ({"ingress": {}, "serviceType": "NodePort", "helper": {"labels": {"a": "b"}}}, True),
        ({"cluster": {**CLUSTER, "image": "other"}}, False),
        ({"cluster": {**CLUSTER, "tolerations": [{"key": "a"}]}}, False),
        ({"cluster": {**CLUSTER, "workerGroups": {"g": {}, "h": {}}}}, False),
        ({"serveConfig": {"applications": [APPLICATION], "http_options": {"port": 9000}}}, False),
        ({"podSecurity": "restricted"}, False),
    ],
)
def test_which_edits_need_a_second_cluster(edit, in_place):
    assert (serving(service()) == serving(service(**edit))) == in_place


def test_traffic_moves_only_after_the_applications_run():
    result = service()
    [switch] = [each for each in result.resources if each.type.endswith("ServicePatch")]
    assert {f"Job/{serving(result)}-deploy", f"StatefulSet/{serving(result)}-g"} <= dependencies(result, switch)
    assert list(result.find("Service", "s-serve-svc").request.ignoreChanges) == ["spec.selector"]


def test_grpc_passes_the_service_and_the_policy():
    result = service(serveConfig={"applications": [APPLICATION], "grpc_options": {"grpc_servicer_functions": ["a.b"]}})
    assert 9000 in [port["port"] for port in result.find("Service", "s-serve-svc").manifest["spec"]["ports"]]
    assert {"port": 9000, "protocol": "TCP"} in result.objects("NetworkPolicy")[0].manifest["spec"]["ingress"][-1][
        "ports"
    ]


def test_a_rotation_leaves_the_serving_generations_token_alone():
    assert not [
        each
        for each in service(cluster={**CLUSTER, "auth": {"rotation": 2}}).objects("Secret")
        if each.name == "s-token"
    ]


def test_an_image_from_an_output_makes_generations_too():
    def with_image(image, **options):
        return run(lambda: RayService("s", {**SERVICE, "cluster": {**CLUSTER, "image": image()}}), **options)

    assert serving(with_image(lambda: pulumi.Output.from_input(IMAGE))) == serving(service())
    assert serving(with_image(lambda: Namespace("n").status.apply(str), preview=True)) == "s-xxxxxx"


@pytest.mark.parametrize(
    ("edit", "expected"),
    [
        ({"serveConfig": {"applications": []}}, "serveConfig.applications: must list at least one"),
        ({"serveConfig": {"applications": [{}]}}, "serveConfig.applications[0].import_path: is required"),
        (
            {"serveConfig": {"applications": [{**APPLICATION, "deployments": [{"name": "a", "numReplicas": 2}]}]}},
            "serveConfig.applications[0].deployments[0].numReplicas: unknown key; did you mean num_replicas?",
        ),
        (
            {"serveConfig": {"applications": [APPLICATION], "grpc_options": "x"}},
            "serveConfig.grpc_options: must be a mapping",
        ),
        (
            {"serveConfig": {"applications": [{**APPLICATION, "deployments": 3}]}},
            "serveConfig.applications[0].deployments: must be a list",
        ),
        (
            {"serveConfig": {"applications": [{**APPLICATION, "runtime_env": "pip"}]}},
            "serveConfig.applications[0].runtime_env: must be a",
        ),
        (
            {"serveConfig": {"applications": [APPLICATION], "http_options": {"port": 70000}}},
            "serveConfig.http_options.port: must be from 1 to 65535",
        ),
        (
            {
                "workingDir": "tests/code",
                "serveConfig": {"applications": [{**APPLICATION, "runtime_env": {"excludes": ["a"]}}]},
            },
            "serveConfig.applications[0].runtime_env.excludes: would leave nothing",
        ),
        ({"cluster": {**CLUSTER, "ingress": {}}}, "cluster.ingress: would expose the dashboard"),
    ],
)
def test_faults(edit, expected):
    [fault] = faults(rayServices={"s": {**SERVICE, **edit}})
    assert fault.startswith(f"rayServices.s.{expected}")

import json

import pulumi
import pytest
from pulumi_kubernetes.core.v1 import ContainerArgs, Namespace, PodSpecArgs, PodTemplateSpecArgs

from raycomponents import ConfigError, HeadSpec, RayCluster, RayClusterSpec, WorkerGroupSpec
from raycomponents.testing import UNKNOWN, run
from tests.mocks import IMAGE, cluster, dependencies, deploy, env, faults, main, pod, restarted

GROUPS = {"a": {"replicas": 2}, "b": {}}


def flags(**group):
    return main(cluster(workerGroups={"g": group}), "c-g")["args"]


@pytest.mark.parametrize(
    ("group", "replicas", "lowest", "highest"),
    [
        ({}, 1, 1, 1),
        ({"replicas": "3"}, 3, 3, 3),
        ({"replicas": 0, "maxReplicas": 4}, 0, 0, 4),
        ({"minReplicas": 2.0, "maxReplicas": 5}, 2, 2, 5),
        ({"replicas": 2, "minReplicas": 1, "maxReplicas": 2}, 2, 1, 2),
    ],
)
def test_config_sizes_the_stateful_set(group, replicas, lowest, highest):
    result = cluster(workerGroups={"g": group})
    spec, outputs = result.find("StatefulSet", "c-g").manifest["spec"], result.outputs["rayClusters"]["c"]
    assert (spec["replicas"], spec["podManagementPolicy"]) == (replicas, "Parallel")
    assert (outputs["desiredWorkers"], outputs["minWorkers"], outputs["maxWorkers"]) == (replicas, lowest, highest)
    assert bool(result.objects("Deployment")) == (highest > replicas)


def test_no_pod_comes_before_the_service_that_another_owner_would_hold():
    result = cluster(workerGroups=GROUPS)
    for name in ("c-head", "c-a"):
        stateful_set = result.find("StatefulSet", name)
        assert {"Service/c-head-svc", "Secret/c-token", "NetworkPolicy/c-ray"} <= dependencies(result, stateful_set)
        assert list(stateful_set.request.replaceOnChanges) == ["spec.template"]
        assert stateful_set.request.deleteBeforeReplace
        assert stateful_set.request.customTimeouts.create == "600s"
    assert list(result.find("Secret", "c-token").request.ignoreChanges) == ["data"]


@pytest.mark.parametrize(
    ("edit", "expected"),
    [
        ({"workerGroups": {**GROUPS, "a": {"replicas": 5}}}, []),
        ({"workerGroups": {**GROUPS, "a": {"replicas": 2, "maxReplicas": 9}}}, ["c-autoscaler"]),
        ({"workerGroups": {**GROUPS, "b": {"image": "other"}}}, ["c-b"]),
        ({"workerGroups": {**GROUPS, "new": {}}}, ["c-new"]),
        ({"head": {"serviceType": "NodePort"}, "ingress": {}, "networkPolicy": {"enabled": False}}, []),
        ({"readyTimeoutSeconds": 5, "suspend": True, "podMonitor": {}}, []),
        ({"head": {"memory": "8Gi"}}, ["c-a", "c-b", "c-head"]),
        ({"auth": {"rotation": 2}}, ["c-a", "c-b", "c-head"]),
    ],
)
def test_an_edit_restarts_the_least(edit, expected):
    assert restarted(cluster(workerGroups=GROUPS), cluster(**{"workerGroups": GROUPS, **edit})) == expected


def test_a_head_that_keeps_its_state_changes_alone():
    saved = {"workerGroups": GROUPS, "gcsFaultTolerance": {"redis": {"address": "redis:6379"}}}
    assert restarted(cluster(**saved), cluster(**saved, head={"cpu": 2})) == ["c-head"]


def test_a_new_secret_restarts_the_pods_that_use_it():
    clusters = {"c": {"image": IMAGE, "workerGroups": {**GROUPS, "b": {"env": {"T": {"configSecret": "t"}}}}}}
    assert restarted(*(deploy(rayClusters=clusters, secrets={"t": value}) for value in "12")) == ["c-b"]


@pytest.mark.parametrize(
    ("group", "expected"),
    [
        ({"cpu": "500m"}, ["--num-cpus=1", "--num-gpus=0"]),
        ({"cpu": 2.5, "memory": "10G"}, ["--num-cpus=3", "--memory=10000000000", "--object-store-memory=3000000000"]),
        (
            {"resources": {"requests": {"cpu": 2, "memory": "100Mi"}}},
            ["--num-cpus=2", "--object-store-memory=83886080"],
        ),
        ({"gpu": 2}, ["--num-gpus=2"]),
        ({"resources": {"limits": {"amd.com/gpu": 1, "nvidia.com/mig-1g.5gb": 2}}}, ["--num-gpus=3"]),
        ({"resources": {"limits": {"nvidia.com/gpu.shared": 1, "nvidia.com/gpumem": 9}}}, ["--num-gpus=1"]),
        (
            {"resources": {"limits": {"google.com/tpu": 4}}, "customResources": {"a": 0.5}},
            ['--resources={"TPU": 4, "a": 0.5}'],
        ),
        (
            {"cpu": 4, "rayStartParams": {"num-cpus": 0, "verbose": True, "log-color": False}},
            ["--num-cpus=0", "--verbose", "--log-color=false"],
        ),
        ({"rayStartParams": {"labels": "a=$(B)"}}, ["--labels=a=$$(B)"]),
        (
            {"podTemplate": {"spec": {"containers": [{"name": "ray", "resources": {"limits": {"cpu": 7}}}]}}},
            ["--num-cpus=7"],
        ),
        ({"spill": "50Gi"}, ["--object-spilling-directory=/var/spill"]),
    ],
)
def test_flags_follow_the_pod(group, expected):
    assert set(expected) <= set(flags(**group))


def test_the_autoscaler_expects_what_the_node_will_offer():
    group = {"maxReplicas": 3, "cpu": 2, "memory": "1G", "gpu": 1, "customResources": {"x": 1}}
    result = cluster(workerGroups={"g": {**group, "rayStartParams": {"num-gpus": 4, "labels": "zone=a"}}})
    expected = json.loads(env(main(result, "c-autoscaler", "Deployment"))["RAYCOMPONENTS_SETTINGS"])["groups"]["g"]
    assert expected["resources"] == {"CPU": 2, "GPU": 4, "memory": 10**9, "object_store_memory": 3 * 10**8, "x": 1}
    assert (expected["labels"], expected["maxBurst"]) == ({"zone": "a"}, 2)


def test_ray_version_picks_the_image():
    result = deploy(rayClusters={"c": {"rayVersion": "2.55.1", "workerGroups": {"g": {"gpu": 1}}}})
    assert [main(result, name)["image"] for name in ("c-head", "c-g")] == [
        "rayproject/ray:2.55.1",
        "rayproject/ray:2.55.1-gpu",
    ]


def test_moved_ports_move_everywhere():
    result = cluster(head={"rayStartParams": {"port": 7000, "dashboard-port": 9000}}, workerGroups=GROUPS, ingress={})
    ports = {each["name"]: each["port"] for each in result.find("Service", "c-head-svc").manifest["spec"]["ports"]}
    assert ports == {"gcs-server": 7000, "dashboard": 9000, "client": 10001, "serve": 8000, "metrics": 8080}
    assert "--address=c-head-svc:7000" in main(result, "c-a")["args"]
    assert result.outputs["rayClusters"]["c"]["dashboardUrl"] == "http://c-head-svc.default.svc:9000"


def test_role_options_lie_over_the_clusters():
    result = cluster(
        env={"A": "all", "B": 2},
        resources={"requests": {"cpu": "100m"}, "limits": {"memory": "1Gi"}},
        tolerations=[{"key": "spot"}],
        volumes={"/data": {"claim": "data", "readOnly": True}},
        workerGroups={"g": {"env": {"A": "mine"}, "cpu": 4, "memory": "8Gi", "tolerations": [], "spill": "5Gi"}},
    )
    container = main(result, "c-g")
    assert (env(container)["A"], env(container)["B"]) == ("mine", "2")
    assert container["resources"] == {
        "requests": {"cpu": "100m", "memory": "8Gi", "ephemeral-storage": "5Gi"},
        "limits": {"cpu": "4", "memory": "8Gi"},
    }
    assert {"/data", "/dev/shm", "/var/spill"} <= {mount["mountPath"] for mount in container["volumeMounts"]}
    assert {"name": "raycomponents-shm", "emptyDir": {"medium": "Memory", "sizeLimit": "8Gi"}} in pod(result, "c-g")[
        "spec"
    ]["volumes"]
    assert ("tolerations" in pod(result, "c-head")["spec"], "tolerations" in pod(result, "c-g")["spec"]) == (
        True,
        False,
    )


def test_a_devices_request_follows_its_limit():
    result = cluster(gpu=1, workerGroups={"g": {"resources": {"limits": {"nvidia.com/gpu": 4}}}})
    assert [sizes["nvidia.com/gpu"] for sizes in main(result, "c-g")["resources"].values()] == ["4", "4"]


def test_the_gateway_is_reachable_when_the_dashboard_has_moved():
    assert rules_for(8265, ingress={"path": "/ray"}, head={"rayStartParams": {"dashboard-port": 9000}}) == [None]


def test_restart_policy_is_forced_with_a_warning():
    result = cluster(workerGroups={"g": {"podTemplate": {"spec": {"restartPolicy": "Never"}}}})
    assert pod(result, "c-g")["spec"]["restartPolicy"] == "Always"
    assert result.warnings == ["workerGroups.g.podTemplate.spec.restartPolicy: is forced to Always for these pods"]


@pytest.mark.parametrize("evictable", [False, True])
def test_the_head_asks_not_to_be_evicted(evictable):
    annotations = pod(cluster(head={"evictable": evictable}), "c-head")["metadata"].get("annotations", {})
    assert ("karpenter.sh/do-not-disrupt" in annotations) != evictable


def test_an_idle_limit_that_does_nothing_is_pointed_out():
    assert "idleSeconds: has no effect" in cluster(workerGroups={"g": {"idleSeconds": 5}}).warnings[0]


def test_empty_keys_and_repeated_ports_in_a_template_change_nothing():
    ray = {"name": "ray", "env": None, "volumeMounts": None, "ports": [{"name": "gcs", "containerPort": 6379}]}
    template = {"metadata": None, "spec": {"volumes": None, "containers": [ray]}}
    assert restarted(cluster(), cluster(head={"podTemplate": template})) == []


def rules_for(port, **spec):
    """Who besides our own pods may reach the port. None stands for anyone."""
    rules = cluster(**spec).find("NetworkPolicy", "c-ray").manifest["spec"]["ingress"][2:]
    return [rule.get("from") for rule in rules if port in (each["port"] for each in rule["ports"])]


def test_the_policy_opens_only_what_is_guarded():
    peers = [{"ipBlock": {"cidr": "192.0.2.0/24"}}]
    assert (rules_for(6379), rules_for(8265)) == ([], [None])
    assert rules_for(8265, auth={"enabled": False}) == [[{"podSelector": {}}]]
    assert rules_for(8000, networkPolicy={"allowFrom": peers}) == [peers]
    assert rules_for(8265, networkPolicy={"allowFrom": []}) == []


@pytest.mark.parametrize(
    ("port", "params"),
    [
        (6379, {}),
        (8265, {}),
        (52365, {}),
        (7000, {"dashboard-agent-listen-port": 7000}),
        (7000, {"node-manager-port": 7000}),
    ],
)
@pytest.mark.parametrize("through_a_service", [False, True])
def test_with_no_token_no_port_of_rays_is_opened_under_another_name(port, params, through_a_service):
    container = {"name": "ray", "ports": [{"name": "mine", "containerPort": port}]}
    opened = (
        {"nodeService": {"ports": {"mine": port}}}
        if through_a_service
        else {"podTemplate": {"spec": {"containers": [container]}}}
    )
    assert None not in rules_for(port, auth={"enabled": False}, rayStartParams=params, workerGroups={"g": opened})


def test_with_no_token_a_port_of_the_users_own_is_open():
    container = {"name": "ray", "ports": [{"name": "mine", "containerPort": 7000}]}
    assert rules_for(7000, auth={"enabled": False}, **template(containers=[container])) == [None]


def test_an_empty_peer_selector_is_kept():
    """Dropped, it would leave a rule that lets in everyone."""
    assert rules_for(8265, networkPolicy={"allowFrom": [{"podSelector": {}}]}) == [[{"podSelector": {}}]]


def template(**spec):
    return {"head": {"podTemplate": {"spec": spec}}}


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ({"workerGroup": {}}, "workerGroup: unknown key; did you mean workerGroups?"),
        ({"workerGroups": []}, "workerGroups: must be a mapping"),
        ({"workerGroups": {"g": {"replicas": True}}}, "workerGroups.g.replicas: must be a whole number"),
        ({"workerGroups": {"g": {"replicas": -1}}}, "workerGroups.g.replicas: must be greater than or equal to 0"),
        ({"workerGroups": {"g": {"replicas": 1, "minReplicas": 2}}}, "workerGroups.g.replicas: 1 is below minReplicas"),
        (
            {"workerGroups": {"g": {"replicas": 2, "minReplicas": 1, "maxReplicas": 3}}},
            "workerGroups.g.minReplicas: differs",
        ),
        ({"workerGroups": {"G_1": {}}}, "workerGroups.G_1: must be lower-case"),
        (
            {"workerGroups": {"g" * 51: {}}},
            f"workerGroups.{'g' * 51}: makes the StatefulSet name c-{'g' * 51}, over the limit of 52",
        ),
        ({"workerGroups": {"head": {}}}, "workerGroups.head: is the head's name"),
        ({"memory": 512}, "memory: is less than a megabyte"),
        ({"memory": "512m"}, "memory: is less than a megabyte"),
        ({"resources": {"limits": {"memory": "512m"}}}, "head.resources: the memory limit is less than a megabyte"),
        ({"cpu": 1, "resources": {"requests": {"cpu": 2}}}, "head.resources: the cpu request (2) is above its limit"),
        ({"resources": {"limits": {"gpu": 1}}}, "head.resources: Kubernetes has no resource gpu"),
        ({"env": {"V": 1.10}}, "env.V: must be text: put it in quotes"),
        ({"env": {"V": {"configSecret": "nope"}}}, "env.V: there is no secret named nope"),
        ({"env": {"RAY_AUTH_MODE": "disabled"}}, "head.env.RAY_AUTH_MODE: is set by `auth`"),
        ({"labels": {"ray.io/cluster": "other"}}, "head.labels.ray.io/cluster: is set by raycomponents"),
        ({"labels": {"team": "a,b"}}, "labels.team: must be letters"),
        ({"image": None}, "head.image: is required"),
        ({"image": "rayproject/ray:2.51.1-py311"}, "head.image: Ray 2.51.1 ignores the token"),
        ({"rayVersion": "2.9.0"}, "rayVersion: Ray 2.9.0 ignores the token"),
        ({"rayVersion": 2.60}, "rayVersion: must be text"),
        ({"rayVersion": "2.60.0", "image": "rayproject/ray:2.61.0"}, "head.image: is Ray 2.61.0, but rayVersion"),
        ({"auth": {"enabled": False}, "ingress": {}}, "ingress: would let anyone"),
        ({"auth": {"enabled": "false"}, "head": {"serviceType": "LoadBalancer"}}, "head.serviceType: would let anyone"),
        (
            {"rayStartParams": {"num_cpus": 1}},
            "head.rayStartParams.num_cpus: is not a flag of ray start; did you mean num-cpus?",
        ),
        ({"rayStartParams": {"num-cpus": 0.5}}, "head.rayStartParams.num-cpus: must be a whole number"),
        (
            {"gcsFaultTolerance": {"redis": {"address": "r", "password": "x"}}},
            "gcsFaultTolerance.redis.password: would show",
        ),
        ({"head": {"rayStartParams": {"port": 99999}}}, "head.rayStartParams: the gcs-server port must be from 1"),
        (
            {"rayStartParams": {"metrics-export-port": 8266}},
            "head.rayStartParams: the probe and metrics ports are both",
        ),
        (
            {"head": {"rayStartParams": {"dashboard-port": 8080}}},
            "head.rayStartParams: the dashboard and metrics ports",
        ),
        ({"queue": "q", "workerGroups": {"g": {"maxReplicas": 2}}}, "queue: cannot go with autoscaling"),
        (
            template(containers=[{"name": "ray", "ports": [{"name": "client", "containerPort": 1}]}]),
            "head.podTemplate: moves the port",
        ),
        (template(nodeSelecter={}), "head.podTemplate.spec.nodeSelecter: unknown key; did you mean nodeSelector?"),
        (template(hostIPC=True, host_ipc=True), "head.podTemplate.spec.host_ipc: is given in two spellings"),
        (
            template(containers=[{"name": "ray", "env": [{"nmae": "A"}]}]),
            "head.podTemplate.spec.containers[0].env[0].nmae: unknown",
        ),
        (
            template(containers=[{"name": "ray", "volumeMounts": [{"name": "a"}]}]),
            "head.podTemplate.spec.containers[0].volumeMounts[0].mountPath: is required",
        ),
        (template(containers=[{"name": "ray-head"}]), "head.podTemplate.spec: the container ray-head needs an image"),
        (template(containers=[{"name": "ray", "command": ["x"]}]), "head.podTemplate: cannot replace"),
        ({"networkPolicy": {"enabled": False, "allowFrom": []}}, "networkPolicy.allowFrom: would keep nobody out"),
        (
            {
                "auth": {"enabled": False},
                "networkPolicy": {"allowFrom": [{"podSelector": {}}]},
                "head": {"serviceType": "NodePort", "podTemplate": {"spec": {"hostNetwork": True}}},
            },
            "head.serviceType: would be open to all",
        ),
        ({"helper": {"serviceAccount": "mine"}, "idleSuspendSeconds": 1}, "helper.serviceAccount: cannot be set"),
        ({"bad\x1b]0;key": 1}, "bad\\x1b]0;key: unknown key"),
    ],
)
def test_a_fault_has_its_path_and_its_remedy(spec, expected):
    [fault] = faults(rayClusters={"c": {"image": IMAGE, **spec}})
    assert fault.startswith(f"rayClusters.c.{expected}")


def test_an_old_ray_is_allowed_without_authentication():
    assert env(main(cluster(rayVersion="2.9.0", auth={"enabled": False}), "c-head"))["RAY_AUTH_MODE"] == "disabled"


def test_a_mapping_a_typed_spec_and_config_give_the_same_objects():
    sidecar = PodTemplateSpecArgs(spec=PodSpecArgs(host_ipc=True, containers=[ContainerArgs(name="s", image="i")]))
    typed = RayClusterSpec(
        image=IMAGE, head=HeadSpec(pod_template=sidecar), worker_groups={"g": WorkerGroupSpec(max_replicas=2)}
    )
    plain = {
        **template(hostIPC=True, containers=[{"name": "s", "image": "i"}]),
        "workerGroups": {"g": {"maxReplicas": 2}},
    }
    results = [
        run(lambda: RayCluster("c", typed)),
        run(lambda: RayCluster("c", {"image": IMAGE, **plain})),
        cluster(**plain),
    ]
    objects = [[each.manifest for each in result.objects() if each.manifest["kind"] != "Secret"] for result in results]
    assert objects[0] == objects[1] == objects[2]


def test_unknown_outputs_hide_only_their_own_leaves():
    def program():
        unknown = Namespace("n").status.apply(str)
        RayCluster("c", {"image": unknown, "namespace": unknown, "env": {"T": pulumi.Output.secret(unknown)}})

    result = run(program, preview=True)
    assert (main(result, "c-head")["image"], main(result, "c-head")["args"][:2]) == (UNKNOWN, ["ray", "start"])


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        (lambda: {"image": pulumi.Output.secret("not an image")}, "image: the value of this Output is not an image"),
        (lambda: {"workerGroups": {"g": {"replicas": pulumi.Output.from_input(2)}}}, "replicas: cannot be an Output"),
        (lambda: {"head": pulumi.Output.from_input({})}, "head: cannot be an Output"),
    ],
)
def test_a_bad_output(spec, expected):
    with pytest.raises(ConfigError, match=expected):
        run(lambda: RayCluster("c", {"image": IMAGE, **spec()}))


def test_two_components_in_a_program_may_not_share_names():
    with pytest.raises(ConfigError, match="which RayCluster a already has"):
        run(lambda: [RayCluster(name, {"image": IMAGE, "name": "a"}) for name in "ab"])

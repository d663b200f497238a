import base64
import subprocess

import pytest

from tests.importers.samples import cluster, cluster_spec, document, entry, job, notes, refusal, service, template

FROM_SECRET = {"secretKeyRef": {"name": "login", "key": "k"}}


def head_with(**container):
    return cluster({"template": template(**container)})


def test_what_roles_share_is_said_once_in_short_options():
    def role(memory, ports=()):
        return template(
            {"nodeSelector": {"pool": "ml"}, "volumes": [{"name": "d", "persistentVolumeClaim": {"claimName": "c"}}]},
            env=[{"name": "A", "value": "$HOME"}, {"name": "B", "valueFrom": FROM_SECRET}],
            resources={"limits": {"cpu": "1", "memory": memory}, "requests": {"cpu": "1000m"}},
            volumeMounts=[{"name": "d", "mountPath": "/data"}],
            ports=list(ports),
        )

    head = {"template": role("2Gi", [{"name": "gcs", "containerPort": 6379}]), "rayStartParams": {"port": "6379"}}
    assert entry(cluster(head, {"template": role("8Gi"), "replicas": 2})) == {
        "image": "app:1",
        "cpu": 1,
        "env": {"A": "$HOME", "B": FROM_SECRET},
        "volumes": {"/data": {"claim": "c"}},
        "nodeSelector": {"pool": "ml"},
        "head": {"memory": "2Gi"},
        "workerGroups": {"cpu": {"replicas": 2, "memory": "8Gi"}},
    }


def test_the_rest_stays_in_the_template_under_our_container_name():
    limit = {"name": "N", "valueFrom": {"resourceFieldRef": {"containerName": "main", "resource": "limits.cpu"}}}
    [main] = entry(head_with(env=[limit], securityContext={}, workingDir=None))["podTemplate"]["spec"]["containers"]
    assert main.keys() == {"name", "env"}
    assert main["name"] == main["env"][0]["valueFrom"]["resourceFieldRef"]["containerName"] == "ray"


def test_variables_that_kubernetes_expands_keep_their_order_in_the_template():
    variables = [{"name": "Z", "value": "1"}, {"name": "A", "value": "$(Z)"}]
    assert entry(head_with(env=variables)) == {
        "image": "app:1",
        "podTemplate": {"spec": {"containers": [{"name": "ray", "env": variables}]}},
    }


@pytest.mark.parametrize(
    ("given", "autoscales", "group", "autoscaling"),
    [
        ({"replicas": 2, "maxReplicas": 5}, False, {"replicas": 2, "maxReplicas": 5}, {"enabled": False}),
        ({"replicas": 9, "maxReplicas": 5}, False, {"replicas": 5}, None),
        ({}, False, {"replicas": 0}, None),
        ({"replicas": 3, "minReplicas": 1, "maxReplicas": 5}, True, {"replicas": 1, "maxReplicas": 5}, None),
        ({"minReplicas": 2, "maxReplicas": 2}, True, {"replicas": 2}, {"enabled": True}),
        ({}, True, {"replicas": 0, "maxReplicas": 2**31 - 1}, None),
    ],
)
def test_counts_mean_what_they_do_under_kuberay(given, autoscales, group, autoscaling):
    converted = entry(cluster(group=given, enableInTreeAutoscaling=autoscales))
    assert (converted["workerGroups"]["cpu"], converted.get("autoscaling")) == (group, autoscaling)


@pytest.mark.parametrize(
    ("words", "setup", "params"),
    [
        (["pip", "install", "x"], "pip install x", None),
        (["bash", "-lc", "--", "ulimit -n 65536; $KUBERAY_GEN_RAY_START_CMD"], None, None),
        (["sh", "-c", "a; b && eval $KUBERAY_GEN_RAY_START_CMD"], "a; b", None),
        (["sh", "-c", "a\nray start --head \\\n --num-cpus 3 --block"], "a", {"num-cpus": "3"}),
    ],
)
def test_what_runs_before_ray_becomes_setup(words, setup, params):
    converted = entry(head_with(command=words))
    assert (converted.get("setup"), converted.get("head", {}).get("rayStartParams")) == (setup, params)


def test_setup_prints_what_kubernetes_and_the_shell_would_have():
    script = """echo $(A) '$(A) x' "it's $(A)" $(echo sub) '$$(A)'"""
    setup = entry(head_with(command=["sh", "-c", script], env=[{"name": "A", "value": "1"}]))["setup"]
    assert subprocess.check_output(["/bin/sh", "-c", setup], env={"A": "1"}, text=True) == "1 1 x it's 1 sub $(A)\n"


@pytest.mark.parametrize(
    ("manifest", "message"),
    [
        (head_with(command=["sh", "-c", "ray start --head; serve run x"]), "command: is not supported"),
        (head_with(env=[{"name": "URL", "value": "$(FQ_RAY_IP):80"}]), "uses FQ_RAY_IP, which only KubeRay sets"),
        (cluster({"rayStartParams": {"num-cpus": "$N"}}), "num-cpus: is not supported: no shell expands"),
    ],
)
def test_a_start_that_cannot_be_kept_is_refused(manifest, message):
    assert message in refusal(manifest)


@pytest.mark.parametrize("spelling", ['"{\\"a\\": 2}"', "'{\"a\": 2}'", '{"a": 2}'])
def test_resources_lose_their_shell_quotes(spelling):
    assert entry(cluster({"rayStartParams": {"resources": spelling}}))["customResources"] == {"a": 2}


def test_a_groups_resources_and_labels_reach_ray():
    group = entry(cluster(group={"resources": {"CPU": "20", "a": "500m"}, "labels": {"zone": "b"}}))["workerGroups"][
        "cpu"
    ]
    assert group["rayStartParams"] == {"num-cpus": "20", "labels": "zone=b"}
    assert (group["customResources"], group["labels"]) == ({"a": 0.5}, {"zone": "b"})


@pytest.mark.parametrize(
    ("manifest", "auth"),
    [
        (cluster(), None),
        (cluster(authOptions={"mode": "disabled"}), {"enabled": False}),
        (cluster(rayVersion="2.9.0"), {"enabled": False}),
        (head_with(image="rayproject/ray:2.46.0"), {"enabled": False}),
        (cluster(authOptions={"secretName": "s"}), {"secretKeyRef": {"name": "s", "key": "auth_token"}}),
        (head_with(env=[{"name": "RAY_AUTH_TOKEN", "valueFrom": FROM_SECRET}]), FROM_SECRET),
    ],
)
def test_authentication_is_on_unless_it_is_declined_or_impossible(manifest, auth):
    assert entry(manifest).get("auth") == auth


def test_a_cluster_with_no_token_stays_shut_behind_a_public_service():
    converted = entry(cluster({"serviceType": "NodePort"}, rayVersion="2.9.0"))
    assert converted["networkPolicy"] == {"allowFrom": [{"podSelector": {}}]}


def test_saved_state_comes_from_the_field_or_the_older_annotation():
    variables = [{"name": "RAY_REDIS_ADDRESS", "value": "r:1"}, {"name": "REDIS_PASSWORD", "valueFrom": FROM_SECRET}]
    older = cluster({"template": template(env=variables)}, metadata={"annotations": {"ray.io/ft-enabled": "true"}})
    newer = cluster(gcsFaultToleranceOptions={"redisAddress": "r:1", "redisPassword": {"valueFrom": FROM_SECRET}})
    expected = {"image": "app:1", "gcsFaultTolerance": {"redis": {"address": "r:1", "password": FROM_SECRET}}}
    assert entry(older) == entry(newer) == expected
    assert entry(cluster(gcsFaultToleranceOptions={"backend": "rocksdb"}))["gcsFaultTolerance"] == {"volume": {}}


def variables(**given):
    env = [{"name": name, "valueFrom" if isinstance(each, dict) else "value": each} for name, each in given.items()]
    return {"template": template(env=env)}


FROM_MAP = {"configMapKeyRef": {"name": "c", "key": "k"}}
SAVES_STATE = {"annotations": {"ray.io/ft-enabled": "true"}}


@pytest.mark.parametrize(
    ("manifest", "note"),
    [
        (cluster({"labels": {"a": "b"}, "rayStartParams": {"labels": "c=d"}}), "labels: replaces the flag"),
        (cluster({"resources": {"CPU": 1}, "rayStartParams": {"num-cpus": 2}}), "resources.CPU: replaces"),
        (cluster({"resources": {"a": 1}, "rayStartParams": {"resources": '{"a": 2}'}}), "resources.a: replaces"),
        (cluster({"resources": {"nvidia.com/gpu": 1}}), "becomes a custom resource"),
        (cluster(variables(RAY_AUTH_MODE=FROM_MAP)), "RAY_AUTH_MODE: has no effect"),
        (cluster(variables(RAY_AUTH_MODE="k8s")), "RAY_AUTH_MODE: has no effect"),
        (cluster(variables(RAY_AUTH_MODE="token"), authOptions={"mode": "disabled"}), "RAY_AUTH_MODE: has no effect"),
        (cluster(variables(RAY_AUTH_MODE="disabled"), variables(RAY_AUTH_MODE="token")), "RAY_AUTH_MODE: has no"),
        (cluster(variables(RAY_AUTH_TOKEN=FROM_SECRET), authOptions={"secretName": "s"}), "secretName: replaces"),
        (cluster(authOptions={"mode": "disabled", "secretName": "s"}), "its token has no effect"),
        (
            cluster(variables(RAY_REDIS_ADDRESS="r:1", REDIS_USERNAME=FROM_MAP), metadata=SAVES_STATE),
            "REDIS_USERNAME: has no effect",
        ),
        (cluster(variables(H="r", RAY_REDIS_ADDRESS="$(H):1"), metadata=SAVES_STATE), "is taken as written"),
    ],
)
def test_a_setting_that_loses_to_another_or_changes_its_meaning_is_noted(manifest, note):
    assert note in notes(manifest)


def test_settings_that_agree_get_no_note():
    role = variables(RAY_AUTH_MODE="token", RAY_AUTH_TOKEN={"secretKeyRef": {"name": "s", "key": "auth_token"}})
    assert "AUTH" not in notes(cluster(role, role, authOptions={"mode": "token", "secretName": "s"}))


@pytest.mark.parametrize("source", [FROM_MAP, FROM_SECRET])
def test_the_address_of_redis_must_be_written_out(source):
    assert "with a plain value" in refusal(cluster(variables(RAY_REDIS_ADDRESS=source), metadata=SAVES_STATE))


def test_a_head_service_that_is_both_private_and_public_is_refused():
    both = cluster({"serviceType": "LoadBalancer", "headService": {"spec": {"type": "ClusterIP"}}})
    assert "headService.spec.type: is ClusterIP, but serviceType is LoadBalancer" in refusal(both)


def test_a_part_of_a_cpu_is_rounded_up():
    assert entry(cluster({"resources": {"CPU": "1500m"}}))["head"]["rayStartParams"] == {"num-cpus": "2"}


def test_no_message_quotes_a_secret():
    message = refusal(
        cluster(
            {"template": template(env=[{"name": "RAY_AUTH_TOKEN", "value": "hunter2"}])},
            gcsFaultToleranceOptions={"redisAddress": "r:1", "redisPassword": {"value": "hunter2"}},
        )
    )
    noted = notes(cluster({"rayStartParams": {"redis-password": "hunter2"}}))
    assert message.count("must come from a Secret") == 2
    assert "redis-password: has no effect" in noted
    assert "hunter2" not in message + noted


def test_an_ingress_takes_the_clusters_annotations():
    head = {"enableIngress": True, "ingressOptions": {"host": "ray.example.com", "tls": [{"secretName": "tls"}]}}
    metadata = {"annotations": {"kubernetes.io/ingress.class": "nginx", "a": "b"}}
    assert entry(cluster(head, metadata=metadata))["ingress"] == {
        "host": "ray.example.com",
        "className": "nginx",
        "tlsSecret": "tls",
        "annotations": {"a": "b"},
    }


def test_the_first_api_may_leave_the_image_to_its_version():
    pod = template(image=None)
    workers = [{"groupName": "bigCpu", "replicas": 2, "minReplicas": 1, "maxReplicas": 4, "template": pod}]
    spec = {"rayVersion": "2.61.0", "autoscalingEnabled": True, "headNodeSpec": {"template": pod}}
    assert entry(document("RayCluster", {**spec, "workerNodeSpec": workers}, "example.com/v1")) == {
        "rayVersion": "2.61.0",
        "workerGroups": {"bigcpu": {"replicas": 1, "maxReplicas": 4}},
    }


def test_a_job_keeps_its_settings():
    manifest = job(
        runtimeEnv=base64.b64encode(b'{"pip": ["x"]}').decode(),
        entrypointResources='{"accelerator_type:L4": 1}',
        backoffLimit=2,
        activeDeadlineSeconds=60,
        preRunningDeadlineSeconds=30,
    )
    assert entry(manifest) == {
        "entrypoint": "python x.py",
        "runtimeEnv": {"pip": ["x"]},
        "entrypointResources": {"accelerator_type:L4": 1},
        "retries": 2,
        "deadlineSeconds": 60,
        "cluster": {"image": "app:1", "readyTimeoutSeconds": 30},
    }


def test_a_job_may_select_a_cluster_by_name():
    manifest = job(rayClusterSpec=None, clusterSelector={"ray.io/cluster": "train"})
    assert entry(manifest) == {"entrypoint": "python x.py", "clusterName": "train"}


def test_the_defaults_that_differ_are_noted():
    noted = notes(job())
    assert all(words in noted for words in ("token authentication", "NetworkPolicy", "cluster is released"))


def test_a_service_keeps_its_port_and_type():
    manifest = service(
        serveConfigV2="applications: [{import_path: 'main:app'}]\nhttp_options: {port: 9000}",
        serveService={"spec": {"type": "LoadBalancer"}},
        rayClusterConfig=cluster_spec({"template": template(ports=[{"name": "serve", "containerPort": 9000}])}),
    )
    converted = entry(manifest)
    assert converted["serveConfig"]["http_options"] == {"port": 9000}
    assert (converted["serviceType"], converted["cluster"]) == ("LoadBalancer", {"image": "app:1"})

import json

import pytest

from tests.cli.stand_in import exited, unschedulable, waiting

TRAIN = {"image": "ray:1", "workerGroups": {"cpu": {"replicas": 2, "maxReplicas": 5}}}
API = {"cluster": {"image": "ray:1"}, "serveConfig": {"applications": [{"import_path": "main:app"}]}}
BURST = {"raycomponents/pool": "burst"}


@pytest.fixture
def train(server):
    server.deploy(rayClusters={"train": TRAIN})
    return server


def reasons(report):
    return [problem["reason"] for problem in report["problems"]]


def test_counts_floor_and_burst_workers(train, status):
    train.add_pod(train.objects["statefulsets/train-cpu"], "train-cpu-b1", unschedulable("no room"), BURST)
    [report] = status()
    assert (report["kind"], report["phase"], reasons(report)) == ("RayCluster", "Running", ["Unschedulable"])
    assert report["groups"] == [{"name": "cpu", "cluster": "train", "available": 2, "desired": 3, "min": 2, "max": 5}]


def test_suspended(server, status):
    server.deploy(rayClusters={"train": {**TRAIN, "suspend": True}})
    assert status()[0]["phase"] == "Suspended"


@pytest.mark.parametrize(
    ("pod", "fault", "phase", "reason"),
    [
        ("train-cpu-0", unschedulable("Insufficient cpu"), "Pending", "Unschedulable"),
        ("train-cpu-0", waiting("ErrImagePull"), "Error", "ImagePull"),
        ("train-head-0", exited(137, "OOMKilled"), "Error", "OutOfMemory"),
        ("train-cpu-0", exited(1, message="Version mismatch: 1 and 2"), "Error", "VersionMismatch"),
        ("train-autoscaler-0", waiting("ErrImagePull"), "Error", "HelperStuck"),
        ("train-autoscaler-0", {"phase": "Running"}, "Error", "HelperStuck"),
    ],
)
def test_names_the_cause(train, status, pod, fault, phase, reason):
    train.set_status(pod, fault)
    train.objects["statefulsets/train-cpu"]["status"]["readyReplicas"] = 1
    [report] = status(exits=3 if phase == "Error" else 0)
    assert (report["phase"], reasons(report)) == (phase, [reason])
    assert pod in report["problems"][0]["detail"]


@pytest.mark.parametrize(
    ("workload", "kind", "about"),
    [
        ("statefulsets/train-cpu", "StatefulSet", "train-cpu"),
        ("deployments/train-autoscaler", "ReplicaSet", "train-autoscaler-5d4f"),
    ],
)
def test_a_quota_counts_only_while_pods_are_missing(train, status, workload, kind, about):
    train.add_refusal(kind, about, 'pods "x" is forbidden: exceeded quota: small')
    assert reasons(status()[0]) == []
    train.objects[workload]["status"] = {}
    assert reasons(status(exits=3)[0]) == ["Quota"]


def test_a_quota_on_burst_pods_is_told_for_a_while(train, status):
    train.add_refusal("StatefulSet", "train-cpu", "cannot launch a burst pod: exceeded quota")
    assert [(each["phase"], reasons(each)) for each in status()] == [("Running", ["Quota"])]
    train.add_refusal(
        "StatefulSet", "train-cpu", "cannot launch a burst pod: exceeded quota", at="2021-01-01T00:00:00Z"
    )
    assert reasons(status()[0]) == []


def test_a_failed_upgrade_shows_serves_error_and_the_generation_that_serves(server, status):
    server.deploy(rayServices={"api": API})
    stable, [before] = server.objects["services/api-serve-svc"], status()
    old = set(server.objects)
    server.deploy(rayServices={"api": {**API, "cluster": {"image": "ray:2"}}})
    server.add(stable)
    assert (before["phase"], status()[0]["phase"]) == ("Running", "Upgrading")
    [job] = [path for path in server.objects.keys() - old if path.startswith("jobs/")]
    server.objects[job]["status"] = {"conditions": [{"type": "Failed", "status": "True"}]}
    server.set_status(f"{job.removeprefix('jobs/')}-0", exited(1, message="No module named main", phase="Failed"))
    [after] = status(exits=3)
    assert after["liveCluster"] == before["liveCluster"]
    assert [(each["reason"], each["detail"]) for each in after["problems"]] == [
        ("DeployFailed", "No module named main")
    ]


def test_a_damaged_object_hides_no_other(server, status):
    server.deploy(rayClusters={"bad": TRAIN, "good": TRAIN})
    server.annotations("statefulsets/bad-cpu")["raycomponents/bounds"] = "[oops"
    assert [(each["phase"], reasons(each)) for each in status(exits=3)] == [("Error", ["Unreadable"]), ("Running", [])]


@pytest.mark.parametrize(
    ("resource", "phase"), [("events", "Running"), ("pods", "Running"), ("statefulsets", "Unknown")]
)
def test_a_forbidden_kind_hides_no_other(train, cli, resource, phase):
    train.forbidden.add(resource)
    result = cli("status", "--json")
    assert json.loads(result.stdout)[0]["phase"] == phase
    assert f"may not list {resource}" in result.stderr


def test_a_thousand_pods_take_no_more_calls_and_one_line(train, status):
    status()
    few = sorted(train.calls)
    for number in range(1000):
        train.add_pod(train.objects["statefulsets/train-cpu"], f"train-cpu-b{number}", waiting("ErrImagePull"), BURST)
    train.calls.clear()
    [report] = status()
    assert sorted(train.calls) == few
    assert report["groups"][0]["desired"] == 1002
    assert ["and 999 more" in each["detail"] for each in report["problems"]] == [True]


def test_a_pods_text_stays_text(train, cli):
    train.set_status("train-cpu-0", exited(1, message="[bold]a[/] \x1b]0;title\x07 \x9b2J"))
    assert r"[bold]a[/] \x1b]0;title\x07 \x9b2J" in cli("status", exits=3).stdout


def test_watch_prints_each_change_once(train, cli):
    def change(method, path):
        times_asked = train.calls.count((method, path))
        if path == "pods" and times_asked == 3:
            train.set_status("train-cpu-0", waiting("ErrImagePull"))
        if times_asked == 4:  # Losing every right ends the watch.
            train.forbidden.add(path)

    train.on_call = change
    lines = cli("status", "--watch", "--json", exits=1).stdout.splitlines()
    assert [json.loads(line)[0]["phase"] for line in lines] == ["Running", "Error"]


def test_nodes_by_tag(train, cli):
    train.add_pod(train.objects["statefulsets/train-cpu"], "train-cpu-b1", labels=BURST)
    train.annotations("pods/train-cpu-b1")["raycomponents/tags"] = '{"team": "a=b,c"}'
    listed = [line.split()[:4] for line in cli("nodes", "train").stdout.splitlines()[1:]]
    assert listed == [
        ["train-head-0", "headgroup", "floor", "Ready"],
        ["train-cpu-0", "cpu", "floor", "Ready"],
        ["train-cpu-1", "cpu", "floor", "Ready"],
        ["train-cpu-b1", "cpu", "burst", "Ready"],
    ]
    tagged = json.loads(cli("nodes", "train", "--tag", "team=a=b,c", "--json").stdout)
    assert [node["name"] for node in tagged] == ["train-cpu-b1"]

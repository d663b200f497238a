"""Ray jobs, on clusters of their own and on a shared one."""

import json

import pytest

from tests.e2e.harness import eventually, ray_cluster

AWKWARD = """printf '%s|\\n' '$(HOME) $$ `id`' "a'b" && echo "$TOKEN $((1 + 2))\""""
MAIN = """
    import os, socket, sys, time, ray
    ray.init()
    print("attempt", os.environ["RAYCOMPONENTS_ATTEMPT"], flush=True)
    if sys.argv[1] == "burst":
        print("ran on", ray.get(ray.remote(lambda: socket.gethostname()).remote()))
    while sys.argv[1] == "hold" and not os.path.exists("/tmp/go"):
        time.sleep(0.1)
    print("the end")
"""
# Not every image has pkill.
STOP_JOB_SERVER = """
    import ray, psutil
    processes = psutil.process_iter(["cmdline"])
    servers = [each for each in processes if "".join(each.info["cmdline"] or []).startswith("ray-dashboard-JobHead")]
    for server in servers:
        server.terminate()
    print(len(servers))
"""
JOBS_ON_HEAD = """
    import json
    from ray.job_submission import JobSubmissionClient
    jobs = JobSubmissionClient().list_jobs()
    print(json.dumps([[job.submission_id, job.status] for job in jobs if job.submission_id]))
"""


def log_of(ns, job):
    return ns.logs(f"raycomponents/name={job},raycomponents/role=supervisor")


def running(ns, job):
    """The job's pods that still hold anything."""
    pods = ns.all("pods", f"raycomponents/name={job}")
    return sorted(pod["metadata"]["name"] for pod in pods if pod["status"]["phase"] in ("Pending", "Running"))


def held(**more):
    return {"entrypoint": "python main.py hold", "workingDir": "src", **more}


@pytest.fixture
def stack(stack):
    return stack.write({"src/main.py": MAIN})


@pytest.mark.parametrize("image", ["1", "oldest"])
def test_its_own_cluster_is_released_burst_pods_and_all(stack, image):
    ns, cluster = stack.namespace, ray_cluster(image=f"sandbox.local/ray:{image}")
    cluster["workerGroups"]["cpu"] |= {"replicas": 0, "maxReplicas": 1}
    job = {
        "entrypoint": f"{AWKWARD}\npython main.py burst",
        "workingDir": "src",
        "runtimeEnv": {"env_vars": {"TOKEN": {"configSecret": "token"}}},
        "cluster": cluster,
        "wait": True,
    }
    stack.set("secrets.token", "s3cret", "--secret").configure(rayJobs={"etl": job}).up()
    eventually(lambda: not running(ns, "etl"), 20)
    log = log_of(ns, "etl")
    assert "\n$(HOME) $$ `id`|\na'b|\ns3cret 3\n" in log
    assert "ran on etl-cpu-b" in log
    assert log.count("the end") == 1
    assert "printf" not in log
    assert "main.py burst" not in log
    assert "s3cret" not in json.dumps(ns.all("pods,jobs,configmaps")) + stack.pulumi("stack", "export").stdout
    stack.assert_settled()
    stack.destroy()


def test_a_failure_is_retried_and_then_keeps_only_the_head_for_a_while(stack):
    ns = stack.namespace
    job = {"entrypoint": "echo try $RAYCOMPONENTS_ATTEMPT; exit 7", "retries": 1, "keepOnFailureSeconds": 25}
    output = stack.configure(rayJobs={"etl": {**job, "cluster": ray_cluster(), "wait": True}}).failing_up()
    assert "try 2" in output
    assert "change its runId" in output
    eventually(lambda: not ns.get("pod", "etl-cpu-0"), 10)
    assert [status for _, status in ns.python("etl-head-0", JOBS_ON_HEAD)] == ["FAILED", "FAILED"]
    assert ns.result_of("etl")["exit_code"] == 7
    # Ray's message quotes the entrypoint, which may be secret.
    assert "echo try" not in output + log_of(ns, "etl") + json.dumps(ns.all("pods,configmaps"))
    eventually(lambda: not running(ns, "etl"))


def test_a_lost_head_means_a_retry_and_then_a_failure(stack):
    ns = stack.namespace
    stack.configure(rayJobs={"etl": held(cluster=ray_cluster(0), preemptionRetries=1)}).up()
    eventually(lambda: "attempt 1\n" in log_of(ns, "etl"))
    ns.evict("etl-head-0")
    eventually(lambda: "attempt 2\n" in log_of(ns, "etl"))
    ns.kubectl("delete", "pod", "etl-head-0")
    assert "the head was lost" in ns.result_of("etl")["reason"]
    eventually(lambda: not running(ns, "etl"), 20)


def test_on_a_shared_cluster(stack):
    ns = stack.namespace
    clusters = {"shared": ray_cluster(0, networkPolicy={"allowFrom": []})}

    def up(**jobs):
        stack.configure(
            rayClusters=clusters, rayJobs={name: held(clusterName="shared", **job) for name, job in jobs.items()}
        )
        stack.up()

    def statuses(job):
        return sorted(status for name, status in ns.python("shared-head-0", JOBS_ON_HEAD) if name.startswith(job))

    up(once={}, again={}, removed={}, overdue={"deadlineSeconds": 10})
    for job in ("once", "again", "removed"):
        eventually(lambda job=job: "attempt 1\n" in log_of(ns, job))
    ns.evict(running(ns, "once")[0])
    assert ns.result_of("overdue")["exit_code"] == 124
    assert statuses("overdue") == ["STOPPED"]

    up(once={}, again={"runId": 2})
    assert statuses("removed") == ["STOPPED"]
    eventually(lambda: statuses("again") == ["RUNNING", "STOPPED"])

    # Cuts the log stream, by stopping the process that serves it. Ray starts that again.
    assert ns.python("shared-head-0", STOP_JOB_SERVER) == 1
    ns.kubectl("exec", "shared-head-0", "--", "touch", "/tmp/go")
    assert ns.result_of("once")["exit_code"] == ns.result_of("again")["exit_code"] == 0
    assert statuses("once") == ["SUCCEEDED"]
    eventually(lambda: not running(ns, "again"))
    assert (log_of(ns, "again").count("attempt 1\n"), log_of(ns, "again").count("the end")) == (1, 1)
    stack.destroy()


def test_a_schedule_has_a_cluster_only_while_it_runs(stack):
    ns = stack.namespace
    job = {"entrypoint": "echo tick", "cluster": ray_cluster(), "schedule": "* * * * *", "timeZone": "Asia/Tokyo"}
    stack.configure(rayJobs={"cron": {**job, "schedule": "0 0 29 2 *"}}).up()
    assert ns.names("pods") == []
    stack.configure(rayJobs={"cron": {**job, "schedule": "0 0 29 2 *"}}, helper={"labels": {"team": "ml"}}).up()
    assert ns.get("cronjob", "cron")["spec"]["jobTemplate"]["spec"]["template"]["metadata"]["labels"]["team"] == "ml"
    stack.assert_settled()
    # One run by hand, and one by the clock.
    ns.kubectl("create", "job", "by-hand", "--from=cronjob/cron")
    assert ns.result_of("cron")["exit_code"] == 0
    eventually(lambda: not running(ns, "cron"), 20)
    ns.kubectl("patch", "cronjob", "cron", "-p", json.dumps({"spec": {"schedule": job["schedule"]}}))
    eventually(lambda: (state := ns.state_of("cron"))["job"] != "by-hand" and "result" in state, 120)
    assert log_of(ns, "cron").count("\ntick\n") == 2
    assert ns.get("cronjob", "cron")["spec"]["concurrencyPolicy"] == "Forbid"
    stack.destroy()

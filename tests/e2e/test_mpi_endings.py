"""Every way that an MPI job ends, with no Pulumi running."""

import pytest

from tests.e2e.harness import eventually, mpi_job

FOR_EVER = ["sh", "-c", "echo marker; mpirun sleep 1000"]
# On the second attempt each rank says how many of the first one's are left.
TWICE = [
    "mpirun",
    "sh",
    "-c",
    'echo marker; [ $RAYCOMPONENTS_ATTEMPT = 2 ] || exec sleep 1000; echo "left $(cat /proc/*/comm | grep -c sleep)"',
]

JOBS = {
    "exit": mpi_job(["sh", "-c", "echo marker; exit 3"], workers=1),
    "deadline": mpi_job(FOR_EVER, workers=1, deadlineSeconds=20),
    "memory": mpi_job(["sh", "-c", "echo marker; exec tail /dev/zero"], workers=1, launcher={"memory": "64Mi"}),
    "evicted": mpi_job(FOR_EVER),
    "no-pod": mpi_job(FOR_EVER, workers=1),
    "no-job": mpi_job(FOR_EVER, workers=1),
    "unfit": mpi_job(FOR_EVER, worker={"image": "sandbox.local/ray:oldest"}, retries=3),
    "never": mpi_job(FOR_EVER, worker={"gpu": 1}, readyTimeoutSeconds=8, retries=3),
    "retry": mpi_job(TWICE, retries=1),
    "spot": mpi_job(TWICE, workers=1, preemptionRetries=1),
    "late": mpi_job(
        ["sh", "-c", "echo marker"], setup='[ "$(hostname)" != late-worker-1 ] || until [ -f /go ]; do sleep 0.2; done'
    ),
}


@pytest.fixture(scope="module")
def ns(shared_stack):
    shared_stack.configure(mpiJobs=JOBS).up()
    return shared_stack.namespace


def launcher(job):
    return f"training.kubeflow.org/job-name={job},training.kubeflow.org/job-role=launcher"


def wait_for_launch(ns, job):
    eventually(lambda: "marker" in ns.logs(launcher(job)), 90)


def ending(ns, job):
    """The run's result, once its workers have gone."""
    result = ns.result_of(job)
    workers = f"training.kubeflow.org/job-name={job},training.kubeflow.org/job-role=worker"
    eventually(lambda: not ns.names("pods", workers), 15)
    return result["exit_code"], result["reason"]


def test_a_deleted_worker_is_retried_on_clean_workers(ns):
    wait_for_launch(ns, "retry")
    ns.kubectl("delete", "pod", "retry-worker-1", "--wait=false")
    wait_for_launch(ns, "spot")
    ns.evict("spot-worker-0")
    assert ending(ns, "retry")[0] == 0
    assert ns.logs(launcher("retry")).count("left 0") == 2
    assert ending(ns, "spot")[0] == 0
    assert (ns.state_of("spot")["preemptions"], ns.state_of("spot")["failures"]) == (1, 0)


def test_a_failure_keeps_its_log_and_exit_code(ns):
    assert ending(ns, "exit")[0] == 3
    [pod] = ns.all("pods", launcher("exit"))
    assert pod["status"]["containerStatuses"][0]["state"]["terminated"]["exitCode"] == 3
    assert "marker" in ns.logs(launcher("exit"))


def test_a_deadline_keeps_the_log(ns):
    assert ending(ns, "deadline") == (124, "it passed its deadline of 20 s")
    eventually(lambda: ns.all("pods", launcher("deadline"))[0]["status"]["phase"] == "Failed")
    assert "waiting for the workers" in ns.logs(launcher("deadline"))


def test_out_of_memory(ns):
    assert "ran out of memory" in ending(ns, "memory")[1]


def test_only_the_jobs_own_pods_reach_it(ns):
    wait_for_launch(ns, "evicted")
    ns.start_pod("foreign")
    assert not ns.reaches("foreign", ns.get("pod", "evicted-worker-0")["status"]["podIP"], 2222)


def test_an_evicted_worker_fails_the_job_even_after_its_supervisor_was_evicted(ns):
    wait_for_launch(ns, "evicted")
    ns.evict(ns.names("pods", "raycomponents/name=evicted,raycomponents/role=supervisor")[0])
    ns.evict("evicted-worker-0")
    code, reason = ending(ns, "evicted")
    assert code == 1
    assert "worker" in reason
    assert "marker" in ns.logs(launcher("evicted"))


def test_the_launchers_pod_is_deleted(ns):
    wait_for_launch(ns, "no-pod")
    ns.kubectl("delete", "pod", "-l", launcher("no-pod"), "--wait=false")
    assert "was deleted" in ending(ns, "no-pod")[1]


def test_an_image_without_ssh_fails_at_once_and_says_so(ns):
    assert "the image has no ssh" in ending(ns, "unfit")[1]
    assert ns.state_of("unfit")["attempt"] == 1


def test_the_wait_has_a_limit_and_spends_no_retry(ns):
    reason = ending(ns, "never")[1]
    assert "never-worker-0" in reason
    assert "Insufficient nvidia.com/gpu" in reason
    assert ns.state_of("never")["attempt"] == 1


def test_a_late_worker_is_named_and_the_command_runs_once(ns):
    eventually(lambda: "waiting for late-worker-1." in ns.logs(launcher("late")))
    ns.kubectl("exec", "late-worker-1", "--", "touch", "/go")
    assert ending(ns, "late")[0] == 0
    assert ns.logs(launcher("late")).count("marker") == 1


def test_nothing_runs_again(shared_stack, ns):
    wait_for_launch(ns, "no-job")
    eventually(lambda: ns.names("pods", "raycomponents/role=worker") == ["no-job-worker-0"])
    eventually(
        lambda: len([pod for pod in ns.all("pods", "raycomponents/kind") if pod["status"]["phase"] == "Running"]) == 3
    )
    shared_stack.assert_settled()
    shared_stack.assert_settled()


def test_a_deleted_launcher_job_that_pulumi_makes_again_does_not_run(shared_stack, ns):
    wait_for_launch(ns, "no-job")
    ns.kubectl("delete", "job", "no-job-launcher")
    assert "deleted" in ending(ns, "no-job")[1]
    shared_stack.up("--refresh")
    eventually(lambda: ns.get("job", "no-job-launcher")["status"].get("failed"))
    assert "has already ended" in ns.logs(launcher("no-job"))
    assert "marker" not in ns.logs(launcher("no-job"))

"""When a job runs again. The logic is the same for both kinds, so the quicker one stands for both."""

from tests.e2e.harness import eventually, mpi_job

LAUNCHER = "training.kubeflow.org/job-role=launcher"


def echo(word, **more):
    return {"job": mpi_job(["mpirun", "echo", f"said-{word}"], **{"workers": 1, **more})}


def run_of(ns):
    return ns.get("job", "job-launcher")["metadata"]["uid"]


def test_quick_successive_runs_each_really_run(stack):
    ns, runs = stack.namespace, set()
    for word in "ABA":
        stack.configure(mpiJobs=echo(word)).up()
        runs.add(run_of(ns))
    assert len(runs) == 3
    assert ns.result_of("job")["exit_code"] == 0
    assert ns.logs(LAUNCHER).count("said-") == ns.logs(LAUNCHER).count("said-A") == 1

    # Neither of these is a change to the job.
    run = run_of(ns)
    stack.configure(mpiJobs=echo("A", wait=True)).up()
    output = stack.configure(mpiJobs=echo("A", wait=True), helper={"labels": {"team": "ml"}}).up("--refresh")
    assert "apply from its next run" in output
    assert (run_of(ns), ns.get("statefulset", "job-worker")["spec"]["replicas"]) == (run, 0)

    stack.configure(mpiJobs=echo("A", wait=True, runId=2, workers=2)).up()
    assert ns.logs(LAUNCHER).count("said-A") == 2
    stack.destroy()


def test_another_secret_waits_for_the_next_run_and_says_so(stack):
    def up(secret, **more):
        return stack.configure(mpiJobs=echo("A", wait=True, env={"DB": {"configSecret": secret}}, **more)).up()

    stack.set("secrets.staging", "one", "--secret").set("secrets.prod", "two", "--secret")
    assert "apply from its next run" not in up("staging")
    run = run_of(stack.namespace)
    assert "apply from its next run" in up("prod")
    assert run_of(stack.namespace) == run
    assert "apply from its next run" not in up("prod", runId=2)


def test_under_rerun_on_run_id_an_edit_waits_and_says_so(stack):
    ns = stack.namespace
    stack.configure(mpiJobs=echo("A", wait=True, rerunOn="runId")).up()
    run = run_of(ns)
    assert "apply from its next run" in stack.configure(mpiJobs=echo("B", wait=True, rerunOn="runId", workers=2)).up()
    assert (run_of(ns), ns.get("statefulset", "job-worker")["spec"]["replicas"]) == (run, 0)
    output = stack.configure(mpiJobs=echo("B", wait=True, rerunOn="runId", workers=2, runId="b")).up()
    assert "apply from its next run" not in output
    assert ns.logs(LAUNCHER).count("said-B") == 2


def test_a_failure_fails_up_says_how_to_run_again_and_is_left_alone(stack):
    ns = stack.namespace
    stack.configure(mpiJobs={"job": mpi_job(["sh", "-c", "echo the-cause; exit 3"], workers=1, wait=True)})
    output = stack.failing_up()
    assert "exited with code 3" in output
    assert "the-cause" in output
    assert "change its runId" in output
    eventually(lambda: ns.get("pod", "job-worker-0") is None, 15)
    before = ns.lives()
    for _ in range(2):
        assert "change its runId" in stack.failing_up("--refresh")
    assert ns.lives() == before
    stack.configure(mpiJobs=echo("mended", wait=True)).up()


def test_on_the_hosts_network_workers_do_not_share_a_port(stack):
    on_host = {"podTemplate": {"spec": {"hostNetwork": True}}, "sshPort": 2301}
    output = stack.configure(mpiJobs=echo("A", workers=2, **on_host)).up()
    assert "networkPolicy: is left out" in output
    eventually(lambda: "free ports" in stack.namespace.logs("raycomponents/role=supervisor"))
    stack.destroy()

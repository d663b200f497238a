"""MPI jobs that do their work."""

import re

import pytest

from tests.e2e.harness import eventually, mpi_job

AWKWARD = "$(HOME) $$ `id` 'a\"b\nsecond line"
ALLREDUCE = ["mpirun", "allreduce"]


def as_user(user, **container):
    main = {"name": "mpi", "securityContext": container}
    return {"spec": {"securityContext": {"runAsUser": user, "fsGroup": 2000}, "containers": [main]}}


JOBS = {
    "four": mpi_job(ALLREDUCE, slotsPerWorker=2),
    "five": mpi_job(ALLREDUCE, "openmpi5", slotsPerWorker=2),
    "mpich": mpi_job(ALLREDUCE, "mpich", implementation="MPICH"),
    "joined": mpi_job(ALLREDUCE, "openmpi5", workers=1, runLauncherAsWorker=True),
    "grouped": mpi_job(ALLREDUCE, podTemplate=as_user(0)),
    "nameless": mpi_job(ALLREDUCE, podSecurity="restricted", podTemplate=as_user(12345, readOnlyRootFilesystem=True)),
}
for name, image in {"env": "openmpi4", "env-mpich": "mpich"}.items():
    JOBS[name] = mpi_job(
        ["mpirun", "./bin/show.sh"],
        image,
        workingDir="src",
        setup="echo made > by-setup; export FROM_SETUP=yes",
        memory="256Mi",
        env={"WHO": "the launcher"},
        worker={
            "replicas": 1,
            "env": {"WHO": AWKWARD, "TOKEN": {"configSecret": "token"}},
            "command": ["sh", "-c", "sleep 2; touch /tmp/late; sleep 1000"],
            "podTemplate": {
                "spec": {
                    "containers": [
                        {
                            "name": "mpi",
                            "readinessProbe": {"exec": {"command": ["ls", "/tmp/late"]}, "periodSeconds": 1},
                        }
                    ]
                }
            },
        },
    )
# The two tools are too large for a test image, so these stand in for them and show what they are given.
JOBS["tools"] = mpi_job(
    [
        "sh",
        "-c",
        "horovodrun -np 1 a.py -H 5; deepspeed -H mine b; cat /etc/mpi/hostfile; ssh tools-worker-0.tools hostname",
    ],
    workers=1,
    slotsPerWorker=3,
    setup="mkdir /fake; ln -s /bin/echo /fake/horovodrun; ln -s /bin/echo /fake/deepspeed; export PATH=/fake:$PATH",
)

SHOW = """\
    #!/bin/sh
    printf 'who=%s|\\n' "$WHO"
    echo "token=$TOKEN setup=$FROM_SETUP attempt=$RAYCOMPONENTS_ATTEMPT"
    echo files $(ls . /tmp/late) shm $(df -m --output=size /dev/shm | tail -1)
"""


@pytest.fixture(scope="module")
def ns(shared_stack):
    shared_stack.write({"src/bin/show.sh": SHOW, "src/.gitignore": "*.key\n", "src/my.key": "private"})
    (shared_stack.folder / "src/bin/show.sh").chmod(0o755)
    jobs = {name: {**job, "wait": True} for name, job in JOBS.items()}
    shared_stack.set("secrets.token", "s3cret", "--secret").configure(mpiJobs=jobs).up("--parallel=32")
    return shared_stack.namespace


def log_of(ns, job):
    return ns.logs(f"training.kubeflow.org/job-name={job},training.kubeflow.org/job-role=launcher")


@pytest.mark.parametrize(
    ("job", "hosts"),
    [
        ("four", ["worker-0", "worker-0", "worker-1", "worker-1"]),
        ("five", ["worker-0", "worker-0", "worker-1", "worker-1"]),
        ("mpich", ["worker-0", "worker-1"]),
        ("joined", ["launcher", "worker-0"]),
        ("grouped", ["worker-0", "worker-1"]),
        ("nameless", ["worker-0", "worker-1"]),
    ],
)
def test_a_bare_mpirun_does_an_allreduce_on_the_workers(ns, job, hosts):
    size = len(hosts)
    ranks = sorted(re.findall(r"rank (\d) of (\d) on ([\w-]+) sum (\d+)", log_of(ns, job)))
    assert ranks == [
        (str(rank), str(size), f"{job}-{host}", str(size * (size + 1) // 2)) for rank, host in enumerate(hosts)
    ]


@pytest.mark.parametrize("job", ["env", "env-mpich"])
def test_ranks_see_what_the_worker_sees(ns, job):
    log = log_of(ns, job)
    assert f"who={AWKWARD}|" in log
    assert "token=s3cret setup=yes attempt=1" in log
    assert "files /tmp/late .: bin by-setup shm 256" in log


def test_other_launchers_find_the_hostfile_and_names_resolve(ns):
    lines = log_of(ns, "tools").splitlines()[-4:]
    assert lines[:2] == ["--hostfile /etc/mpi/hosts-with-slots -np 1 a.py -H 5", "-H mine b"]
    assert re.fullmatch(r"[\d.]+ slots=3", lines[2])
    assert lines[3] == "tools-worker-0"


def test_the_workers_go_and_nothing_runs_again(shared_stack, ns):
    eventually(lambda: not ns.names("pods", "training.kubeflow.org/job-role=worker"), 15)
    shared_stack.assert_settled()
    shared_stack.assert_settled()


def test_destroy_leaves_nothing(shared_stack, ns):
    shared_stack.destroy()

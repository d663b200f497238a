"""Runs an MPI job to its end through the Automation API, and removes it: python run_once.py NAMESPACE"""

import sys

from pulumi import automation

from raycomponents import MPIJob, MPIJobSpec, MPIWorkerSpec


def program() -> None:
    spec = MPIJobSpec(
        namespace=sys.argv[1],
        image="mpioperator/openmpi:v0.6.0",
        command=["mpirun", "hostname"],
        worker=MPIWorkerSpec(replicas=2),
        wait=True,
    )
    MPIJob("hostnames", spec)


stack = automation.create_or_select_stack("once", project_name="run-once", program=program)
try:
    print("the job's update", stack.up().summary.result)
finally:
    stack.destroy(remove=True)

"""What an MPIJob's launcher and workers run."""

import shlex

from ..agent import labels
from ..core.merge import Manifest
from .pods import PROBES, Pod
from .reader import Reader
from .shell import is_expanded, script_of, split_ending, with_shell_references

_SSHD = r"(?:\S*/)?sshd(?: [^;&|\n]*)?"
_IDLE = r"(?:\S*/)?sleep (?:inf|infinity|\d+[smhd]?)|tail -f /dev/null|while (?:true|:); do sleep \w+; done"
_SSH_PORTS = ("22", "2222", "ssh")
_ON_WORKER = "ON_MPI_WORKER"


def mpi_pod(role: Reader, key: str, restart_policy: str) -> Pod:
    pod = Pod(role, key, "mpi")
    pod.leave_to_us(restart_policy=restart_policy, labels=(labels.MPI_JOB, labels.MPI_ROLE))
    for probe in PROBES:
        if str(pod.main.get(probe, {}).get("tcpSocket", {}).get("port")) in _SSH_PORTS:
            del pod.main[probe]
            pod.note_main(probe, message="has no effect here: the launch waits for our own sshd on every worker")
    for index, port in list(enumerate(pod.main.get("ports", []))):
        if str(port.get("containerPort")) in _SSH_PORTS or port.get("name") == "ssh":
            pod.main["ports"].remove(port)
            pod.note_main("ports", index, message="has no effect here: our own sshd listens on `sshPort`")
    return pod


def launcher_command(pod: Pod) -> Manifest:
    if any("discover_hosts.sh" in word for word in pod.words()):
        pod.refuse_main("command", message="uses discover_hosts.sh, which is not supported: a job's size is fixed")
    return _as_option(pod, "command" if "command" in pod.main else "args")


def worker_command(pod: Pod) -> Manifest:
    return _as_option(pod, "command") if "command" in pod.main else {}


def _as_option(pod: Pod, key: str) -> Manifest:
    """A command that Kubernetes expands stays in the template, since ours reaches the process as it is."""
    return {} if any(map(is_expanded, pod.words())) else {key: pod.take_words()}


def take_sshd(pod: Pod) -> str | None:
    """Takes out what only keeps a worker alive. Returns the job's `setup`, if steps must come before sshd."""
    words = pod.words()
    script = script_of(words)
    line = shlex.join(words) if script is None else script
    sshd, idle = split_ending(line, _SSHD), split_ending(line, _IDLE)
    if (sshd and not sshd[0]) or (idle and (not idle[0] or split_ending(idle[0], _SSHD) == ("", idle[0]))):
        pod.take_words()
        pod.note_main("command", message="has no effect here: our own sshd keeps each worker up")
    elif sshd:
        pod.take_words()
        pod.note_main("command", message="becomes `setup`, less its sshd: ours starts once the other steps are done")
        steps = shlex.join([*words[:-1], with_shell_references(sshd[0], pod.main)])
        pod.main.setdefault("env", []).append({"name": _ON_WORKER, "value": "1"})
        return f'if [ -n "${_ON_WORKER}" ]; then {steps}; fi'
    elif "sshd" in line:
        pod.refuse_main("command", message="is not supported: we start sshd; make it the last step, or leave it out")
    return None

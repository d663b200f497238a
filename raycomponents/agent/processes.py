"""The processes that `ray start` leaves running. Importing Ray puts its own psutil on the path."""

import contextlib
import os
import re
from typing import Any


def of_ray() -> dict[str, Any]:
    """The processes that a node cannot do without, by name."""
    import psutil

    found = {}
    for process in filter(is_running, psutil.Process().children()):
        if match := re.search(r"\b(raylet|gcs_server|dashboard|client\.server)\b", " ".join(process.cmdline()[:4])):
            found[match[1]] = process
    return found


def is_running(process: Any) -> bool:
    import psutil

    try:
        return bool(process.is_running() and process.status() != psutil.STATUS_ZOMBIE)
    except psutil.Error:
        return False


def node_id_of(raylet: Any) -> str:
    return str(next(word for word in raylet.cmdline() if word.startswith("--node_id=")).partition("=")[2])


def reap_orphans() -> None:
    """A container's first process inherits every orphan."""
    with contextlib.suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass


def kill_all() -> None:
    import psutil

    for process in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.Error):
            process.kill()

"""Copies a Ray job's log to this pod's own, where it outlives the cluster. The job's fate never depends on it."""

import contextlib
import sys
import threading
import time

from .dashboard import Dashboard, Refused, Unreachable
from .runtime import NETWORK_ERRORS, in_background

_FAULTS = (Unreachable, Refused, *NETWORK_ERRORS)


class DriverLog:
    def __init__(self, dashboard: Dashboard, submission_id: str) -> None:
        self._dashboard, self._id = dashboard, submission_id
        self._printed = 0
        self._lock, self._finished = threading.Lock(), threading.Event()
        in_background(self._follow)

    def finish(self) -> None:
        """Prints what the stream has not brought yet."""
        self._finished.set()
        with contextlib.suppress(*_FAULTS):
            self._print(self._dashboard.call("GET", f"/api/jobs/{self._id}/logs", timeout=10)["logs"].encode(), 0)

    def _follow(self) -> None:
        while not self._finished.wait(1):
            position = 0
            path = f"/api/v0/logs/stream?submission_id={self._id}&lines=-1"
            with contextlib.suppress(*_FAULTS), self._dashboard.open("GET", path, None, timeout=None) as stream:
                while chunk := stream.read1():
                    self._print(chunk, position)
                    position += len(chunk)
            time.sleep(1)

    def _print(self, chunk: bytes, position: int) -> None:
        """Each stream starts at the top of the log, so what was printed before is skipped."""
        with self._lock:
            sys.stdout.buffer.write(chunk[max(0, self._printed - position) :])
            sys.stdout.buffer.flush()
            self._printed = max(self._printed, position + len(chunk))

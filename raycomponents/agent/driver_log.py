"""Copies a Ray job's log to this pod's own, where it outlives the cluster. The job's fate never depends on it."""

import base64
import contextlib
import os
import sys
import threading
from collections.abc import Iterator
from typing import IO

from .dashboard import Dashboard, Refused, Unreachable
from .runtime import Json, in_background

_FAULTS = (Unreachable, Refused)
_SMALL_LOG_BYTES = 5_000_000
_CLOSE_FRAME = 8


class Echo:
    """Ray starts a job's log with its entrypoint, which may hold a secret that must not leave the cluster."""

    def __init__(self, job: Json) -> None:
        echo = f"Running entrypoint for job {job['submission_id']}: {job['entrypoint']}\n"
        self._to_come = echo.encode().splitlines()

    def removed_from(self, text: bytes) -> bytes:
        """Takes a log piece by piece, or only its tail. Each line goes once, so the job may print the same."""
        kept = []
        for line in text.splitlines(keepends=True):
            if (bare := line.rstrip(b"\r\n")) in self._to_come:
                self._to_come.remove(bare)
            else:
                kept.append(line)
        return b"".join(kept)


class DriverLog:
    def __init__(self, dashboard: Dashboard, job: Json) -> None:
        self._dashboard, self._path = dashboard, f"/api/jobs/{job['submission_id']}/logs"
        self._printed, self._echo = 0, Echo(job)
        self._lock, self._finished = threading.Lock(), threading.Event()
        self._follower = in_background(self._follow)

    def finish(self) -> None:
        """Prints what the stream has not brought yet. It lags by a second, so a small log is fetched whole."""
        self._finished.set()
        if self._printed > _SMALL_LOG_BYTES:
            return self._follower.join(30)
        with contextlib.suppress(*_FAULTS):
            self._print(self._dashboard.call("GET", self._path, timeout=10)["logs"].encode(), 0)
        return None

    def _follow(self) -> None:
        upgrade = {"Connection": "Upgrade", "Upgrade": "websocket", "Sec-WebSocket-Version": "13"}
        while not self._finished.is_set():
            position, key = 0, {"Sec-WebSocket-Key": base64.b64encode(os.urandom(16)).decode()}
            with (
                contextlib.suppress(*_FAULTS),
                self._dashboard.open("GET", f"{self._path}/tail", upgrade | key) as stream,
            ):
                for chunk in _messages(stream.fp):
                    self._print(chunk, position)
                    position += len(chunk)
            self._finished.wait(1)

    def _print(self, chunk: bytes, position: int) -> None:
        """Each stream starts at the top of the log, so what was printed before is skipped."""
        with self._lock:
            sys.stdout.buffer.write(self._echo.removed_from(chunk[max(0, self._printed - position) :]))
            sys.stdout.buffer.flush()
            self._printed = max(self._printed, position + len(chunk))


def _messages(socket: IO[bytes]) -> Iterator[bytes]:
    """What a web socket's server sends. The standard library has no client, and a pod can install none."""
    while len(header := socket.read(2)) == 2 and (kind := header[0] & 0x0F) != _CLOSE_FRAME:
        length = header[1] & 0x7F
        if length > 125:
            length = int.from_bytes(socket.read(2 if length == 126 else 8), "big")
        payload = socket.read(length)
        if kind < _CLOSE_FRAME:
            yield payload

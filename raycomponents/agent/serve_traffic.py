"""Lets a node of a service leave without losing a request.

A Service stops sending new connections to a leaving pod, but kept-alive ones stay. So from then on Serve's
proxy asks each client to reconnect, and the node waits until no more requests come.
"""

import contextlib
import os
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from . import gcs
from .probes import LEAVING, QUIET, answers
from .runtime import Json, in_background

# Touched while the proxy of a leaving node has requests.
_ACTIVE = Path("/dev/shm/raycomponents-active")
# Longer than kube-proxy and Ingress controllers take to drop a pod.
_QUIET_SECONDS = 3

Send = Callable[[Json], Awaitable[None]]


def install() -> None:
    """Runs before `ray start`, whose processes inherit these variables."""
    for marker in (LEAVING, QUIET, _ACTIVE):
        marker.unlink(missing_ok=True)
    folder = str(Path(__file__).parent.parent)
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), folder]))
    os.environ.setdefault("RAY_SERVE_HTTP_PROXY_CALLBACK_IMPORT_PATH", f"{__name__}.middlewares")


def finish(client: Any, address: str, deadline: float) -> bool:
    """Waits for this node's requests to end. Returns whether the head is leaving too."""
    _ACTIVE.touch()
    LEAVING.touch()
    nodes = []
    with contextlib.suppress(*gcs.passing_errors()):
        nodes = gcs.live_nodes(client) if gcs.is_reachable(address) else []
    while time.time() - _ACTIVE.stat().st_mtime < _QUIET_SECONDS and time.monotonic() < deadline:
        time.sleep(0.1)
    QUIET.touch()
    hosts = [node.node_manager_address for node in nodes]
    if not any(answers(node.node_manager_address, "/leaving") for node in nodes if node.is_head_node):
        return not nodes
    # Another node's proxy may still be waiting for a replica that runs here.
    with ThreadPoolExecutor(32) as threads:
        while any(threads.map(lambda host: answers(host, "/finishing"), hosts)) and time.monotonic() < deadline:
            time.sleep(0.1)
    return True


def middlewares() -> list[Any]:
    from starlette.middleware import Middleware

    return [Middleware(SeeClientsOff)]


class SeeClientsOff:
    """ASGI middleware. A thread watches the marker, so that requests do not touch the file system."""

    def __init__(self, app: Callable[[Json, Any, Send], Awaitable[None]]) -> None:
        self._app = app
        self._leaving = False
        self._started = self._finished = 0
        in_background(self._report_activity)

    async def __call__(self, scope: Json, receive: Any, send: Send) -> None:
        if scope["type"] == "lifespan" or scope["path"] == "/-/healthz":
            return await self._app(scope, receive, send)

        async def send_or_see_off(message: Json) -> None:
            if self._leaving and message["type"] == "http.response.start":
                message = {**message, "headers": [*message.get("headers", []), (b"connection", b"close")]}
            await send(message)

        self._started += 1
        try:
            return await self._app(scope, receive, send_or_see_off)
        finally:
            self._finished += 1

    def _report_activity(self) -> None:
        finished_before = 0
        while True:
            self._leaving = LEAVING.exists()
            if self._leaving and self._started != finished_before:
                _ACTIVE.touch()
            finished_before = self._finished
            time.sleep(0.2)

"""A Ray node's answers to the kubelet and to helpers, and how to ask for them."""

import contextlib
import socket
import socketserver
import threading
import urllib.request
from http.server import BaseHTTPRequestHandler
from pathlib import Path

from .objects import ip_of
from .ray_settings import PROBE_PORT
from .runtime import NETWORK_ERRORS, Json, address, in_background

# A node of a service makes these files as it leaves: first one, then both.
LEAVING = Path("/dev/shm/raycomponents-leaving")
QUIET = Path("/dev/shm/raycomponents-quiet")

_opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def is_listening(host: str, port: int, timeout: float = 0.5) -> bool:
    try:
        socket.create_connection((host, port), timeout).close()
    except OSError:
        return False
    return True


def answers(host: str, path: str, port: int = PROBE_PORT, timeout: float = 2) -> bool:
    try:
        _opener.open(f"http://{address(host, port)}{path}", timeout=timeout).close()
    except NETWORK_ERRORS:
        return False
    return True


def has_joined(pod: Json) -> bool:
    return answers(ip_of(pod), "/joined")


class Probes:
    def __init__(self, serve_port: int | None) -> None:
        self.joined = threading.Event()
        self._serve_port = serve_port

    def holds(self, path: str) -> bool:
        if path == "/live":
            return True
        if path == "/leaving":
            return LEAVING.exists()
        if path == "/finishing":
            return LEAVING.exists() and not QUIET.exists()
        # Holding the question open makes the pod ready the moment it joins, not at the next probe.
        if not self.joined.wait(1):
            return False
        if path == "/ready" and self._serve_port:
            return answers("127.0.0.1", "/-/healthz", self._serve_port)
        return path in ("/ready", "/joined")

    def serve(self) -> None:
        holds = self.holds

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self) -> None:
                with contextlib.suppress(ConnectionError):
                    self.send_response_only(200 if holds(self.path) else 503)
                    self.end_headers()

        both = socket.has_dualstack_ipv6()
        family = socket.AF_INET6 if both else socket.AF_INET
        # Not http.server's own server, which asks DNS for its name.
        server = socketserver.ThreadingTCPServer(("", PROBE_PORT), Handler, bind_and_activate=False)
        server.socket = socket.create_server(("", PROBE_PORT), family=family, dualstack_ipv6=both)
        server.daemon_threads = True
        in_background(server.serve_forever)

"""The first process of every Ray pod: runs `ray start`, answers probes, and follows the head.

It needs nothing in the image but Ray.
"""

import os
import re
import resource
import sys
import threading
import time
from pathlib import Path
from typing import Any, NoReturn

from . import gcs, labels, processes, serve_traffic
from .drain import drain
from .probes import Probes, is_listening
from .ray_settings import FIRST_RAY_WITH_TOKENS, POOL_VARIABLE, STORAGE_FOLDER_VARIABLE, STORAGE_ID_VARIABLE
from .runtime import Json, fail, in_background, leave, log, restart, settings, termination

_HUNG_AFTER_SECONDS = 60


class Node:
    def __init__(self, options: Json, command: list[str]) -> None:
        self._options, self._command = options, command
        self._is_head = "--head" in command
        self._address = os.environ["RAY_ADDRESS"]
        self._probes = Probes(options.get("servePort"))
        self._terminated = termination()
        self._gcs: Any = None
        self._node_id = ""

    def run(self) -> NoReturn:
        self._probes.serve()
        in_background(self._live)
        self._terminated.wait()
        self._leave()

    def _live(self) -> None:
        try:
            problem = self._watch(self._start())
        except BaseException as error:  # `ray start` also ends with SystemExit.
            problem = f"ray start failed: {error}"
            if not self._head_changed():
                self._unless_leaving()
                fail(problem)
        self._unless_leaving()
        if self._is_head or os.environ.get(POOL_VARIABLE) != labels.FLOOR:
            fail(problem, code=int(self._is_head))
        processes.kill_all()
        restart(problem)

    def _unless_leaving(self) -> None:
        """While the pod is leaving, Ray's processes are expected to end, and the main thread decides when to exit."""
        if self._terminated.is_set():
            threading.Event().wait()

    def _start(self) -> dict[str, Any]:
        _allow_open_files()
        if "servePort" in self._options:
            serve_traffic.install()
        # Imported before the wait for the head, since this is most of what `ray start` costs.
        command_line = _import_ray()
        if not self._is_head:
            log(f"waiting for the head at {self._address}")
            self._gcs = gcs.wait_for_head(self._address)
            in_background(self._abandon_start_if_head_changes)
        storage = _storage_flags() if self._is_head else []
        command_line.main([*self._command[1:], *storage], standalone_mode=False)
        _check_storage()
        started = processes.of_ray()
        self._gcs = self._gcs or gcs.connect(self._address)
        self._node_id = processes.node_id_of(started["raylet"])
        if server := started.get("client.server"):
            while processes.is_running(server) and not is_listening("127.0.0.1", self._options["clientPort"]):
                time.sleep(0.05)
        self._probes.joined.set()
        return started

    def _abandon_start_if_head_changes(self) -> None:
        """`ray start` would go on asking the old head for minutes."""
        while not self._probes.joined.wait(2):
            if gcs.was_replaced(self._gcs, self._address):
                self._unless_leaving()
                processes.kill_all()
                restart("the head was replaced")

    def _head_changed(self) -> bool:
        if self._is_head or self._gcs is None:
            return False
        return not gcs.is_reachable(self._address) or gcs.was_replaced(self._gcs, self._address)

    def _watch(self, started: dict[str, Any]) -> str:
        """Returns what went wrong."""
        answered_at = time.monotonic()
        while True:
            processes.reap_orphans()
            if ended := [name for name, process in started.items() if not processes.is_running(process)]:
                return f"Ray's {ended[0]} process ended"
            alive = gcs.is_alive(self._gcs, self._node_id)
            if alive is False:
                return "the head counts this node as dead"
            if alive:
                answered_at = time.monotonic()
            elif not self._is_head and gcs.was_replaced(self._gcs, self._address):
                return "the head was replaced"
            elif self._is_head and time.monotonic() - answered_at > _HUNG_AFTER_SECONDS:
                return f"Ray's GCS has not answered for {_HUNG_AFTER_SECONDS} s"
            time.sleep(1 if alive else 0.1)

    def _leave(self) -> NoReturn:
        if self._probes.joined.is_set():
            deadline = time.monotonic() + self._options["drainSeconds"]
            cluster_is_leaving = "servePort" in self._options and serve_traffic.finish(self._gcs, deadline)
            if not self._is_head and not cluster_is_leaving:
                draining = in_background(lambda: drain(self._gcs, self._address, self._node_id, deadline))
                while draining.is_alive() and time.monotonic() < deadline and gcs.is_reachable(self._address):
                    draining.join(0.2)
        leave(0)


def _import_ray() -> Any:
    try:
        import ray
        from ray.scripts.scripts import cli
    except ImportError as error:
        fail(f"{sys.executable} cannot import Ray ({error}). Use an image with ray[default], such as rayproject/ray.")
    version = tuple(int(number) for number in re.findall(r"\d+", ray.__version__)[:2])
    if os.environ.get("RAY_AUTH_MODE") == "token" and version < FIRST_RAY_WITH_TOKENS:
        fail(f"Ray {ray.__version__} ignores the token and would run open. Use Ray 2.52 or later.")
    return cli


def _storage_flags() -> list[str]:
    """Keeps each cluster's saved state apart, and each Ray version's, which another version cannot read."""
    import ray

    if (storage_id := os.environ.get(STORAGE_ID_VARIABLE)) is None:
        return []
    os.environ["RAY_external_storage_namespace"] = f"{storage_id}-{ray.__version__}"  # noqa: SIM112
    if folder := os.environ.get(STORAGE_FOLDER_VARIABLE):
        os.environ["RAY_gcs_storage_path"] = f"{folder}/{storage_id}-{ray.__version__}"  # noqa: SIM112
    credentials = {"--redis-username": "REDIS_USERNAME", "--redis-password": "REDIS_PASSWORD"}
    return [f"{flag}={os.environ[variable]}" for flag, variable in credentials.items() if variable in os.environ]


def _check_storage() -> None:
    folder = os.environ.get("RAY_gcs_storage_path")  # noqa: SIM112
    if folder and not Path(folder).exists():
        fail("This Ray has no embedded store, so nothing would be saved. Use a later Ray, or Redis.")


def _allow_open_files() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(65536, hard)), hard))


def main() -> None:
    Node(settings(), sys.argv[2:]).run()

"""The first process of every Ray pod: runs `ray start`, answers probes, and follows the head.

It needs nothing in the image but Ray.
"""

import os
import sys
import threading
import time
from typing import Any, NoReturn

from . import gcs, labels, processes, ray_start, serve_traffic
from .drain import drain
from .probes import Probes, is_listening
from .ray_settings import POOL_VARIABLE
from .runtime import Json, fail, in_background, leave, log, restart, settings, termination

_HUNG_AFTER_SECONDS = 60


class Node:
    def __init__(self, options: Json, command: list[str]) -> None:
        self._options, self._command = options, command
        self._is_head = "--head" in command
        self._is_floor = os.environ[POOL_VARIABLE] == labels.FLOOR
        self._address = options["gcs"]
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
        if self._is_head or not self._is_floor:
            fail(problem, code=int(self._is_head))
        processes.kill_all()
        restart(problem)

    def _unless_leaving(self) -> None:
        """While the pod is leaving, Ray's processes are expected to end, and the main thread decides when to exit."""
        if self._terminated.is_set():
            threading.Event().wait()

    def _start(self) -> dict[str, Any]:
        if "servePort" in self._options:
            serve_traffic.install()
        if self._is_floor:  # The node provider says why.
            pod_uid = os.environ["RAY_CLOUD_INSTANCE_ID"].partition(".")[0]
            os.environ["RAY_CLOUD_INSTANCE_ID"] = f"{pod_uid}.{time.time_ns():x}"
        command_line = ray_start.load()
        if not self._is_head:
            log(f"waiting for the head at {self._address}")
            self._gcs = gcs.wait_for_head(self._address)
            ray_start.check_versions(self._gcs)
            in_background(self._abandon_start_if_head_changes)
        ray_start.run(command_line, self._command[1:])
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
            cluster_is_leaving = "servePort" in self._options and serve_traffic.finish(
                self._gcs, self._address, deadline
            )
            if not self._is_head and not cluster_is_leaving:
                draining = in_background(lambda: drain(self._gcs, self._address, self._node_id, deadline))
                while draining.is_alive() and time.monotonic() < deadline and gcs.is_reachable(self._address):
                    draining.join(0.2)
        leave(0)


def main() -> None:
    Node(settings(), sys.argv[2:]).run()

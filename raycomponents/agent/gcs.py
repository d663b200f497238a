"""Questions to Ray's control store on the head."""

import contextlib
import time
from typing import Any

from .probes import is_listening


def is_reachable(address: str, timeout: float = 2) -> bool:
    host, _, port = address.rpartition(":")
    return is_listening(host, int(port), timeout)


def connect(address: str) -> Any:
    from ray._raylet import GcsClient

    return GcsClient(address=address)


def live_nodes(client: Any) -> list[Any]:
    return [node for node in client.get_all_node_info(timeout=10).values() if node.state == node.ALIVE]


def wait_for_head(address: str) -> Any:
    """Connects once the head's own node is up. Ray would wait for that too, in steps of seconds."""
    while True:
        if is_reachable(address, timeout=0.25):
            with contextlib.suppress(*passing_errors()):
                client = connect(address)
                while not any(node.is_head_node for node in live_nodes(client)):
                    time.sleep(0.05)
                return client
        time.sleep(0.05)


def is_alive(client: Any, node_id: str) -> bool | None:
    """None if there is no answer."""
    from ray import NodeID

    try:
        return bool(client.check_alive([NodeID.from_hex(node_id)], timeout=1)[0])
    except passing_errors():
        return None


def was_replaced(client: Any, address: str) -> bool:
    """Whether a head with none of the old one's state answers now."""
    try:
        return is_reachable(address, timeout=0.5) and connect(address).cluster_id != client.cluster_id
    except passing_errors():
        return False


def passing_errors() -> tuple[type[Exception], ...]:
    from ray.exceptions import RayError

    return (RayError, OSError)

"""Takes a worker out of the cluster without losing its running tasks or their results."""

import time
from typing import Any

from . import gcs
from .runtime import log

# Ray reports a node's object store ten times a second.
_REPORT_SECONDS = 0.3


def drain(client: Any, address: str, node_id: str, deadline: float) -> None:
    """Returns when the node has gone. Ray ends a draining node as soon as it is idle."""
    from ray.core.generated.autoscaler_pb2 import DrainNodeReason

    def request(reason: int) -> bool:
        deadline_ms = int((time.time() + deadline - time.monotonic()) * 1000)
        return bool(client.drain_node(node_id, reason, "the pod is being deleted", deadline_ms)[0])

    if not request(DrainNodeReason.DRAIN_NODE_REASON_IDLE_TERMINATION):
        log("draining: no new tasks start here")
        # Ray would see the node as idle when its last task ends, before it sees the result that the task left
        # in the object store. An object of our own keeps the node up across that moment.
        hold = _put_object(address)
        request(DrainNodeReason.DRAIN_NODE_REASON_PREEMPTION)
        while _is_working(client, node_id):
            time.sleep(0.2)
        time.sleep(_REPORT_SECONDS)
        del hold
    while gcs.is_alive(client, node_id):
        time.sleep(0.05)


def _put_object(address: str) -> object:
    import ray

    ray.init(address, namespace="_ray_internal_drain", log_to_driver=False, configure_logging=False)
    hold = ray.put(bytes(2**20))
    time.sleep(_REPORT_SECONDS)
    return hold


def _is_working(client: Any, node_id: str) -> bool:
    from ray.autoscaler.v2.sdk import get_cluster_resource_state

    nodes = [node for node in get_cluster_resource_state(client).node_states if node.node_id.hex() == node_id]
    return any("object_store_memory" not in activity for node in nodes for activity in node.node_activity)

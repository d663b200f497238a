"""A Ray NodeProvider whose nodes are pods. It makes and deletes burst pods, and only reports the floor."""

import contextlib
import copy
import json
import secrets
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from . import labels
from .kube import Api, ApiError
from .objects import annotation_of, has_ended, ip_of, is_leaving, label_of, name_of, owned_by, uid_of
from .runtime import Json, log

# The names of Ray's tags.
KIND_TAG = "ray-node-type"
TYPE_TAG = "ray-user-node-type"
NAME_TAG = "ray-node-name"

PARALLEL_CALLS = 32


def tags_of(pod: Json) -> dict[str, str]:
    return {
        **json.loads(annotation_of(pod, labels.TAGS) or "{}"),
        KIND_TAG: label_of(pod, labels.RAY_NODE_TYPE),
        TYPE_TAG: label_of(pod, labels.NODE_TYPE),
        NAME_TAG: name_of(pod),
    }


class PodProvider:
    """A burst node's id is its pod's uid. Only `non_terminated_nodes` lists pods; other questions use its answer.

    Ray gives up for good on a node that is slow to join or that dies, but a floor pod stays and starts Ray again.
    So each start has an id of its own, `<uid>.<start>`, and is reported only while it is among those `joined`.
    """

    def __init__(self, api: Api, selector: str, node_types: set[str], joined: Callable[[], Iterable[str]]) -> None:
        self._api, self._selector, self._node_types, self._joined = api, selector, node_types, joined
        self._threads = ThreadPoolExecutor(PARALLEL_CALLS)
        self._last_failure: dict[str, str] = {}
        self.pods: dict[str, Json] = {}

    def non_terminated_nodes(self, tag_filters: dict[str, str]) -> list[str]:
        listed = self._api.search("pods", labelSelector=self._selector)["items"]
        staying = [pod for pod in listed if not is_leaving(pod)]
        list(self._threads.map(self._delete, filter(has_ended, staying)))
        # Ray stops all scaling over a node of a type that it does not know, as a removed group's are for a moment.
        live = {
            uid_of(pod): pod for pod in staying if not has_ended(pod) and tags_of(pod)[TYPE_TAG] in self._node_types
        }
        burst = [uid for uid, pod in live.items() if label_of(pod, labels.POOL) == labels.BURST]
        self.pods = {
            node_id: live[uid] for node_id in (*burst, *self._joined()) if (uid := node_id.partition(".")[0]) in live
        }
        return [node_id for node_id, pod in self.pods.items() if tag_filters.items() <= tags_of(pod).items()]

    def is_running(self, node_id: str) -> bool:
        return node_id in self.pods and self.pods[node_id]["status"].get("phase") == "Running"

    def is_terminated(self, node_id: str) -> bool:
        return node_id not in self.pods

    def node_tags(self, node_id: str) -> dict[str, str]:
        return tags_of(self.pods[node_id]) if node_id in self.pods else {}

    def set_node_tags(self, node_id: str, tags: dict[str, str]) -> None:
        change = {"metadata": {"annotations": {labels.TAGS: json.dumps({**self.node_tags(node_id), **tags})}}}
        if node_id in self.pods and (pod := self._api.patch(f"pods/{name_of(self.pods[node_id])}", change)):
            self.pods[node_id] = pod

    def internal_ip(self, node_id: str) -> str:
        return ip_of(self.pods[node_id])

    def external_ip(self, node_id: str) -> str:
        raise NotImplementedError("A pod has no external address. Use internal_ip, or the group's nodeService.")

    def create_node(self, node_config: Json, tags: dict[str, str], count: int) -> None:
        workload = node_config["statefulSet"]
        try:
            group = self._api.get(f"statefulsets/{workload}")
            if group is None or is_leaving(group):
                raise ApiError(404, f"the StatefulSet {workload} is being replaced or removed")
            pods = [_burst_pod(group, tags) for _ in range(count)]
            list(self._threads.map(lambda pod: self._api.create("pods", pod), pods))
        except ApiError as error:
            self._report(workload, error)
            raise
        self._last_failure.pop(workload, None)
        log(f"launched {count} of {workload}")

    def terminate_node(self, node_id: str) -> None:
        if node_id not in self.pods or not self._delete(self.pods[node_id]):
            log(f"warning: node {node_id} is already gone")

    def terminate_nodes(self, node_ids: list[str]) -> None:
        """On starting, Ray also names every node that ever died, which is not worth a warning each."""
        list(self._threads.map(self.terminate_node, self.pods.keys() & node_ids))

    def create_node_with_resources_and_labels(
        self, node_config: Json, tags: dict[str, str], count: int, *_: Any
    ) -> None:
        """The template already holds the resources and labels."""
        self.create_node(node_config, tags, count)

    def close(self) -> None:
        """Lets the launches that are under way land, and refuses any more."""
        self._threads.shutdown(cancel_futures=True)

    def _delete(self, pod: Json) -> bool:
        """A floor pod is its StatefulSet's to keep, whatever Ray makes of it."""
        if label_of(pod, labels.POOL) != labels.BURST:
            return True
        log(f"removing {name_of(pod)}")
        return self._api.delete(f"pods/{name_of(pod)}")

    def _report(self, workload: str, error: ApiError) -> None:
        """Once for each cause: Ray tries again every round."""
        cause = str(error).rpartition("is forbidden: ")[2]
        if self._last_failure.get(workload) != cause:
            self._last_failure[workload] = cause
            log(f"cannot launch a pod of {workload}: {cause}")
            with contextlib.suppress(ApiError):
                self._record_event(workload, cause)

    def _record_event(self, workload: str, cause: str) -> None:
        """Where `raycomponents status` and `kubectl describe` look when a floor pod cannot be made, too."""
        if group := self._api.get(f"statefulsets/{workload}"):
            about = {"apiVersion": "apps/v1", "kind": "StatefulSet"}
            about |= {key: group["metadata"][key] for key in ("name", "namespace", "uid")}
            event = {"type": "Warning", "reason": "FailedCreate", "message": f"cannot launch a burst pod: {cause}"}
            self._api.create("events", {"metadata": {"generateName": f"{workload}."}, "involvedObject": about, **event})


def _burst_pod(group: Json, tags: dict[str, str]) -> Json:
    pod: Json = copy.deepcopy(group["spec"]["template"])
    # The letter keeps it from ever looking like one of the StatefulSet's ordinals.
    name = f"{name_of(group)}-b{secrets.token_hex(4)}"
    pod["metadata"] |= {"name": name, "ownerReferences": owned_by(group, "apps/v1", "StatefulSet")}
    pod["metadata"]["labels"] |= {labels.POOL: labels.BURST, labels.NODE_TYPE: tags[TYPE_TAG], labels.POD_NAME: name}
    pod["metadata"].setdefault("annotations", {})[labels.TAGS] = json.dumps(tags)
    pod["spec"]["restartPolicy"] = "Never"
    return pod

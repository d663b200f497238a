"""A Service and an Ingress for each node of the groups that ask for them. The pod owns them, so they go with it."""

import json
import threading
from collections.abc import Iterable

from . import labels
from .kube import Api, ApiError, Mirror
from .objects import is_leaving, label_of, name_of, owned_by, uid_of
from .ray_settings import NODE_PLACEHOLDER
from .runtime import Json, leave, log, settings, termination

RESOURCES = ("services", "ingresses")


class NodeEndpoints:
    def __init__(self, api: Api, cluster: str, wanted: dict[str, dict[str, Json]]) -> None:
        """`wanted` holds, by group and resource, the object to make, with NODE_PLACEHOLDER for the pod's name."""
        self._api, self._cluster, self._wanted = api, cluster, wanted
        self._served: set[str] = set()
        self._complaints: set[str] = set()

    def ensure(self, pods: Iterable[Json]) -> None:
        wanting = {uid_of(pod): pod for pod in pods if label_of(pod, labels.RAY_GROUP) in self._wanted}
        self._served &= wanting.keys()
        for uid, pod in wanting.items():
            if uid not in self._served and not is_leaving(pod) and self._serve(pod):
                self._served.add(uid)

    def prune(self, *, keep_wanted: bool) -> None:
        selector = f"{labels.HELPS}={self._cluster},{labels.POD_NAME}"
        for resource in RESOURCES:
            for made in self._api.search(resource, labelSelector=selector)["items"]:
                wanted = self._wanted.get(label_of(made, labels.RAY_GROUP), {}).get(resource)
                if not (
                    keep_wanted and wanted and label_of(wanted, labels.REVISION) == label_of(made, labels.REVISION)
                ):
                    self._api.delete(f"{resource}/{name_of(made)}")

    def _serve(self, pod: Json) -> bool:
        try:
            for resource, template in self._wanted[label_of(pod, labels.RAY_GROUP)].items():
                self._make(resource, template, pod)
        except ApiError as error:
            if str(error) not in self._complaints:
                self._complaints.add(str(error))
                log(f"cannot make the endpoint of {name_of(pod)} yet: {error}")
            return False
        return True

    def _make(self, resource: str, template: Json, pod: Json) -> None:
        body = json.loads(json.dumps(template).replace(NODE_PLACEHOLDER, name_of(pod)))
        body["metadata"]["ownerReferences"] = owned_by(pod, "v1", "Pod")
        existing = self._api.get(f"{resource}/{name_of(body)}")
        if existing is None:
            self._api.create(resource, body)
        elif uid_of(pod) not in (owner["uid"] for owner in existing["metadata"].get("ownerReferences", [])):
            # Usually that of the pod that had this name before, which is about to go.
            raise ApiError(409, f"{resource}/{name_of(body)} belongs to something else")


def main() -> None:
    options, api, terminated, changed = settings(), Api.in_cluster(), termination(), threading.Event()
    endpoints = NodeEndpoints(api, options["cluster"], options["endpoints"])
    endpoints.prune(keep_wanted=True)
    pods = Mirror(api, "pods", changed, labelSelector=labels.ray_nodes(options["cluster"]))
    while not terminated.is_set():
        changed.clear()
        endpoints.ensure(pods.all())
        changed.wait(0.5)
    if not api.has_successor(options["deployment"]):
        endpoints.prune(keep_wanted=False)
    leave(0)

"""A small Kubernetes client for one namespace, which rides out API faults."""

import json
import os
import ssl
import threading
import time
import urllib.error
import urllib.parse
import urllib.request
from collections.abc import Iterator, Mapping
from pathlib import Path

from .objects import API_GROUPS, is_leaving, name_of, uid_of
from .runtime import NETWORK_ERRORS, Json, address, in_background, log

_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
# 401: the token was rotated between our reading it and the server's.
_PASSING = (0, 401, 429, 500, 502, 503, 504)
_SPARE_MEMORIES = 200


class ApiError(Exception):
    def __init__(self, status: int, message: str) -> None:
        """Status 0 means that there was no answer."""
        super().__init__(message)
        self.status = status


class Api:
    def __init__(
        self,
        url: str,
        account: Path,
        *,
        patience: float,
        timeout: float = 10,
        context: ssl.SSLContext | None = None,
    ) -> None:
        """A call is tried again for `patience` seconds. One try may take `timeout`."""
        self._url, self._account, self._patience, self._timeout = url, account, patience, timeout
        self._namespace = (account / "namespace").read_text().strip()
        no_proxy = urllib.request.ProxyHandler({})
        self._opener = urllib.request.build_opener(no_proxy, urllib.request.HTTPSHandler(context=context))

    @classmethod
    def in_cluster(cls, patience: float = float("inf")) -> "Api":
        url = f"https://{address(os.environ['KUBERNETES_SERVICE_HOST'], os.environ['KUBERNETES_SERVICE_PORT'])}"
        return cls(url, _ACCOUNT, patience=patience, context=ssl.create_default_context(cafile=_ACCOUNT / "ca.crt"))

    def get(self, path: str) -> Json | None:
        """`path` is as in pods/name or statefulsets/name/scale."""
        return self._unless_gone("GET", path)

    def search(self, resource: str, **query: str) -> Json:
        return self._call("GET", resource, query=query)

    def create(self, resource: str, body: Json) -> None:
        """Names are ours and unique, so a clash means that an earlier try got through."""
        try:
            self._call("POST", resource, body)
        except ApiError as error:
            if error.status != 409:
                raise

    def patch(self, path: str, body: Json) -> Json | None:
        return self._unless_gone("PATCH", path, body)

    def delete(self, path: str, **query: str) -> bool:
        """False if it was gone already."""
        return self._unless_gone("DELETE", path, query=query) is not None

    def scale(self, workload: str, replicas: int) -> None:
        self.patch(f"{workload}/scale", {"spec": {"replicas": replicas}})

    def has_successor(self, deployment: str) -> bool:
        """For a pod that is asked to stop: whether its Deployment will start another."""
        found = self.get(deployment)
        return found is not None and not is_leaving(found) and found["spec"]["replicas"] > 0

    def watch(self, resource: str, **query: str) -> Iterator[Json]:
        request = self._request("GET", resource, None, {**query, "watch": "1", "timeoutSeconds": "60"})
        with self._opener.open(request, timeout=75) as response:
            yield from map(json.loads, response)

    def _unless_gone(
        self, method: str, path: str, body: Json | None = None, query: Mapping[str, str] | None = None
    ) -> Json | None:
        try:
            return self._call(method, path, body, query)
        except ApiError as error:
            if error.status == 404:
                return None
            raise

    def _call(self, method: str, path: str, body: Json | None = None, query: Mapping[str, str] | None = None) -> Json:
        give_up, pause = time.monotonic() + self._patience, 0.1
        while True:
            try:
                return self._once(self._request(method, path, body, query or {}))
            except ApiError as error:
                if error.status not in _PASSING or time.monotonic() > give_up:
                    raise
            time.sleep(pause)
            pause = min(pause * 2, 2)

    def _once(self, request: urllib.request.Request) -> Json:
        try:
            with self._opener.open(request, timeout=self._timeout) as response:
                return dict(json.load(response))
        except urllib.error.HTTPError as error:
            is_status = error.headers.get_content_type() == "application/json"
            raise ApiError(error.code, json.load(error)["message"] if is_status else str(error)) from None
        except NETWORK_ERRORS as error:
            raise ApiError(0, f"the Kubernetes API did not answer: {error}") from None

    def _request(self, method: str, path: str, body: Json | None, query: Mapping[str, str]) -> urllib.request.Request:
        group = API_GROUPS.get(path.partition("/")[0], "api/v1")
        url = f"{self._url}/{group}/namespaces/{self._namespace}/{path}?{urllib.parse.urlencode(query)}"
        headers = {
            # Read for each call, since the kubelet replaces it.
            "Authorization": f"Bearer {(self._account / 'token').read_text().strip()}",
            "Content-Type": "application/merge-patch+json" if method == "PATCH" else "application/json",
            "User-Agent": "raycomponents",
        }
        return urllib.request.Request(url, json.dumps(body).encode() if body else None, headers, method=method)


class Mirror:
    """A live copy of the objects that match a query. `changed` is set whenever one of them changes."""

    def __init__(self, api: Api, resource: str, changed: threading.Event, **query: str) -> None:
        self._api, self._resource, self._changed, self._query = api, resource, changed, query
        self._objects: dict[str, Json] = {}
        self.removed: dict[str, Json] = {}
        """The last state of the objects that went most lately, by uid."""
        self._most_at_once = 0
        version = self._reload()
        in_background(lambda: self._follow(version))

    def all(self) -> list[Json]:
        return sorted(self._objects.copy().values(), key=lambda each: (len(name_of(each)), name_of(each)))

    def find(self, uid: str) -> Json | None:
        return self._objects.get(uid)

    def _reload(self) -> str:
        listed = self._api.search(self._resource, **self._query)
        objects = {uid_of(each): each for each in listed["items"]}
        for uid in self._objects.keys() - objects.keys():
            self._remember(self._objects[uid])
        self._objects = objects
        self._changed.set()
        return str(listed["metadata"]["resourceVersion"])

    def _remember(self, gone: Json) -> None:
        """Keeps enough to explain the loss of all at once, but not every pod of a cluster that scales for months."""
        self._most_at_once = max(self._most_at_once, len(self._objects))
        self.removed[uid_of(gone)] = gone
        if len(self.removed) > self._most_at_once + _SPARE_MEMORIES:
            del self.removed[next(iter(self.removed))]

    def _follow(self, version: str) -> None:
        while True:
            try:
                version = self._apply_events(version or self._reload())
            except (*NETWORK_ERRORS, ApiError, ValueError) as error:
                log(f"lost sight of {self._resource}, and will look again: {error}")
                version = ""
                time.sleep(1)

    def _apply_events(self, version: str) -> str:
        """Returns where to go on from, or nothing if the server has forgotten that point."""
        for event in self._api.watch(self._resource, resourceVersion=version, **self._query):
            if event["type"] == "ERROR":
                return ""
            changed = event["object"]
            if event["type"] == "DELETED":
                self._remember(changed)
                self._objects.pop(uid_of(changed), None)
            else:
                self._objects[uid_of(changed)] = changed
            version = changed["metadata"]["resourceVersion"]
            self._changed.set()
        return version

"""A client for the HTTP API on a Ray head."""

import base64
import json
from collections.abc import Iterator
from contextlib import closing, contextmanager
from http.client import HTTPConnection, HTTPResponse
from pathlib import Path
from typing import Any

from . import labels
from .kube import Api, ApiError, Mirror
from .objects import ip_of, is_leaving, label_of, token_source
from .runtime import NETWORK_ERRORS, Json


class Unreachable(Exception):
    """The head did not answer. It may yet."""


class NoToken(Unreachable):
    """We have no right to the Secret that the head takes its token from."""


class Refused(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Dashboard:
    """Goes by the head pod's own address, port and token, so it needs no DNS and follows a replaced head."""

    def __init__(self, api: Api, pods: Mirror) -> None:
        self._api, self._pods = api, pods
        self._tokens: dict[str, str] = {}

    def head(self) -> Json | None:
        heads = (pod for pod in self._pods.all() if label_of(pod, labels.RAY_NODE_TYPE) == "head")
        return next((pod for pod in heads if ip_of(pod) and not is_leaving(pod)), None)

    def call(self, method: str, path: str, body: Json | bytes | None = None, timeout: float = 30) -> Any:
        data = json.dumps(body).encode() if isinstance(body, dict) else body
        with self.open(method, path, {"Content-Type": "application/json"}, data, timeout) as response:
            return json.loads(response.read() or "null")

    def find(self, path: str) -> Any:
        """None if there is no such thing."""
        try:
            return self.call("GET", path, timeout=5) or {}
        except Refused as error:
            if error.status == 404:
                return None
            raise

    def upload(self, archive: Path, package: str) -> str:
        """Returns the address for a runtime environment's working_dir."""
        if self.find(f"/api/packages/gcs/{package}") is None:
            self.call("PUT", f"/api/packages/gcs/{package}", archive.read_bytes())
        return f"gcs://{package}"

    @contextmanager
    def open(
        self, method: str, path: str, headers: Json, data: bytes | None = None, timeout: float | None = None
    ) -> Iterator[HTTPResponse]:
        if (head := self.head()) is None:
            raise Unreachable("there is no head")
        ports = head["spec"]["containers"][0]["ports"]
        port = next(port["containerPort"] for port in ports if port.get("name") == "dashboard")
        try:
            with closing(HTTPConnection(ip_of(head), port, timeout)) as connection:
                connection.request(method, path, data, {**headers, **self._authorization(head)})
                response = connection.getresponse()
                if response.status >= 400:
                    raise Refused(response.status, response.read().decode(errors="replace").strip() or response.reason)
                yield response
        except NETWORK_ERRORS as error:
            raise Unreachable(str(error)) from None

    def _authorization(self, head: Json) -> dict[str, str]:
        if (source := token_source(head)) is None:
            return {}
        uid = head["metadata"]["uid"]
        if uid not in self._tokens:
            try:
                secret = self._api.get(f"secrets/{source['name']}")
            except ApiError as error:
                raise NoToken(f"the cluster's token cannot be read: {error}") from None
            if secret is None:
                raise Unreachable(f"the Secret {source['name']} is missing")
            self._tokens[uid] = base64.b64decode(secret["data"][source["key"]]).decode().strip()
        return {"Authorization": f"Bearer {self._tokens[uid]}"}

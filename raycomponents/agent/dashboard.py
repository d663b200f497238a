"""A client for the HTTP API on a Ray head."""

import base64
import json
import urllib.error
import urllib.request
from http.client import HTTPResponse
from pathlib import Path
from typing import Any

from . import labels
from .kube import Api, Mirror
from .objects import ip_of, is_leaving, label_of
from .runtime import NETWORK_ERRORS, Json, address

_opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class Unreachable(Exception):
    """The head did not answer. It may yet."""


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
        try:
            with self.open(method, path, body, timeout) as response:
                return json.loads(response.read() or "null")
        except NETWORK_ERRORS as error:
            raise Unreachable(str(error)) from None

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

    def open(self, method: str, path: str, body: Json | bytes | None, timeout: float | None) -> HTTPResponse:
        if (head := self.head()) is None:
            raise Unreachable("there is no head")
        container = head["spec"]["containers"][0]
        port = next(port["containerPort"] for port in container["ports"] if port.get("name") == "dashboard")
        data = json.dumps(body).encode() if isinstance(body, dict) else body
        headers = {"Content-Type": "application/json", **self._authorization(head)}
        request = urllib.request.Request(f"http://{address(ip_of(head), port)}{path}", data, headers, method=method)
        try:
            response: HTTPResponse = _opener.open(request, timeout=timeout)
        except urllib.error.HTTPError as error:
            raise Refused(error.code, error.read().decode(errors="replace").strip()) from None
        except NETWORK_ERRORS as error:
            raise Unreachable(str(error)) from None
        return response

    def _authorization(self, head: Json) -> dict[str, str]:
        variables = {each["name"]: each for each in head["spec"]["containers"][0]["env"]}
        if "RAY_AUTH_TOKEN" not in variables:
            return {}
        uid = head["metadata"]["uid"]
        if uid not in self._tokens:
            source = variables["RAY_AUTH_TOKEN"]["valueFrom"]["secretKeyRef"]
            secret = self._api.get(f"secrets/{source['name']}")
            if secret is None:
                raise Unreachable(f"the Secret {source['name']} is missing")
            self._tokens[uid] = base64.b64decode(secret["data"][source["key"]]).decode().strip()
        return {"Authorization": f"Bearer {self._tokens[uid]}"}

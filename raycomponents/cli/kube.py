"""The calls that the command makes to Kubernetes. Every failure is an ApiFailure, worded for people."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import Any, TypeVar
from urllib.parse import quote

import httpx
import httpx_ws

from ..agent.objects import API_GROUPS
from ..agent.runtime import Json
from .credentials import sign_in
from .errors import Failure
from .target import Target

T = TypeVar("T")

_METADATA_ONLY = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"


class ApiFailure(Failure):
    def __init__(self, status: int, message: str) -> None:
        """Status 0 means that there was no answer."""
        super().__init__(message)
        self.status = status

    @property
    def may_pass(self) -> bool:
        return self.status in (0, 429) or self.status >= 500


class Kube:
    """A `path` is as in pods/name/log. An empty `namespace` means all of them."""

    def __init__(self, target: Target, client: httpx.AsyncClient, namespace: str) -> None:
        self._target, self._client, self.namespace = target, client, namespace

    async def get(self, path: str) -> Json:
        return await self._call("GET", path)

    async def search(self, resource: str, **query: str) -> list[Json]:
        # Our ConfigMaps hold the helpers' code, of which no command has any use.
        accept = _METADATA_ONLY if resource == "configmaps" else "application/json"
        return (await self._call("GET", resource, params=query, headers={"Accept": accept}))["items"] or []

    async def patch(self, path: str, body: Json) -> None:
        await self._call("PATCH", path, json=body, headers={"Content-Type": "application/merge-patch+json"})

    async def delete(self, path: str, **query: str) -> None:
        await self._call("DELETE", path, params=query)

    async def lines(self, path: str, **query: Any) -> AsyncIterator[str]:
        with self._worded():
            async with self._client.stream("GET", self._url(path), params=query, timeout=None) as response:
                if response.is_error:
                    await response.aread()
                    raise _refusal(response)
                # Not `aiter_lines`, which also splits at the carriage returns of a progress bar.
                rest = ""
                async for chunk in response.aiter_text():
                    *lines, rest = (rest + chunk).split("\n")
                    for line in lines:
                        yield line
                if rest:
                    yield rest

    @asynccontextmanager
    async def channels(self, path: str, protocol: str, **query: Any) -> AsyncIterator[httpx_ws.AsyncWebSocketSession]:
        """A WebSocket whose messages each start with the number of a channel."""
        error: Exception | None = None
        session: httpx_ws.AsyncWebSocketSession
        with self._worded():
            async with httpx_ws.aconnect_ws(
                self._url(path),
                self._client,
                subprotocols=[protocol],
                params=query,
                keepalive_ping_timeout_seconds=None,
            ) as session:
                try:
                    yield session
                except Exception as raised:  # The session's task group would wrap it in an ExceptionGroup.
                    error = raised
            if error:
                raise error

    async def close(self) -> None:
        await self._client.aclose()

    async def _call(self, method: str, path: str, **options: Any) -> Json:
        with self._worded():
            response = await self._client.request(method, self._url(path), **options)
            if response.status_code == 401:  # A cloud's token lasts minutes, and a job may last days.
                self._client, _ = await sign_in(self._target)
                response = await self._client.request(method, self._url(path), **options)
        if not response.is_success or "json" not in response.headers.get("Content-Type", ""):
            raise _refusal(response)
        return dict(response.json())

    def _url(self, path: str) -> str:
        scope = f"namespaces/{quote(self.namespace, safe='')}/" if self.namespace else ""
        return f"/{API_GROUPS.get(path.partition('/')[0], 'api/v1')}/{scope}{path}"

    @contextmanager
    def _worded(self) -> Iterator[None]:
        try:
            yield
        except httpx_ws.WebSocketUpgradeError as error:
            status, url = error.response.status_code, error.response.url
            hint = (
                f"; it takes the rights to get and create pods/{url.path.rpartition('/')[2]}" if status == 403 else ""
            )
            raise ApiFailure(status, f"Kubernetes refused the connection to the pod ({status}){hint}") from None
        except (httpx.HTTPError, httpx_ws.HTTPXWSException) as error:
            cause = str(error) or type(error).__name__
            raise ApiFailure(0, f"no answer from the cluster at {self._client.base_url}: {cause}") from None


def _refusal(response: httpx.Response) -> ApiFailure:
    if response.status_code == 401:
        return ApiFailure(401, "the cluster does not accept your credentials. Sign in again, or check --context.")
    try:
        return ApiFailure(response.status_code, response.json()["message"])
    except (ValueError, KeyError, TypeError):
        return ApiFailure(response.status_code, f"{response.url.host} answered {response.status_code}, with no detail")


def run_connected(target: Target, work: Callable[[Kube], Awaitable[T]]) -> T:
    async def connected() -> T:
        kube = Kube(target, *await sign_in(target))
        try:
            return await work(kube)
        finally:
            await kube.close()

    return asyncio.run(connected())

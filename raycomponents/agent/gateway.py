"""Serves Ray's dashboard under a path prefix, which Ray cannot do and Ingress controllers each do differently."""

import asyncio
from typing import Any

from .ray_settings import GATEWAY_PORT
from .runtime import settings

_PER_CONNECTION = {"connection", "keep-alive", "transfer-encoding", "upgrade"}


def _passed_on(headers: Any) -> list[tuple[str, str]]:
    return [
        (name, value)
        for name, value in headers.items()
        if name.lower() not in _PER_CONNECTION and not name.lower().startswith("sec-websocket")
    ]


async def _relay_http(session: Any, request: Any, url: Any) -> Any:
    from aiohttp import web

    body = request.content if request.body_exists else None
    headers = _passed_on(request.headers)
    async with session.request(request.method, url, headers=headers, data=body, allow_redirects=False) as upstream:
        response = web.StreamResponse(status=upstream.status, headers=_passed_on(upstream.headers))
        await response.prepare(request)
        async for chunk in upstream.content.iter_any():
            await response.write(chunk)
        return response


async def _relay_log_stream(session: Any, request: Any, url: Any) -> Any:
    """Ray's web sockets only ever send text to the client."""
    from aiohttp import web

    async with session.ws_connect(url, headers=_passed_on(request.headers)) as upstream:
        client = web.WebSocketResponse()
        await client.prepare(request)
        async for message in upstream:
            await client.send_str(message.data)
        return client


async def _application(prefix: str, dashboard: str) -> Any:
    import aiohttp
    from aiohttp import web

    session = aiohttp.ClientSession(
        auto_decompress=False,
        connector=aiohttp.TCPConnector(limit=0),
        # One client's token must not be remembered for the next.
        cookie_jar=aiohttp.DummyCookieJar(),
        skip_auto_headers=["Accept-Encoding", "User-Agent"],
        timeout=aiohttp.ClientTimeout(sock_connect=10),
    )

    async def relay(request: Any) -> Any:
        if request.path == prefix:  # The dashboard's links are relative.
            raise web.HTTPPermanentRedirect(f"{prefix}/")
        url = f"{dashboard}/{request.raw_path.removeprefix(prefix).lstrip('/')}"
        is_socket = request.headers.get("Upgrade", "").lower() == "websocket"
        try:
            return await (_relay_log_stream if is_socket else _relay_http)(session, request, url)
        except aiohttp.WSServerHandshakeError as error:
            return web.Response(status=error.status)
        except (aiohttp.ClientError, asyncio.TimeoutError):
            raise web.HTTPBadGateway(text="The Ray head does not answer.") from None

    application = web.Application()
    application.router.add_route("*", "/{path:.*}", relay)
    return application


def main() -> None:
    from aiohttp import web

    options = settings()
    web.run_app(
        _application(options["prefix"], options["dashboard"]), port=GATEWAY_PORT, shutdown_timeout=1, print=None
    )

"""`raycomponents dashboard`.

Any local user or web page can reach a local port, so the forward adds no token to what passes through it, and Ray
checks every request itself. A browser gets Ray's cookie from a secret link, and Ray's CLI reads a private file.
"""

import asyncio
import base64
import secrets
import shlex
import signal
import tempfile
from contextlib import suppress
from pathlib import Path

from ..agent.objects import name_of, token_source
from ..agent.runtime import Json
from .entry import RAY_KINDS
from .errors import Failure
from .forward import HOST, Forward
from .inventory import find
from .kube import ApiFailure, Kube
from .nodes import running_pod
from .terminal import note, say, say_json

_CLIENT_PORT = 10001
_COOKIE = "ray-authentication-token"


class SignIn:
    """Answers the secret link with the cookie that Ray's own sign-in form would set."""

    def __init__(self, token: str) -> None:
        self.path = f"/sign-in/{secrets.token_urlsafe(24)}"
        self._token = token

    def answer(self, request: bytes) -> bytes | None:
        expected = f"GET {self.path} ".encode()
        if not secrets.compare_digest(request[: len(expected)], expected):
            return None
        lines = [
            "HTTP/1.1 303 See Other",
            "Location: /",
            f"Set-Cookie: {_COOKIE}={self._token}; Path=/; HttpOnly; SameSite=Strict",
            "Cache-Control: no-store",
            "Content-Length: 0",
            "Connection: close",
        ]
        return "\r\n".join([*lines, "", ""]).encode()


async def serve_dashboard(kube: Kube, name: str, port: int, client_port: int | None, as_json: bool) -> None:
    head = running_pod(await find(kube, name, RAY_KINDS))
    ports = {each.get("name"): each["containerPort"] for each in head["spec"]["containers"][0]["ports"]}
    token = await _token_of(kube, head)
    sign_in = SignIn(token) if token else None
    web = Forward(kube, name_of(head), ports["dashboard"])
    if sign_in:
        web.answer = sign_in.answer
    await web.check()
    web_server = await web.listen(port, "--port")
    client_server = await _listen_for_clients(Forward(kube, name_of(head), ports["client"]), client_port)
    url = f"http://{_address_of(web_server)}"
    with tempfile.TemporaryDirectory(prefix="raycomponents-") as private_folder:
        access = {
            "url": url,
            "browserUrl": url + (sign_in.path if sign_in else ""),
            "clientAddress": f"ray://{_address_of(client_server)}",
            "env": {"RAY_ADDRESS": url, **_auth_variables(token, Path(private_folder))},
        }
        ended = _asked_to_end()
        if as_json:
            say_json(access, indent=None)
        else:
            _explain(access)
        await ended.wait()


async def _token_of(kube: Kube, head: Json) -> str | None:
    if (reference := token_source(head)) is None:
        return None
    try:
        secret = await kube.get(f"secrets/{reference['name']}")
        return base64.b64decode(secret["data"][reference["key"]]).decode().strip()
    except ApiFailure as failure:
        raise Failure(f"cannot read the cluster's token: {failure.message}") from None
    except (KeyError, ValueError):
        raise Failure(f"the Secret {reference['name']} has no token under {reference['key']}") from None


async def _listen_for_clients(forward: Forward, port: int | None) -> asyncio.Server:
    """Most people come for the dashboard, so a clash on a port that they did not ask for must not stop them."""
    if port is None:
        with suppress(Failure):
            return await forward.listen(_CLIENT_PORT, "--client-port")
    return await forward.listen(port or 0, "--client-port")


def _address_of(server: asyncio.Server) -> str:
    return f"{HOST}:{server.sockets[0].getsockname()[1]}"


def _auth_variables(token: str | None, folder: Path) -> dict[str, str]:
    if token is None:
        return {"RAY_AUTH_MODE": "disabled"}
    file = folder / "token"
    file.touch(mode=0o600)
    file.write_text(token)
    return {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN_PATH": str(file)}


def _asked_to_end() -> asyncio.Event:
    """By default these signals would leave the token's file behind."""
    asked = asyncio.Event()
    with suppress(NotImplementedError, AttributeError):  # Windows has only Ctrl-C.
        for number in (signal.SIGTERM, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(number, asked.set)
    return asked


def _explain(access: Json) -> None:
    variables = " ".join(f"{key}={shlex.quote(value)}" for key, value in access["env"].items())
    say(f"In a browser (keep this link to yourself):\n  {access['browserUrl']}")
    say(f"For ray job submit, in another shell:\n  export {variables}")
    say(f'For Ray Client, with those variables:\n  ray.init("{access["clientAddress"]}")')
    if access["url"] == access["browserUrl"]:
        note("Warning: this cluster has no token, so any user of this machine can now run code on it.")
    note("Forwarding until Ctrl-C.")

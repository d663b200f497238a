"""`raycomponents exec`. kr8s' own exec takes no input and gives no terminal."""

import asyncio
import codecs
import json
import os
import shutil
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from typing import TextIO

from httpx_ws import AsyncWebSocketSession, HTTPXWSException

from ..agent.objects import name_of
from ..agent.runtime import Json, in_background
from .errors import Failure
from .inventory import find
from .kube import Kube
from .nodes import container_of, running_pod
from .terminal import as_text

_STDIN, _STDOUT, _STDERR, _STATUS, _RESIZE, _CLOSE = (bytes([number]) for number in (0, 1, 2, 3, 4, 255))


async def run_on_node(
    kube: Kube, name: str, words: tuple[str, ...], stdin: bool, tty: bool, node: str | None, container: str | None
) -> int:
    pod = running_pod(await find(kube, name), node)
    tty = tty and stdin and sys.stdin.isatty()
    streams = {"stdin": stdin, "stdout": True, "stderr": not tty, "tty": tty}
    query = {"command": words, "container": container_of(pod, container), **streams}
    # Only the later protocol can say that the input has ended.
    protocol = "v5.channel.k8s.io" if stdin and not tty else "v4.channel.k8s.io"
    async with kube.channels(f"pods/{name_of(pod)}/exec", protocol, **query) as session:
        with _handing_over_terminal(session) if tty else nullcontext():
            if stdin:
                _pass_input_on(session, then_close=not tty)
            return await _print_output(session, raw=tty)


async def _print_output(session: AsyncWebSocketSession, *, raw: bool) -> int:
    writers = {_STDOUT: _writer(sys.stdout, raw), _STDERR: _writer(sys.stderr, raw)}
    while True:
        message = await session.receive_bytes()
        channel, data = message[:1], message[1:]
        if channel == _STATUS and data:
            return _exit_code(json.loads(data))
        if channel in writers:
            writers[channel](data)


def _writer(stream: TextIO, raw: bool) -> Callable[[bytes], None]:
    """A pipe or a file gets the bytes as they are. A terminal gets text, unless -t has handed it over."""
    decode = codecs.getincrementaldecoder("utf-8")("replace").decode
    as_is = raw or not stream.isatty()

    def write(data: bytes) -> None:
        stream.buffer.write(data if as_is else as_text(decode(data)).encode())
        stream.buffer.flush()

    return write


def _exit_code(status: Json) -> int:
    if status["status"] == "Success":
        return 0
    for cause in status.get("details", {}).get("causes", []):
        if cause.get("reason") == "ExitCode":
            return int(cause["message"])
    raise Failure(f"the command did not run: {status.get('message', '')}")


def _pass_input_on(session: AsyncWebSocketSession, *, then_close: bool) -> None:
    """In a thread that nothing waits for, since a read cannot be called off."""
    loop = asyncio.get_running_loop()

    def send(message: bytes) -> None:
        asyncio.run_coroutine_threadsafe(session.send_bytes(message), loop).result()

    def copy() -> None:
        with suppress(Exception):  # The command may end without reading it all, and its status tells the rest.
            while data := os.read(sys.stdin.fileno(), 32768):
                send(_STDIN + data)
            if then_close:
                send(_CLOSE + _STDIN)

    in_background(copy)


@contextmanager
def _handing_over_terminal(session: AsyncWebSocketSession) -> Iterator[None]:
    if sys.platform == "win32":
        raise Failure("-t needs a Unix terminal; use kubectl exec")
    import termios
    import tty

    async def send_size() -> None:
        width, height = shutil.get_terminal_size()
        with suppress(HTTPXWSException):
            await session.send_bytes(_RESIZE + json.dumps({"Width": width, "Height": height}).encode())

    asyncio.get_running_loop().add_signal_handler(signal.SIGWINCH, lambda: asyncio.ensure_future(send_size()))
    signal.raise_signal(signal.SIGWINCH)
    usual = termios.tcgetattr(sys.stdin)
    tty.setraw(sys.stdin)
    try:
        yield
    finally:
        termios.tcsetattr(sys.stdin, termios.TCSADRAIN, usual)

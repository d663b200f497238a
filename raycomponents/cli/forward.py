"""Forwards a port of this machine to a pod's."""

import asyncio
import os
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, suppress
from dataclasses import dataclass

from httpx_ws import AsyncWebSocketSession, HTTPXWSException

from .errors import Failure
from .kube import Kube
from .terminal import note

HOST = "127.0.0.1"

_DATA, _ERRORS = b"\0", b"\1"
_CHUNK = 65536


@dataclass
class Forward:
    """By the pod's name, which a new head keeps, so the forward outlives a restart."""

    kube: Kube
    pod: str
    port: int
    answer: Callable[[bytes], bytes | None] = lambda request: None
    """May answer a request itself, which then never reaches the pod."""

    async def listen(self, port: int, flag: str) -> asyncio.Server:
        try:
            return await asyncio.start_server(self._serve, HOST, port)
        except OSError as error:
            cause = os.strerror(error.errno or 0)
            raise Failure(f"cannot listen on {HOST}:{port}: {cause}. Choose another with {flag}.") from None

    def _channels(self) -> AbstractAsyncContextManager[AsyncWebSocketSession]:
        return self.kube.channels(f"pods/{self.pod}/portforward", "v4.channel.k8s.io", ports=self.port)

    async def check(self) -> None:
        """Fails now, and not at the first request, if the user may not forward."""
        async with self._channels():
            pass

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            async with self._channels() as session:
                both = [
                    asyncio.create_task(each) for each in (self._up(reader, writer, session), _down(session, writer))
                ]
                try:
                    await asyncio.wait(both, return_when=asyncio.FIRST_COMPLETED)
                finally:
                    for task in both:
                        task.cancel()
                    await asyncio.gather(*both, return_exceptions=True)
        except Failure as failure:
            note(f"Warning: cannot forward to {self.pod}: {failure.message}")
        except asyncio.CancelledError:
            pass  # The command is ending. asyncio would print a traceback for a handler that was called off.
        finally:
            writer.close()

    async def _up(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, session: AsyncWebSocketSession
    ) -> None:
        while data := await reader.read(_CHUNK):
            if answer := self.answer(data):
                writer.write(answer)
                return
            await session.send_bytes(_DATA + data)


async def _down(session: AsyncWebSocketSession, writer: asyncio.StreamWriter) -> None:
    greeted: set[bytes] = set()
    with suppress(HTTPXWSException):
        while message := await session.receive_bytes():
            channel, data = message[:1], message[1:]
            if channel not in greeted:  # A channel's first message only names the port.
                greeted.add(channel)
            elif channel == _ERRORS:
                note(f"Warning: {data.decode(errors='replace')}")
                return
            else:
                writer.write(data)
                await writer.drain()

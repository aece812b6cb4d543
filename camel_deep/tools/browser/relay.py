"""Moves one request, or one tunnel's bytes, between the browser and a site."""

from __future__ import annotations

import asyncio
from collections.abc import Coroutine, Iterable
from typing import Any

import h11

from camel_deep.tools.web.addresses import Streams
from camel_deep.tools.web.urls import Url

CHUNK_BYTES = 65_536

_FOR_ONE_HOP = (b"host", b"connection", b"keep-alive", b"upgrade", b"te")
_PROXY_LOGIN = 407


class Peer:
    """One side of an HTTP connection."""

    def __init__(self, streams: Streams, role: type[h11.CLIENT | h11.SERVER]) -> None:
        self.reader, self.writer = streams
        self.http = h11.Connection(role)

    async def receive(self) -> Any:
        while (event := self.http.next_event()) is h11.NEED_DATA:
            self.http.receive_data(await self.reader.read(CHUNK_BYTES))
            await asyncio.sleep(0)  # A fast sender must not starve the other connections.
        return event

    async def send(self, event: h11.Event) -> None:
        self.writer.write(self.http.send(event) or b"")
        await self.writer.drain()

    async def pass_body(self, to: Peer) -> None:
        while isinstance(event := await self.receive(), h11.Data):
            await to.send(event)
        await to.send(h11.EndOfMessage())


async def forward(request: h11.Request, url: Url, browser: Peer, streams: Streams) -> None:
    """Pass on one request only. The next on this connection might be for another site."""
    site = Peer(streams, h11.CLIENT)
    headers = [(b"Host", url.authority.encode()), *_end_to_end(request.headers.raw_items())]
    await site.send(h11.Request(method=request.method, target=url.target, headers=headers))
    await browser.pass_body(site)

    async def answer() -> None:
        while isinstance(head := await site.receive(), h11.InformationalResponse):
            pass
        if isinstance(head, h11.Response) and head.status_code != _PROXY_LOGIN:
            kept = _end_to_end(head.headers.raw_items())
            await browser.send(h11.Response(status_code=head.status_code, headers=kept, reason=head.reason))
            await site.pass_body(browser)

    await _until_one_ends(answer(), browser.reader.read(1))


async def tunnel(first: bytes, browser: Streams, site: Streams) -> None:
    """Pass bytes both ways until either side closes."""
    site[1].write(first)
    await _until_one_ends(_copy(browser[0], site[1]), _copy(site[0], browser[1]))


def _end_to_end(headers: Iterable[tuple[bytes, bytes]]) -> list[tuple[bytes, bytes]]:
    kept = [
        (name, value)
        for name, value in headers
        if name.lower() not in _FOR_ONE_HOP and not name.lower().startswith(b"proxy-")
    ]
    return [*kept, (b"Connection", b"close")]


async def _copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    while chunk := await reader.read(CHUNK_BYTES):
        writer.write(chunk)
        await writer.drain()
        await asyncio.sleep(0)


async def _until_one_ends(*steps: Coroutine[Any, Any, Any]) -> None:
    tasks = [asyncio.create_task(step) for step in steps]
    try:
        await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

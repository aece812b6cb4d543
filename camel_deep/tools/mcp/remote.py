"""The two HTTP transports, with capped messages and nothing taken from the environment."""

from __future__ import annotations

import re
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import httpx2
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client

from camel_deep.tools.mcp.endpoints import McpError, Remote, Report, too_large

_CONNECT_SECONDS = 30
_EVENT_END = re.compile(rb"\n\n|\r\r|\n\r\n")


@asynccontextmanager
async def remote_transport(server: Remote, limit: int, report: Report) -> AsyncIterator[Any]:
    origin = _origin(httpx2.URL(server.url))

    def refuse(error: McpError) -> McpError:
        report(error)
        return error

    async def before(request: httpx2.Request) -> None:
        if _origin(request.url) != origin:
            raise refuse(McpError("the MCP server pointed to another address, which is not followed"))

    async def after(response: httpx2.Response) -> None:
        if response.has_redirect_location:
            await before(httpx2.Request("GET", response.url.join(response.headers["location"])))
        if response.status_code in (401, 403) and response.request.method == "POST":
            raise refuse(McpError(f"the MCP server answered {response.status_code}: check its headers"))
        # A small compressed body can be a huge message.
        if response.headers.get("content-encoding", "identity").lower() != "identity":
            raise refuse(McpError("the MCP server compressed its answer, though asked not to"))
        assert isinstance(response.stream, httpx2.AsyncByteStream)
        # Any other answer is read whole, whatever type it claims.
        streamed = response.request.method in (("GET",) if server.transport == "sse" else ("GET", "POST"))
        kind = response.headers.get("content-type", "")
        events = streamed and response.is_success and kind.startswith("text/event-stream")
        response.stream = _Capped(response.stream, limit, events, refuse)

    def client(*_: Any, **__: Any) -> httpx2.AsyncClient:
        return httpx2.AsyncClient(
            headers={**server.headers, "Accept-Encoding": "identity"},
            timeout=httpx2.Timeout(_CONNECT_SECONDS, read=None),  # Each request has a deadline of its own.
            trust_env=False,
            proxy=server.proxy,
            verify=ssl.create_default_context()
            if origin[0] == "https"
            else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
            event_hooks={"request": [before], "response": [after]},
        )

    if server.transport == "sse":
        async with sse_client(server.url, httpx_client_factory=client, max_sse_event_size=None) as streams:
            yield streams
    else:
        async with (
            client() as http,
            streamable_http_client(server.url, http_client=http, max_sse_event_size=None) as streams,
        ):
            yield streams


def _origin(url: httpx2.URL) -> tuple[str, str, int | None]:
    return url.scheme, url.host, url.port


class _Capped(httpx2.AsyncByteStream):
    """Limits a body, or each event of a stream of events."""

    def __init__(self, inner: httpx2.AsyncByteStream, limit: int, events: bool, refuse: Report) -> None:
        self._inner = inner
        self._limit = limit
        self._events = events
        self._refuse = refuse

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        async for chunk in self._inner:
            for index, piece in enumerate(_EVENT_END.split(chunk) if self._events else [chunk]):
                size = len(piece) + (0 if index else size)
                if size > self._limit:
                    raise self._refuse(too_large(self._limit))
            yield chunk

    async def aclose(self) -> None:
        await self._inner.aclose()

"""The proxy that all of the browser's traffic passes, during calls and between them."""

from __future__ import annotations

import asyncio
import base64
import hmac
import secrets
import threading
from collections.abc import Coroutine
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeVar

import h11

from camel_deep.tools.browser import relay
from camel_deep.tools.web import addresses
from camel_deep.tools.web.urls import Url, parse_url

T = TypeVar("T")

USER = "browser"
NOWHERE = "nowhere.invalid"
"""Chromium's own services are pointed at this host, which is never looked up."""

# After a certificate error Chromium asks the second whether it is behind a captive portal.
_CHROMIUMS_OWN = (NOWHERE, "connectivitycheck.gstatic.com")
_HEAD_SECONDS = 30
_MOST_CONNECTIONS = 256
_MOST_HOSTS = 1000
_MOST_FAILURES = 50
_TLS_HANDSHAKE = b"\x16"
_ASK_FOR_LOGIN = (
    b'HTTP/1.1 407 Proxy Authentication Required\r\nProxy-Authenticate: Basic realm="camel-deep"\r\n'
    b"Content-Length: 0\r\nConnection: close\r\n\r\n"
)


class Rules(Protocol):
    def admits(self, url: Url) -> bool: ...
    def is_named(self, url: Url) -> bool: ...


@dataclass
class _Link:
    """An open connection, with the answers that it rests on."""

    writers: list[asyncio.StreamWriter]
    admitted: Url | None = None
    named: list[Url] = field(default_factory=list)


class Proxy:
    """Listens on loopback, behind a password of its own. It admits nothing until `restrict` is called.

    It has its own thread and loop, since pages go on loading while the run's are busy.
    """

    def __init__(self) -> None:
        self.password = secrets.token_urlsafe(32)
        self._login = b"Basic " + base64.b64encode(f"{USER}:{self.password}".encode())
        self._rules: Rules | None = None
        self._links: dict[asyncio.Task[None], _Link] = {}
        self._hosts: dict[str, None] = {}
        self._failures: dict[str, OSError] = {}
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="camel-deep proxy", daemon=True)
        self._thread.start()
        self._server = self._do(asyncio.start_server(self._accept, "127.0.0.1", 0))
        self.port: int = self._server.sockets[0].getsockname()[1]

    def restrict(self, rules: Rules) -> None:
        """Use these rules from now on. When this returns, each connection that they refuse is closed."""

        async def apply() -> None:
            self._rules = rules
            for task, link in list(self._links.items()):
                if link.admitted and not (
                    rules.admits(link.admitted) and all(map(rules.is_named, link.named))
                ):
                    _cut(task, link)

        self._do(apply())

    def hosts(self) -> tuple[str, ...]:
        """Return every host that was ever admitted."""

        async def read() -> tuple[str, ...]:
            return tuple(self._hosts)

        return self._do(read())

    def take_failures(self) -> dict[str, OSError]:
        """Return why each origin was refused or not reached since the last time, oldest first."""

        async def take() -> dict[str, OSError]:
            failures, self._failures = self._failures, {}
            return failures

        return self._do(take())

    def close(self) -> None:
        """Close every connection, and stop listening."""

        async def stop() -> None:
            self._rules = None
            self._server.close()
            for task, link in list(self._links.items()):
                _cut(task, link)
            await asyncio.gather(*self._links, return_exceptions=True)

        if not self._loop.is_closed():
            self._do(stop())
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join()
            self._loop.close()

    def _do(self, step: Coroutine[Any, Any, T]) -> T:
        return asyncio.run_coroutine_threadsafe(step, self._loop).result()

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        if len(self._links) >= _MOST_CONNECTIONS:
            writer.transport.abort()
            return
        link = _Link([writer])
        task = asyncio.create_task(self._serve(relay.Peer((reader, writer), h11.SERVER), link))
        self._links[task] = link
        task.add_done_callback(self._links.pop)

    async def _serve(self, browser: relay.Peer, link: _Link) -> None:
        """A refused request gets no response, so that no page appears to have come from its host."""
        try:
            with suppress(OSError, ValueError, h11.ProtocolError):
                async with asyncio.timeout(_HEAD_SECONDS):
                    request = await browser.receive()
                if not isinstance(request, h11.Request):
                    return
                login = dict(request.headers).get(b"proxy-authorization", b"")
                if not hmac.compare_digest(login, self._login):
                    browser.writer.write(_ASK_FOR_LOGIN)
                elif request.method == b"CONNECT":
                    await self._tunnel(request.target.decode(), browser, link)
                else:
                    url = _site(request.target.decode())
                    await relay.forward(request, url, browser, await self._open(url, link))
        finally:
            for writer in link.writers[1:]:
                writer.transport.abort()
            browser.writer.close()

    async def _tunnel(self, authority: str, browser: relay.Peer, link: _Link) -> None:
        secure = parse_url(f"https://{authority}")
        browser.writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        # Plain WebSockets come as tunnels too, and only the first bytes tell them from TLS.
        async with asyncio.timeout(_HEAD_SECONDS):
            first = browser.http.trailing_data[0] or await browser.reader.read(relay.CHUNK_BYTES)
        if first:
            url = secure if first.startswith(_TLS_HANDSHAKE) else secure._replace(scheme="http")
            await relay.tunnel(first, (browser.reader, browser.writer), await self._open(url, link))

    async def _open(self, url: Url, link: _Link) -> addresses.Streams:
        def is_named(candidate: Url) -> bool:
            link.named.append(candidate)
            return self._rules is not None and self._rules.is_named(candidate)

        if url.host in _CHROMIUMS_OWN:
            raise PermissionError
        try:
            if self._rules is None or not self._rules.admits(url):
                raise PermissionError(
                    f"{url.origin} is out of reach: no rule lets browser_navigate go there "
                    "with what the browser holds"
                )
            if url.host not in self._hosts and len(self._hosts) >= _MOST_HOSTS:
                raise PermissionError(
                    f"{url.origin} is out of reach: the browser has used {_MOST_HOSTS} hosts"
                )
            link.admitted = url
            self._hosts[url.host] = None
            streams, private = await addresses.connect(url, is_named)
        except OSError as error:
            self._failures.pop(url.origin, None)
            self._failures[url.origin] = error
            if len(self._failures) > _MOST_FAILURES:
                del self._failures[next(iter(self._failures))]
            raise
        link.writers.append(streams[1])
        self._hosts.update(dict.fromkeys(private))
        return streams


def _site(target: str) -> Url:
    """Read the target of a plain request. Its path is the page's business, and is passed on as it is."""
    if not target.startswith("http://"):
        raise ValueError("only http is sent to a proxy in the clear")
    authority, _, path = target.removeprefix("http://").partition("/")
    return parse_url(f"http://{authority}")._replace(target=f"/{path}")


def _cut(task: asyncio.Task[None], link: _Link) -> None:
    for writer in link.writers:
        writer.transport.abort()
    task.cancel()

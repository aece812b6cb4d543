"""What every request passes before a route sees it: host, origin, token, rate, number and size."""

from __future__ import annotations

import asyncio
import logging
import time
from collections import Counter
from collections.abc import Collection
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from camel_deep.models.quiet import quiet_logs
from camel_deep.runtime import tracing
from camel_deep.serve.limits import Declined, ServiceLimits
from camel_deep.serve.tokens import Caller, TokenError, Tokens

logger = logging.getLogger("camel_deep")

HEALTH = "/health"
CARD = "/.well-known/agent-card.json"
LOOPBACK = frozenset({"localhost", "127.0.0.1", "::1"})
CALLER = "camel_deep.caller"
"""The key of the `Caller` in a request's scope."""

_ALWAYS = [
    (b"cache-control", b"no-store"),
    (b"x-content-type-options", b"nosniff"),
    (b"content-security-policy", b"default-src 'none'; frame-ancestors 'none'"),
]
_FOR_STATUS = {401: {"www-authenticate": "Bearer"}, 429: {"retry-after": "1"}, 503: {"retry-after": "5"}}


def refusal(declined: Declined) -> JSONResponse:
    return JSONResponse({"detail": str(declined)}, declined.status, _FOR_STATUS.get(declined.status))


class Guard:
    """Its counts are by caller, and only a token names one, so a stranger cannot make them grow."""

    def __init__(self, app: ASGIApp, tokens: Tokens, hosts: Collection[str], limits: ServiceLimits) -> None:
        self._app, self._tokens, self._hosts, self._limits = app, tokens, hosts, limits
        self._allowances: dict[str, tuple[float, float]] = {}
        self._open: Counter[str] = Counter()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        if scope["type"] != "http":
            return await send({"type": "websocket.close"})

        async def send_marked(message: Message) -> None:
            if message["type"] == "http.response.start":
                own = (header for header in message.get("headers", ()) if header[0] != b"cache-control")
                message = {**message, "headers": [*own, *_ALWAYS]}
            await send(message)

        try:
            await self._admit(scope, receive, send_marked)
        except Declined as declined:
            await refusal(declined)(scope, receive, send_marked)

    async def _admit(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = Headers(scope=scope)
        path = scope["path"].removeprefix(scope.get("root_path", ""))
        if path != HEALTH:  # A probe names the machine by an address that nobody listed.
            self._check_site(headers)
        if path in (HEALTH, CARD):
            return await self._app(scope, receive, send)
        caller = self._caller(headers)
        self._count(caller.name)
        self._open[caller.name] += 1
        try:
            body = await self._body(headers, receive)
            with quiet_logs(), tracing.continuing(headers.get("traceparent")):
                await self._app({**scope, CALLER: caller}, _after(body, receive), send)
        finally:
            self._open[caller.name] -= 1

    def _check_site(self, headers: Headers) -> None:
        """A web page can reach a loopback port, by a name that its owner rebinds or from another origin."""
        try:
            (host,) = headers.getlist("host")
            address = urlsplit(f"//{host}")
            known = address.hostname in self._hosts and address.netloc == host and "@" not in host
        except ValueError:
            known = False
        if not known:
            raise Declined(421, "This service does not answer to that host name. Its --url names the one.")
        if "origin" in headers:
            raise Declined(403, "This service takes no requests from web pages. Call it from a server.")

    def _caller(self, headers: Headers) -> Caller:
        given = headers.getlist("authorization")
        scheme, _, token = given[0].partition(" ") if len(given) == 1 else ("", "", "")
        try:
            caller = self._tokens.caller(token.strip().encode()) if scheme.lower() == "bearer" else None
        except TokenError as error:
            logger.error("%s", error)
            raise Declined(503, "Tokens cannot be checked. The server's log says why.") from None
        if caller is None:
            raise Declined(401, "Send a valid, unexpired token in the header Authorization: Bearer TOKEN.")
        return caller

    def _count(self, name: str) -> None:
        most, now = self._limits.requests_per_minute, time.monotonic()
        left, then = self._allowances.get(name, (most, now))
        left = min(most, left + (now - then) * most / 60)
        if left < 1:
            raise Declined(429, f"A caller may send {most} requests a minute. Wait, and try again.")
        if self._open[name] >= self._limits.open_requests:
            raise Declined(
                429, f"A caller may have {self._limits.open_requests} requests open. Wait for one."
            )
        self._allowances[name] = (left - 1, now)

    async def _body(self, headers: Headers, receive: Receive) -> bytes:
        most, body = self._limits.body_bytes, bytearray()
        too_large = Declined(
            413, f"A request may have {most} bytes. Put large data where a tool can read it."
        )
        try:
            async with asyncio.timeout(self._limits.body_seconds):
                while True:
                    message = await receive()
                    if message["type"] != "http.request":
                        raise Declined(400, "The request was cut short.")
                    body += message.get("body", b"")
                    if len(body) > most:
                        raise too_large
                    if not message.get("more_body"):
                        break
        except TimeoutError:
            raise Declined(408, "The request's body took too long to arrive.") from None
        if body and headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
            raise Declined(415, "Send JSON, with the header Content-Type: application/json.")
        return bytes(body)


def _after(body: bytes, receive: Receive) -> Receive:
    waiting: list[Message] = [{"type": "http.request", "body": body}]

    async def receive_again() -> Message:
        return waiting.pop() if waiting else await receive()

    return receive_again

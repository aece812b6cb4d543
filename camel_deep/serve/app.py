"""Puts an agent behind the guard, as an ASGI application."""

from __future__ import annotations

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from urllib.parse import urlsplit

try:
    from a2a.server.request_handlers.response_helpers import agent_card_to_dict
    from a2a.server.routes import create_jsonrpc_routes
except ImportError as error:
    raise ImportError("A service needs the extra [serve]: pip install 'camel-deep[serve]'") from error
from google.adk.agents import BaseAgent
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from camel_deep.audit.keys import read_private_key
from camel_deep.runtime import tracing
from camel_deep.serve import a2a, guard
from camel_deep.serve.limits import ServiceLimits
from camel_deep.serve.service import Service, declined_for, logger
from camel_deep.serve.sse import Routes
from camel_deep.serve.tokens import Tokens

CLOSING_SECONDS = 5
"""What streams get, after the runs have ended, to send their last events."""


def create_app(
    agent: BaseAgent,
    *,
    url: str | None = None,
    limits: ServiceLimits | None = None,
    reply_key: str | os.PathLike[str] | None = None,
) -> Starlette:
    """Make an ASGI application that offers `agent` over ADK's `/run_sse` and over A2A.

    Args:
        agent: From `create_deep_agent`. The tokens are those of its state directory: see `create_token`.
        url: The address at which callers reach the service. Without one it answers only to loopback names.
        limits: Bounds on requests, runs and memory.
        reply_key: A file with an Ed25519 key, which signs each reply to a delegating agent with its label.
    """
    if not isinstance(limits, ServiceLimits | None):
        raise TypeError("limits must be a ServiceLimits, from camel_deep.serve")
    hosts = guard.LOOPBACK if url is None else guard.LOOPBACK | {_host_of(url)}
    service = Service(agent, limits or ServiceLimits())
    key = None if reply_key is None else read_private_key(service.out_of_reach(reply_key))
    tokens = Tokens(service.records.state_dir)
    tokens.all()
    service.records.journal.ledger.get("serve", "")  # A journal that cannot be used stops the start.

    async def health(request: Request) -> Response:
        return (
            JSONResponse({"status": "stopping"}, 503) if service.draining else JSONResponse({"status": "ok"})
        )

    async def card(request: Request) -> Response:
        here = url or f"{request.url.scheme}://{request.url.netloc}{request.scope.get('root_path', '')}"
        return JSONResponse(agent_card_to_dict(a2a.agent_card(service, here.rstrip("/"))))

    @asynccontextmanager
    async def lifespan(app: Starlette) -> AsyncIterator[None]:
        with tracing.exporting(logger.warning):
            yield
            await service.drain()

    rpc = create_jsonrpc_routes(
        a2a.Handler(service, key),
        a2a.PATH,
        a2a.CallerContext(),
        enable_v0_3_compat=True,
        shutdown_grace_period=service.limits.shutdown_seconds + CLOSING_SECONDS,
    )
    app = Starlette(
        routes=[Route(guard.HEALTH, health), Route(guard.CARD, card), *rpc, *Routes(service).all()],
        middleware=[Middleware(guard.Guard, tokens, hosts, service.limits), Middleware(_Errors, service)],
        lifespan=lifespan,
    )
    app.router.redirect_slashes = False
    app.state.service = service
    return app


class _Errors:
    """Answers for a route that raised. The server would log the exception's text, which may quote data."""

    def __init__(self, app: ASGIApp, service: Service) -> None:
        self._app, self._service = app, service

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        answered = False

        async def send_noted(message: Message) -> None:
            nonlocal answered
            answered = True
            await send(message)

        try:
            await self._app(scope, receive, send_noted)
        except Exception as error:
            declined = declined_for(error, self._service.records.state_dir)
            if not answered:
                await guard.refusal(declined)(scope, receive, send)


def _host_of(url: str) -> str:
    address = urlsplit(url)
    host, extras = address.hostname, "@" in address.netloc or address.query or address.fragment
    if (
        not host
        or extras
        or not (address.scheme == "https" or (address.scheme == "http" and host in guard.LOOPBACK))
    ):
        raise ValueError(
            "the service's url must be https://HOST[:PORT][/PATH], with no password or query\n"
            "help: tokens cross the network, so plain http is taken only for loopback"
        )
    return host

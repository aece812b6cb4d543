"""Runs the application under uvicorn until a signal, and lets its runs end before the port closes."""

from __future__ import annotations

import asyncio
import socket
from types import FrameType

import uvicorn
from starlette.applications import Starlette
from uvicorn.protocols.http.h11_impl import H11Protocol

from camel_deep.serve.app import CLOSING_SECONDS

_SPARE_CONNECTIONS = 512


class _Impatient(H11Protocol):
    """Drops a client that holds a connection with no request at work, which uvicorn would keep for ever.

    That is one that sends nothing, that trickles its headers, or that trickles a body already refused.
    """

    seconds: float
    _patience: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._time(True)

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        self._time(self.cycle is None or self.cycle.response_complete)

    def connection_lost(self, exc: Exception | None) -> None:
        self._time(False)
        super().connection_lost(exc)

    def _time(self, waiting: bool) -> None:
        if waiting and self._patience is None:
            self._patience = self.loop.call_later(self.seconds, self.transport.abort)
        elif not waiting and self._patience is not None:
            self._patience.cancel()
            self._patience = None


class Server(uvicorn.Server):
    def __init__(self, app: Starlette, certificate: str | None = None, key: str | None = None) -> None:
        self._service = app.state.service
        config = uvicorn.Config(
            app,
            http=type("Protocol", (_Impatient,), {"seconds": self._service.limits.header_seconds}),
            ws="none",
            lifespan="on",
            log_config=None,
            access_log=False,  # A client may put a token in a URL by mistake.
            proxy_headers=False,
            server_header=False,
            limit_concurrency=2 * self._service.limits.runs + _SPARE_CONNECTIONS,
            timeout_keep_alive=75,
            timeout_graceful_shutdown=CLOSING_SECONDS,
            ssl_certfile=certificate,
            ssl_keyfile=key,
        )
        config.load()
        super().__init__(config)

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """Unlike uvicorn's, this does not raise the signal again, so an orderly stop exits with 0."""
        self.should_exit = True

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        await self._service.drain()
        await super().shutdown(sockets)


def listen(host: str, port: int) -> socket.socket:
    """Raises OSError."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    listener = socket.create_server((host, port), family=family, backlog=2048)
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener

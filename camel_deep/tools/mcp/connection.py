"""The connection to one declared server, made when it is first needed."""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any

from camel_deep.tools.mcp.client import Client, Reply
from camel_deep.tools.mcp.declared import Declared
from camel_deep.tools.mcp.definitions import Definition, chosen
from camel_deep.tools.mcp.endpoints import McpError, McpTimeout, Remote

_SHORTEST_SECRET = 8


class Connection:
    """Failures raise `McpError`. One that is lost, or has timed out, is made again for the next request."""

    def __init__(self, declared: Declared, check_cancelled: Callable[[], None] = lambda: None) -> None:
        self._declared = declared
        self._check_cancelled = check_cancelled
        self._secrets = set(declared.secrets)
        self._client: Client | None = None
        self._held = ExitStack()

    def definitions(self) -> list[Definition]:
        """Ask the server, now, what its tools are."""
        server = self._declared.server
        with self._failures():
            if self._client is None or not self._client.alive:
                self._client = self._connect()
            try:
                return chosen(self._client.list_tools(server.timeout), server.tools)
            except McpError:
                self.close()  # Its session may have expired.
                raise

    def call(self, name: str, arguments: Mapping[str, Any]) -> Reply:
        """Call a tool of the very server that gave the last definitions."""
        assert self._client is not None
        with self._failures():
            return self._client.call(name, arguments, self._declared.server.timeout)

    def without_secrets(self, text: str) -> str:
        """Servers quote their settings when they fail. This cannot stop one that means to leak them."""
        for secret in sorted(self._secrets, key=len, reverse=True):
            if len(secret) >= _SHORTEST_SECRET:
                text = text.replace(secret, "[hidden]")
        return text

    def close(self) -> None:
        self._client = None
        self._held.close()

    def _connect(self) -> Client:
        self.close()
        endpoint = self._declared.endpoint
        if isinstance(endpoint, Remote):
            late = self._declared.late_headers()
            self._secrets.update(value.rpartition(" ")[2] for value in late.values())
            endpoint = replace(endpoint, headers={**endpoint.headers, **late})
        elif endpoint.cwd is None:
            # npx, uvx and `python -m` load code and settings from the current folder.
            empty = tempfile.TemporaryDirectory(prefix="camel-deep-mcp-", ignore_cleanup_errors=True)
            endpoint = replace(endpoint, cwd=self._held.enter_context(empty))
        timeout = self._declared.server.start_timeout
        return self._held.enter_context(
            Client(endpoint, timeout=timeout, check_cancelled=self._check_cancelled)
        )

    @contextmanager
    def _failures(self) -> Iterator[None]:
        try:
            yield
        except McpError as error:
            if isinstance(error, McpTimeout):
                self.close()  # Or the call could take effect at any later time.
            raise type(error)(self.without_secrets(str(error))) from None

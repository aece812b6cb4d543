"""A blocking MCP client for a server that is not trusted.

It offers the server nothing: no sampling, roots or elicitation. It has its own thread and event loop,
so it can be closed however the run ended. Importing this module does not import the `mcp` package.
"""

from __future__ import annotations

import asyncio
import atexit
import logging
import threading
import time
from collections.abc import Callable, Coroutine, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import suppress
from typing import Any, NamedTuple, Self, TypeVar

from camel_deep.text import printable
from camel_deep.tools.mcp.endpoints import Endpoint, McpError, McpTimeout, Remote, Stdio

__all__ = ["Client", "McpError", "McpTimeout", "Remote", "Reply", "Stdio", "require_mcp"]

T = TypeVar("T")

MAX_MESSAGE_BYTES = 16_000_000
_MAX_PAGES = 1_000
_STDERR_BYTES = 2_000
_ERROR_CHARACTERS = 2_000
_POLL_SECONDS = 0.05
_CLOSE_SECONDS = 8.0
_THREAD = "camel-deep mcp"


class Reply(NamedTuple):
    """What a tool returned, as plain JSON values. All of it is untrusted."""

    content: list[dict[str, Any]]
    """Blocks as on the wire: `{"type": "image", "data": ..., "mimeType": ...}`."""
    structured: Any
    is_error: bool

    @property
    def text(self) -> str:
        """The text blocks, a line each."""
        return "\n".join(block["text"] for block in self.content if block.get("type") == "text")


def require_mcp() -> None:
    """Import the `mcp` package, or raise `McpError` that says how to get it."""
    try:
        import mcp.client.session
        import mcp.client.sse
        import mcp.client.streamable_http  # noqa: F401
        import mcp_types  # noqa: F401
    except ImportError:
        raise McpError("MCP servers need the mcp package: pip install 'camel-deep[mcp]'") from None
    for name in list(logging.root.manager.loggerDict):
        if name == "client" or name.partition(".")[0] == "mcp":
            logging.getLogger(name).addFilter(_from_another_thread)


def _from_another_thread(record: logging.LogRecord) -> bool:
    """The SDK's warnings quote the server, and by default go to the terminal."""
    return threading.current_thread().name != _THREAD


class Client:
    """A connection, which is made at once. Failures raise `McpError`, whose text is safe to print.

    `check_cancelled` is called while waiting, and what it raises passes through.
    """

    def __init__(
        self,
        server: Endpoint,
        *,
        timeout: float = 30.0,
        check_cancelled: Callable[[], None] = lambda: None,
        max_message_bytes: int = MAX_MESSAGE_BYTES,
    ) -> None:
        require_mcp()
        self._server = server
        self._limit = max_message_bytes
        self._check_cancelled = check_cancelled
        self._stderr = b""
        self._session: Future[Any] = Future()
        self._broken: Future[McpError] = Future()
        self._loop = asyncio.new_event_loop()
        self._stop = asyncio.Event()
        self._thread = threading.Thread(target=self._run, name=_THREAD, daemon=True)
        atexit.register(self.close)
        try:
            self._thread.start()
            self._await(self._session, timeout, "start")
        except BaseException:
            self.close()
            raise

    @property
    def alive(self) -> bool:
        """False once the connection is closed or lost. It is never made again."""
        return not self._broken.done()

    @property
    def stderr(self) -> str:
        """The end of what a stdio server wrote to standard error, escaped."""
        return printable(self._stderr.decode(errors="replace")).strip()

    def list_tools(self, timeout: float = 30.0) -> list[dict[str, Any]]:
        """Ask for every tool, as on the wire: `name`, `description`, `inputSchema` and so on."""
        return self._request(self._list_tools, timeout)

    def call(self, name: str, arguments: Mapping[str, Any], timeout: float = 60.0) -> Reply:
        """Call a tool. After a timeout the server is told to stop, but only `close` makes it."""

        async def call(session: Any) -> Reply:
            result = await session.call_tool(name, dict(arguments))
            return Reply(
                [_plain(block) for block in result.content], result.structured_content, result.is_error
            )

        return self._request(call, timeout)

    def close(self) -> None:
        """End the connection, and a stdio server with all its descendants. It may be called again."""
        atexit.unregister(self.close)
        with suppress(RuntimeError):  # The loop has closed.
            self._loop.call_soon_threadsafe(self._stop.set)
        if self._thread.is_alive():
            self._thread.join(_CLOSE_SECONDS)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def _list_tools(self, session: Any) -> list[dict[str, Any]]:
        from mcp_types import PaginatedRequestParams

        tools: list[dict[str, Any]] = []
        params, size = None, 0
        for _ in range(_MAX_PAGES):
            page = await session.list_tools(params=params)
            if (size := size + len(page.model_dump_json())) > self._limit:
                break
            tools += map(_plain, page.tools)
            if not page.next_cursor:
                return tools
            params = PaginatedRequestParams(cursor=page.next_cursor)
        raise McpError("the MCP server's list of tools is too long")

    def _request(self, work: Callable[[Any], Coroutine[Any, Any, T]], timeout: float) -> T:
        if not self.alive:
            raise self._explained(self._broken.result())
        step = work(self._session.result())
        try:
            future = asyncio.run_coroutine_threadsafe(step, self._loop)
        except RuntimeError:
            step.close()
            raise self._explained(self._broken.result()) from None
        try:
            return self._await(future, timeout, "answer")
        finally:
            with suppress(RuntimeError):
                future.cancel()

    def _await(self, future: Future[T], timeout: float, verb: str) -> T:
        deadline = time.monotonic() + timeout
        watched: list[Future[Any]] = [future, self._broken]
        while not wait(watched, _POLL_SECONDS, FIRST_COMPLETED).done:
            self._check_cancelled()
            if time.monotonic() > deadline:
                raise self._explained(McpTimeout(f"the MCP server did not {verb} in {timeout:g} seconds"))
        if future.done() and not future.cancelled():
            if (error := future.exception()) is None:
                return future.result()
            if self.alive:
                raise _as_error(error)
        raise self._explained(self._broken.result(_CLOSE_SECONDS))

    def _explained(self, error: McpError) -> McpError:
        said = self.stderr
        return type(error)(f"{error}. Its standard error ends:\n{said}" if said else str(error))

    def _report(self, error: McpError) -> None:
        if self.alive:
            self._broken.set_result(error)
        self._stop.set()

    def _keep_stderr(self, chunk: bytes) -> None:
        self._stderr = (self._stderr + chunk)[-_STDERR_BYTES:]

    def _run(self) -> None:
        self._loop.set_exception_handler(lambda *_: None)  # The default would print the server's text.
        try:
            with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
                runner.run(self._serve())
        except BaseException as error:
            self._report(_as_error(error))

    async def _serve(self) -> None:
        import anyio

        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self._connect)
            await self._stop.wait()
            self._report(McpError("the connection to the MCP server is closed"))
            tasks.cancel_scope.cancel()

    async def _connect(self) -> None:
        import mcp_types
        from mcp.client.session import ClientSession
        from mcp.shared.exceptions import MCPError

        from camel_deep.tools.mcp.remote import remote_transport
        from camel_deep.tools.mcp.stdio import stdio_transport

        if isinstance(self._server, Stdio):
            transport = stdio_transport(self._server, self._limit, self._report, self._keep_stderr)
        else:
            transport = remote_transport(self._server, self._limit, self._report)
        us = mcp_types.Implementation(name="camel-deep", version="1")
        try:
            # The SDK's check of results would run the server's own regular expressions.
            async with (
                transport as (incoming, outgoing),
                ClientSession(incoming, outgoing, client_info=us, validate_tool_results=False) as session,
            ):
                try:
                    await session.initialize()
                except MCPError as error:
                    if error.code not in (mcp_types.UNSUPPORTED_PROTOCOL_VERSION, mcp_types.METHOD_NOT_FOUND):
                        raise
                    await session.discover()  # Newer versions of the protocol have no handshake.
                self._session.set_result(session)
                await self._stop.wait()
        except Exception as error:
            self._report(_as_error(error))


def _plain(model: Any) -> dict[str, Any]:
    dumped: dict[str, Any] = model.model_dump(mode="json", by_alias=True, exclude_none=True)
    return dumped


def _as_error(error: BaseException) -> McpError:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, McpError):
        return error
    if (status := getattr(getattr(error, "response", None), "status_code", None)) is not None:
        return McpError(f"the MCP server answered with status {status}")  # Its text has the whole URL.
    text = printable((str(error) or type(error).__name__)[:_ERROR_CHARACTERS])
    return McpError(f"the request to the MCP server failed: {text}")

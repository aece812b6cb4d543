"""The stdio transport. The SDK's inherits variables, reads lines of any length and leaves children."""

from __future__ import annotations

import asyncio
import os
import signal
import subprocess
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import Any

import anyio
import mcp_types
import psutil
from mcp.shared.message import SessionMessage

from camel_deep.tools.mcp.endpoints import McpError, Report, Stdio, too_large

_GRACE_SECONDS = 1.0
_POLL_SECONDS = 0.01


@asynccontextmanager
async def stdio_transport(
    server: Stdio, limit: int, report: Report, on_stderr: Callable[[bytes], None]
) -> AsyncIterator[Any]:
    """Start the server, and end it and its descendants on the way out."""
    loop = asyncio.get_running_loop()
    process = _spawn(server)
    async with AsyncExitStack() as pipes:
        try:
            stdout, stderr = asyncio.StreamReader(limit), asyncio.StreamReader()
            for reader, pipe in ((stdout, process.stdout), (stderr, process.stderr)):
                protocol = asyncio.StreamReaderProtocol(reader)
                opened, _ = await loop.connect_read_pipe(lambda: protocol, pipe)  # noqa: B023
                pipes.callback(opened.close)
            stdin, _ = await loop.connect_write_pipe(asyncio.Protocol, process.stdin)
        except BaseException:
            _kill(process, [])
            raise
        to_session, incoming = anyio.create_memory_object_stream[SessionMessage | Exception](0)
        outgoing, from_session = anyio.create_memory_object_stream[SessionMessage](0)
        for stream in (to_session, incoming, outgoing, from_session):
            pipes.callback(stream.close)

        async def read_errors() -> None:
            while chunk := await stderr.read(65_536):
                on_stderr(chunk)

        async def read() -> None:
            with to_session, suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
                try:
                    while line := await stdout.readline():
                        if (message := _parse(line)) is not None:
                            await to_session.send(message)
                except ValueError:
                    report(too_large(limit))
                else:
                    await asyncio.wait([errors], timeout=_GRACE_SECONDS / 4)  # Its last words say why.
                    report(McpError("the MCP server exited"))

        async def write() -> None:
            async for each in from_session:
                if stdin.get_write_buffer_size() > limit:
                    report(McpError("the MCP server has stopped reading"))
                elif not stdin.is_closing():
                    stdin.write(
                        each.message.model_dump_json(by_alias=True, exclude_unset=True).encode() + b"\n"
                    )

        errors = loop.create_task(read_errors())
        tasks = [errors, loop.create_task(read()), loop.create_task(write())]
        try:
            yield incoming, outgoing
        finally:
            # Listed first: once their parent has gone, those in another process group cannot be found.
            descendants = _descendants(process.pid)
            try:
                if not stdin.is_closing():
                    stdin.abort()
                with anyio.move_on_after(_GRACE_SECONDS, shield=True):
                    while not _has_exited(process.pid):
                        await anyio.sleep(_POLL_SECONDS)
            finally:
                _kill(process, descendants)
                for task in tasks:
                    task.cancel()
                with anyio.CancelScope(shield=True):
                    await asyncio.gather(*tasks, return_exceptions=True)


def _spawn(server: Stdio) -> subprocess.Popen[bytes]:
    try:
        return subprocess.Popen(
            list(server.command),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env=dict(server.env),
            cwd=server.cwd,
            pass_fds=server.pass_fds,
            start_new_session=True,  # It also loses the terminal.
        )
    except (OSError, ValueError) as error:
        raise McpError(f"the MCP server could not be started: {error}") from None


def _parse(line: bytes) -> SessionMessage | None:
    """Many servers print a banner to standard output, so a line that is no message is skipped."""
    try:
        text = line.decode(errors="replace")
        return SessionMessage(mcp_types.jsonrpc_message_adapter.validate_json(text, by_name=False))
    except ValueError:
        return None


def _has_exited(pid: int) -> bool:
    """Ask without reaping it, so that its id cannot go to another process before the group is killed."""
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.Error:
        return True


def _descendants(pid: int) -> list[psutil.Process]:
    try:
        return psutil.Process(pid).children(recursive=True)
    except psutil.Error:
        return []


def _kill(process: subprocess.Popen[bytes], known: list[psutil.Process]) -> None:
    descendants = [*known, *_descendants(process.pid)]
    with suppress(OSError):
        os.killpg(process.pid, signal.SIGKILL)
    for each in descendants:
        with suppress(psutil.Error):
            each.kill()
    with suppress(subprocess.TimeoutExpired):
        process.wait(_GRACE_SECONDS)

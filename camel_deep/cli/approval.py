"""Asks the person at the terminal about one call."""

from __future__ import annotations

import asyncio
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from camel_deep.cli.screen import Screen
from camel_deep.cli.streams import input_is_piped

if TYPE_CHECKING:
    from camel_deep.runtime.result import ApprovalRequest


@contextmanager
def open_keyboard(screen: Screen) -> Iterator[int | None]:
    """Give the descriptor of the terminal that a person is watching, or None.

    The answer never comes from piped input, which is untrusted. With a pipe it comes from the
    controlling terminal, and only if this process is in its foreground.
    """
    if sys.platform == "win32" or not screen.stream.isatty():
        yield None
    elif os.isatty(0):
        yield 0
    elif input_is_piped() and (terminal := _controlling_terminal()) is not None:
        try:
            yield terminal
        finally:
            os.close(terminal)
    else:
        yield None


def _controlling_terminal() -> int | None:
    try:
        # Fails unless standard error, where the question appears, is the controlling terminal.
        return os.open("/dev/tty", os.O_RDONLY) if os.tcgetpgrp(2) == os.getpgrp() else None
    except OSError:
        return None


async def ask(screen: Screen, keyboard: int, request: ApprovalRequest) -> bool:
    """Show the exact call. Anything but a yes typed after that is a no."""
    return await choose(screen, keyboard, request.text, "Allow this call? [y/N] ") in ("y", "yes")


async def choose(screen: Screen, keyboard: int, text: str, prompt: str) -> str:
    """Show `text`, and return the line that is typed after it, in lower case."""
    import termios

    screen.rest()
    screen.say("Approval needed", style="bold yellow")
    screen.block(text)
    # What was typed or pasted earlier does not answer a question that nobody had seen.
    termios.tcflush(keyboard, termios.TCIFLUSH)
    screen.stream.write(prompt)
    line = await _read_line(keyboard)
    if not line.endswith(b"\n"):
        screen.stream.write("\n")
        return ""
    return line.decode(errors="replace").strip().lower()


def account(claimed: str | None = None) -> str:
    """Name the account that this process runs as. Only that, and not `claimed`, can meet `approvers`."""
    from camel_deep.runtime.gating.approvers import Account

    return Account(claimed)


async def _read_line(keyboard: int) -> bytes:
    # Waits on the event loop and not in a thread, so that Ctrl-C can cancel it.
    loop = asyncio.get_running_loop()
    typed = asyncio.Event()
    loop.add_reader(keyboard, typed.set)
    try:
        await typed.wait()
    finally:
        loop.remove_reader(keyboard)
    try:
        return os.read(keyboard, 4096)
    except OSError:
        return b""

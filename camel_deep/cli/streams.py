"""The standard streams, whatever they are connected to and whatever the locale."""

from __future__ import annotations

import io
import os
import select
import stat
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import TextIO

from camel_deep.cli.exits import UsageError

_PATIENCE_SECONDS = 1.0


class Output:
    """A stream whose failure never interrupts a run, which may be halfway through its effects."""

    def __init__(self, stream: TextIO | None) -> None:
        if isinstance(stream, io.TextIOWrapper):
            # An ASCII locale is one that nobody set, so a file or a pipe gets the text whole.
            unset = (
                stream.encoding == "ascii" and not stream.isatty() and "PYTHONIOENCODING" not in os.environ
            )
            stream.reconfigure(encoding="utf-8" if unset else None, errors="backslashreplace")
        self._stream = stream
        self.encoding: str = getattr(stream, "encoding", None) or "utf-8"
        self.failure: OSError | None = None
        """Why text was lost. A reader that stopped reading, as `head` does, is no failure."""

    def write(self, text: str) -> int:
        if self._stream is not None:
            try:
                self._stream.write(text)
                self._stream.flush()
            except OSError as error:
                self.failure = None if isinstance(error, BrokenPipeError) else error
                self._abandon(self._stream)
        return len(text)

    def flush(self) -> None:
        """Each write has flushed already."""

    def isatty(self) -> bool:
        return self._stream is not None and self._stream.isatty()

    def representable(self, text: str) -> str:
        """Return `text` as it will appear, so that its width can be measured."""
        return text.encode(self.encoding, "backslashreplace").decode(self.encoding)

    def columns(self) -> int:
        with suppress(OSError):
            if self._stream is not None:
                return os.get_terminal_size(self._stream.fileno()).columns or 80
        return 80

    def _abandon(self, stream: TextIO) -> None:
        self._stream = None
        # Python flushes the stream again as it exits, and would print a traceback.
        with suppress(OSError), open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), stream.fileno())


def input_is_piped() -> bool:
    """Whether standard input is a pipe, a socket or a file, and so not a terminal or /dev/null."""
    try:
        mode = os.fstat(sys.stdin.fileno()).st_mode
    except (AttributeError, OSError, ValueError):
        return False
    return stat.S_ISFIFO(mode) or stat.S_ISREG(mode) or stat.S_ISSOCK(mode)


def read_piped_input(max_bytes: int, on_wait: Callable[[], object]) -> bytes:
    """Read standard input to its end. `on_wait` is called if nothing arrives soon."""
    with suppress(OSError):  # Windows cannot wait on a pipe.
        if not select.select([sys.stdin], [], [], _PATIENCE_SECONDS)[0]:
            on_wait()
    data = bytearray()
    while True:
        try:
            chunk = os.read(sys.stdin.fileno(), 1 << 20)
        except BlockingIOError:  # The parent left the pipe non-blocking. This is not its end.
            select.select([sys.stdin], [], [])
            continue
        if not chunk:
            return bytes(data)
        data += chunk
        if len(data) > max_bytes:
            raise UsageError(
                f"The piped input is larger than {max_bytes // 1_000_000} MB.\n"
                "help: save it in the workspace, where a plan can read it a page at a time"
            )

"""Draws on standard error, and keeps untrusted text from passing for the program's own.

All text is escaped. On a terminal only the program's own lines start at the left edge: the rest is
indented, and folded here so that a long line cannot wrap its way to the edge.
"""

from __future__ import annotations

import threading
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING, TextIO, cast

from camel_deep.cli.streams import Output
from camel_deep.text import printable

if TYPE_CHECKING:
    from rich.live import Live
    from rich.text import Text

INDENT = "    "


def open_screen(stream: Output) -> Screen:
    return Terminal(stream) if stream.isatty() else Screen(stream)


def indented(text: str, stream: Output) -> str:
    """Return `text` escaped, and with every row that `stream` will show of it indented."""
    lines = printable(text).expandtabs(4).split("\n")
    return "".join(f"{INDENT}{row}\n" for line in lines for row in _rows(line, stream, len(INDENT)))


def _rows(line: str, stream: Output, margin: int) -> Iterator[str]:
    if not stream.isatty():
        yield line
        return
    line = stream.representable(line)
    room = max(stream.columns() - margin, 10)
    start = used = 0
    for index, char in enumerate(line):
        # Terminals disagree on the width of much of Unicode, so the widest is assumed.
        width = 1 if char.isascii() else 2
        if used + width > room:
            space = line.rfind(" ", start, index)
            end = space + 1 if space > (start + index) // 2 else index
            yield line[start:end]
            start, used = end, sum(1 if c.isascii() else 2 for c in line[end:index])
        used += width
    yield line[start:]


class Screen:
    """Plain lines, for a log or a pipe."""

    def __init__(self, stream: Output) -> None:
        self.stream = stream
        self._lock = threading.RLock()  # Models report progress from their own threads.
        self._last_step = ""

    def say(self, word: str, text: str = "", style: str = "bold") -> None:
        """Write a line that starts with the program's own `word`. Later lines of `text` are indented."""
        first, _, rest = printable(text).expandtabs(4).partition("\n")
        head, *folded = _rows(first, self.stream, max(len(word) + 1, len(INDENT)))
        with self._lock:
            self._last_step = ""
            self._headline(word, f" {head}" if head else "", style)
            if below := "\n".join([*folded, *([rest] if rest else [])]):
                self.block(below)

    def block(self, text: str) -> None:
        with self._lock:
            self._write(indented(text, self.stream))

    def plan(self, source: str) -> None:
        self.block("\n".join(_numbered(source)))

    def step(self, message: str) -> None:
        """Say what slow thing is happening now."""
        with self._lock:
            if message != self._last_step:
                self._write(f"... {printable(message, keep_newlines=False)}\n")
            self._last_step = message

    def waiting(self, message: str) -> None:
        """Like `step`, for what is usually too quick to be worth a line in a log."""

    def rest(self) -> None:
        """Stop showing that anything is happening."""

    def _headline(self, word: str, text: str, style: str) -> None:
        self._write(f"{word}{text}\n")

    def _write(self, text: str) -> None:
        self.stream.write(text)


class Terminal(Screen):
    """Adds colour and a spinner. Rich is only ever given `Text`, so it parses no markup."""

    def __init__(self, stream: Output) -> None:
        from rich.console import Console

        super().__init__(stream)
        self._console = Console(
            file=cast(TextIO, stream), markup=False, emoji=False, highlight=False, soft_wrap=True
        )
        self._live: Live | None = None
        self._activity = ("", 0.0)

    def plan(self, source: str) -> None:
        from rich.text import Text

        text = Text(indented("\n".join(_numbered(source)), self.stream), style="cyan")
        text.highlight_regex(r"(?m)^ +\d+ \|", "dim default")
        self._console.print(text, end="")

    def step(self, message: str) -> None:
        if self._console.is_interactive:
            self.waiting(message)
        else:
            super().step(message)

    def waiting(self, message: str) -> None:
        from rich.live import Live

        with self._lock:
            began = self._activity[1] if self._live else time.monotonic()
            self._activity = (self.stream.representable(printable(message, keep_newlines=False)), began)
            if self._live is None and self._console.is_interactive:
                self._live = Live(
                    console=self._console,
                    get_renderable=self._spinner,
                    refresh_per_second=5,
                    transient=True,
                    redirect_stdout=False,
                    redirect_stderr=False,
                )
                self._live.start()

    def rest(self) -> None:
        with self._lock:
            live, self._live = self._live, None
            if live:
                live.stop()

    def _spinner(self) -> Text:
        from rich.text import Text

        message, began = self._activity
        elapsed = time.monotonic() - began
        frames = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏" if self.stream.encoding.lower().startswith("utf") else "|/-\\"
        frame = frames[int(elapsed * 5) % len(frames)]
        text = Text.assemble((frame, "cyan"), (f" {elapsed:3.0f} s ", "dim"), message)
        text.truncate(self.stream.columns() - 1, overflow="crop")
        return text

    def _headline(self, word: str, text: str, style: str) -> None:
        from rich.text import Text

        self._console.print(Text.assemble((word, style), text))

    def _write(self, text: str) -> None:
        from rich.text import Text

        self._console.print(Text(text), end="")


def _numbered(source: str) -> Iterator[str]:
    lines = printable(source).rstrip().split("\n")
    for number, line in enumerate(lines, 1):
        yield f"{number:>{len(str(len(lines)))}} | {line}".rstrip()

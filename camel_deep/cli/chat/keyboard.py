"""What the person types: a message between turns, and a steer during one."""

from __future__ import annotations

import asyncio
import sys
import time
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager

from prompt_toolkit import PromptSession
from prompt_toolkit.application import in_terminal
from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document
from prompt_toolkit.formatted_text import StyleAndTextTuples
from prompt_toolkit.history import InMemoryHistory
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.output import create_output
from rich.text import Text

from camel_deep.cli.screen import Terminal
from camel_deep.text import printable

_HINT = "type to steer, /then TASK to follow up, Ctrl-C to abort"


class ChatScreen(Terminal):
    """What a spinner would say is shown above the line being typed."""

    activity = ""

    def styled(self, text: Text) -> None:
        self._console.print(text, end="")

    def step(self, message: str) -> None:
        self.activity = printable(message, keep_newlines=False)

    def waiting(self, message: str) -> None:
        self.step(message)

    def rest(self) -> None:
        self.activity = ""


class _Commands(Completer):
    def __init__(self, names: Iterable[str]) -> None:
        self._names = list(names)

    def get_completions(self, document: Document, complete_event: CompleteEvent) -> Iterable[Completion]:
        typed = document.text_before_cursor
        return [Completion(name, -len(typed)) for name in self._names if typed and name.startswith(typed)]


class Keyboard:
    """Its history is kept in memory, since a file of tasks would outlive `audit erase`."""

    def __init__(self, screen: ChatScreen, commands: Iterable[str]) -> None:
        self._screen = screen
        self._output = create_output(sys.stderr)
        self._completer = _Commands(commands)
        self._draft = ""
        self._began = 0.0
        self._listener: asyncio.Task[None] | None = None
        self._heard: tuple[Callable[[str], None], Callable[[], None]] | None = None
        self.recall([])

    def recall(self, tasks: list[str]) -> None:
        """Have the up arrow go through these."""
        history = InMemoryHistory(tasks)
        self._between, self._during = (self._session(history, erase) for erase in (False, True))

    def _session(self, history: InMemoryHistory, erase: bool) -> PromptSession[str]:
        keys = KeyBindings()

        @keys.add("enter")
        def send(event: KeyPressEvent) -> None:
            buffer = event.current_buffer
            if buffer.document.text_before_cursor.endswith("\\"):
                buffer.delete_before_cursor()
                buffer.insert_text("\n")
            else:
                buffer.validate_and_handle()

        @keys.add("escape", "enter")
        def new_line(event: KeyPressEvent) -> None:
            event.current_buffer.insert_text("\n")

        return PromptSession(
            history=history,
            key_bindings=keys,
            multiline=True,
            prompt_continuation="  ",
            completer=self._completer,
            complete_while_typing=False,
            reserve_space_for_menu=0,
            erase_when_done=erase,
            output=self._output,
            interrupt_exception=InterruptedError,
        )

    async def read(self) -> str | None:
        """Return the next message, or None at Ctrl-D. Ctrl-C drops what was typed."""
        draft, self._draft = self._draft, ""
        try:
            return await self._between.prompt_async([("bold", "> ")], default=draft, handle_sigint=False)
        except InterruptedError:
            return ""
        except EOFError:
            return None

    @asynccontextmanager
    async def listening(
        self, on_line: Callable[[str], None], on_abort: Callable[[], None]
    ) -> AsyncIterator[None]:
        """Take lines while a turn runs."""
        self._heard, self._began = (on_line, on_abort), time.monotonic()
        self._listener = asyncio.create_task(self._listen(on_line, on_abort))
        try:
            yield
        finally:
            self._heard = None
            await self._stop_listening()

    @asynccontextmanager
    async def aside(self) -> AsyncIterator[None]:
        """Give the terminal to a question. What was half typed comes back afterwards, and answers nothing."""
        await self._stop_listening()
        try:
            yield
        finally:
            if self._heard is not None:
                self._listener = asyncio.create_task(self._listen(*self._heard))

    async def show(self, draw: Callable[[], object]) -> None:
        """Draw above the line being typed."""
        async with in_terminal():
            draw()

    async def _listen(self, on_line: Callable[[str], None], on_abort: Callable[[], None]) -> None:
        while True:
            draft, self._draft = self._draft, ""
            try:
                line = await self._during.prompt_async(
                    self._status, default=draft, refresh_interval=0.5, handle_sigint=False
                )
            except InterruptedError:
                on_abort()
            except EOFError:
                on_abort()
                return
            except asyncio.CancelledError:
                self._draft = self._during.default_buffer.text
                raise
            else:
                if line.strip():
                    on_line(line.strip())

    async def _stop_listening(self) -> None:
        listener, self._listener = self._listener, None
        if listener is not None:
            listener.cancel()
            await asyncio.wait([listener])

    def _status(self) -> StyleAndTextTuples:
        doing = f"{time.monotonic() - self._began:.0f} s  {self._screen.activity or 'Working'}  ({_HINT})"
        return [("ansibrightblack", doing[: self._screen.stream.columns() - 1] + "\n"), ("bold", "> ")]

"""One sitting at `camel-deep chat`."""

from __future__ import annotations

import asyncio
import re
import signal
from collections.abc import Callable, Coroutine
from contextlib import aclosing, suppress
from dataclasses import replace
from functools import partial
from inspect import isawaitable
from typing import TYPE_CHECKING, Any

from camel_deep.audit.errors import JournalError
from camel_deep.cli.approval import ask
from camel_deep.cli.chat.commands import COMMANDS
from camel_deep.cli.chat.keyboard import ChatScreen, Keyboard
from camel_deep.cli.chat.markdown import rendered
from camel_deep.cli.questions import finish
from camel_deep.cli.report import Report
from camel_deep.models import ModelError
from camel_deep.policy import PolicyError
from camel_deep.runtime import events
from camel_deep.runtime.steering import Steering
from camel_deep.runtime.threads import store
from camel_deep.text import counted
from camel_deep.tools.files import WorkspaceError

if TYPE_CHECKING:
    from camel_deep.runtime.result import ApprovalRequest, RunResult
    from camel_deep.runtime.threads.talk import Talk

_COMMAND = re.compile(r"(/[a-z]+)(?:\s+(.*))?", re.DOTALL)
"""Not a path with a second slash or a dot, with which a task may well begin."""


class _ChatReport(Report):
    screen: ChatScreen

    def print_answer(self, answer: str) -> None:
        self.screen.say("Answer")
        self.screen.styled(rendered(answer, self.screen.stream))


class Chat:
    def __init__(self, talk: Talk, report: Report, state_flag: str | None) -> None:
        self.report = _ChatReport(report.out, report.screen.stream, as_json=False)
        self.screen = self.report.screen = ChatScreen(report.screen.stream)
        self.over = False
        self.last: RunResult | None = None
        self.denials: list[str] = []
        """Those of the last turn that had any."""
        self._state_flag = state_flag
        self._same_state = "" if state_flag is None else ", with the same --state-dir"
        self._follow_ups: list[str] = []
        """Those that have not begun."""
        self._keyboard = Keyboard(self.screen, COMMANDS)
        self._steering = Steering()
        self._aborted = asyncio.Event()
        self._turn: asyncio.Task[None] | None = None
        self._notes: set[asyncio.Task[None]] = set()
        self._denied: list[str] = []
        self._noticed: set[str] = set()
        if talk.setup.team.models is not None:
            talk.setup.team.models.progress = self.screen.step
        # A question shows all of a call, and under `[answer] reader` this terminal is the principal's.
        on_ask = None if talk.setup.policy._document.answer_reader else self._ask
        setup = replace(
            talk.setup, on_ask=on_ask, on_event=self._event, on_begin=partial(setattr, self.report, "run")
        )
        self.talk = replace(talk, setup=setup, steering=self._steering)

    def threads(self) -> list[store.ThreadInfo]:
        """Return those that this sitting could go on with."""
        own = (self.talk.setup.owner, self.talk.setup.principal)
        return store.listed(self.talk.journal, lambda each: (each.owner, each.principal) == own)

    def open(self, thread: str | None) -> None:
        """Go on with a thread, or start one."""
        talk = replace(self.talk, id=thread or store.new_id())
        state = talk.state()
        self.talk, self.last = talk, talk.last_result()
        denied = self.last is not None and self.last.status == "denied"
        self.denials = [self.last.error or ""] if self.last and denied else []
        recent = talk.earlier().turns
        self._keyboard.recall([turn.task for turn in recent])
        size = counted(state.turns, "turn") if state else "new"
        self.screen.say("Thread", f"{talk.id} ({size}). /help lists the commands, and Ctrl-D leaves.")
        if recent:
            self.screen.block(f"Last task: {recent[-1].task}")
        if state is not None and store.sources_changed(state, talk.setup.policy):
            gone = "variables" if state.read is None else "variables and the history"
            self.screen.say(
                "Note:", f"the policy's sources have changed, so the {gone} are dropped.", "yellow"
            )
        if (turn := talk.open_turn()) is not None:
            state_of_it = "has not ended" if turn.question is None else "waits for an answer"
            note = (
                f"the last turn {state_of_it}. After a new task, the rest of it stays out of this thread.\n"
                f"help: see it with: camel-deep show {turn.run}{self._same_state}"
            )
            self.screen.say("Note:", note, "yellow")

    async def run(self) -> None:
        loop, main = asyncio.get_running_loop(), asyncio.current_task()
        assert main is not None
        loop.add_signal_handler(signal.SIGINT, self._abort)
        for ending in (signal.SIGTERM, signal.SIGHUP):
            loop.add_signal_handler(ending, main.cancel)
        while not self.over and (message := await self._keyboard.read()) is not None:
            try:
                await self._handle(message.strip())
            except (store.ThreadError, JournalError, ModelError, PolicyError, WorkspaceError) as error:
                self.screen.say("Error:", str(error), "bold red")
        if (state := store.stored(self.talk.journal, self.talk.id)) is not None and not state.erased:
            self.screen.block(f"help: to go on later, add --thread {self.talk.id}{self._same_state}")

    async def _handle(self, message: str) -> None:
        command = _COMMAND.fullmatch(message)
        if command and command[1] in COMMANDS:
            if isawaitable(work := COMMANDS[command[1]].run(self, (command[2] or "").strip())):
                await work
        elif command:
            self.screen.say("Error:", f"there is no command {command[1]} here\nhelp: see /help", "bold red")
        elif message:
            await self._attend(self._converse(message))

    async def compact(self) -> None:
        async def work() -> None:
            result = await self.talk.compact()
            await self._keyboard.show(lambda: self.screen.say("Compaction:", result.error or result.output))

        await self._attend(work())

    async def _converse(self, task: str) -> None:
        async with aclosing(self.talk.converse(task, announce=self._following_up)) as results:
            async for result in results:
                if result.status == "denied" and not self._denied:
                    self._denied.append(result.error or "")
                self.last, self.denials, self._denied = result, self._denied or self.denials, []
                folder = self.talk.journal.state_dir
                await self._keyboard.show(partial(finish, self.report, result, folder, self._state_flag))

    def _following_up(self, task: str) -> Coroutine[Any, Any, None]:
        with suppress(ValueError):  # A steer that came too late is not among them.
            self._follow_ups.remove(task)
        return self._keyboard.show(partial(self.screen.say, ">", task))

    async def _attend(self, work: Coroutine[Any, Any, None]) -> None:
        """Do `work` while the person can steer it."""
        self._aborted.clear()
        self._denied, self.report.run = [], None
        turn = self._turn = asyncio.create_task(work)
        try:
            async with self._keyboard.listening(self._heard, self._abort):
                await asyncio.wait([turn])
                await asyncio.gather(*self._notes)
        finally:
            self._turn = None
            if turn.cancel():
                await asyncio.wait([turn])
            while self._follow_ups:  # A pause, an abort or an error drops them.
                self.screen.say("Not done:", self._follow_ups.pop(0), "bold yellow")
        if turn.cancelled():
            self.report.interrupted()
        else:
            turn.result()

    def _heard(self, line: str) -> None:
        command = _COMMAND.fullmatch(line)
        if command is None:
            self._note("Steer:" if self._steering.steer(line) else "Not sent:", line)
        elif command[1] == "/then" and command[2]:
            if taken := self._steering.follow_up(command[2]):
                self._follow_ups.append(command[2].strip())
            self._note("Next:" if taken else "Not sent:", command[2])
        elif command[1] == "/abort":
            self._abort()
        else:
            self._note("Not now:", "while a turn runs, the commands are /then TASK and /abort.")

    def _abort(self) -> None:
        if self._turn is None:
            return
        if self._aborted.is_set() or not self._steering.abort():
            self._turn.cancel()
        else:
            self.screen.step("Aborting; Ctrl-C again cuts off the call in hand")
        self._aborted.set()

    def _note(self, word: str, text: str) -> None:
        note = asyncio.create_task(self._keyboard.show(partial(self.screen.say, word, text, "bold cyan")))
        self._notes.add(note)
        note.add_done_callback(self._notes.discard)

    async def _event(self, event: events.Event) -> None:
        if isinstance(event, events.AttemptFailed) and event.status == "denied":
            self._denied.append(event.error)
        if isinstance(event, events.Notice):
            if event.message in self._noticed:  # Each turn reads the memory and the skills anew.
                return
            self._noticed.add(event.message)
        draw: Callable[[], None] = partial(self.report.event, event)
        if type(event) is events.Progress:
            draw()
        else:
            await self._keyboard.show(draw)

    async def _ask(self, request: ApprovalRequest) -> bool:
        async with self._keyboard.aside():
            asking = asyncio.create_task(ask(self.screen, 0, request))
            aborting = asyncio.create_task(self._aborted.wait())
            try:
                await asyncio.wait([asking, aborting], return_when=asyncio.FIRST_COMPLETED)
            finally:
                aborting.cancel()
                if asking.cancel():
                    self.screen.stream.write("\n")
                    with suppress(asyncio.CancelledError):
                        await asking
            return not asking.cancelled() and asking.result()

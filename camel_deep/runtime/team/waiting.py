"""The bridge of a run with a team, on which several threads can wait at once."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, TypeVar

from camel_deep.runtime.bridge import Bridge
from camel_deep.runtime.team.turns import Turns

if TYPE_CHECKING:
    from camel_deep.runtime.recording.tape import Tape

T = TypeVar("T")


class TeamBridge(Bridge):
    """Adds each task's own reasons to stop. Only the lane with the baton reaches the caller's handlers."""

    def __init__(self, root: Bridge, tape: Tape | None) -> None:
        super().__init__()
        self.root = root
        self.cleanup = root.cleanup
        self.turns = Turns(tape, root.check_cancelled)

    def check_cancelled(self) -> None:
        self.root.check_cancelled()
        self.turns.check()

    def deliver(self, handler: Callable[[T], object], item: T) -> None:
        self.root.deliver(handler, item)

    def post(self, action: Callable[[], None]) -> None:
        self.root.post(action)

    def wait(self, awaitable: Awaitable[T]) -> T:
        return _OneWait(self).wait(awaitable)

    def loop(self) -> asyncio.AbstractEventLoop:
        """Return the run's event loop. Call it before lanes start, or each might start a loop."""
        return self.root._loop or self.root._start_loop()


class _OneWait(Bridge):
    def __init__(self, team: TeamBridge) -> None:
        super().__init__()
        self._team = team
        self._loop = team.loop()

    def check_cancelled(self) -> None:
        self._team.check_cancelled()

    def _do_posted(self) -> None:
        if self._team.turns.holding:
            self._team.root._do_posted()

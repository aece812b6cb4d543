"""Applies a `Steering` to a run, at steps that its record can name."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, TypeVar

from camel_deep.plan.host import Halt

if TYPE_CHECKING:
    from camel_deep.runtime.recording.tape import Tape
    from camel_deep.runtime.steering import Helm

T = TypeVar("T")

_POLL_SECONDS = 0.05


class Steered(Halt):
    """The user ended the plan. `text` is what they added, or None for an abort."""

    def __init__(self, text: str | None) -> None:
        self.text = text


class Course:
    """One for a whole team. A recorded run follows its record, and listens to `helm` only beyond it."""

    def __init__(self, helm: Helm | None, tape: Tape | None) -> None:
        self._helm, self._tape = helm, tape
        self.aborted = False

    def check(self, steers: bool, call: int | None = None) -> None:
        """Raise `Steered` for an abort, and with `steers` for a steer too. `call` is about to start."""
        tape, helm, text = self._tape, self._helm, None
        if tape is not None and tape.head is not None:
            from camel_deep.audit.entries import Steer

            step = tape.head
            if not isinstance(step, Steer) or step.call != call or (step.action == "steer" and not steers):
                return
            tape.take(Steer)
            text = step.text
        elif self.aborted:
            raise Steered(None)
        elif helm is None or not (helm.aborted or (steers and (text := helm.take_steers()))):
            return
        elif tape is not None:
            from camel_deep.audit.entries import Steer

            step = Steer(action="steer" if text else "abort", call=call, text=text, tokens=tape.tokens())
            tape.write(step, "the run was stopped, but that cannot be recorded", durable=True)
        self.aborted = text is None
        raise Steered(text)

    async def unless_aborted(self, request: Callable[[], Awaitable[T]]) -> T | None:
        """Wait for a request that has no effect, and give it up at an abort."""
        if self._helm is None:
            return await request()
        task = asyncio.ensure_future(request())
        try:
            while not task.done() and not self._helm.aborted:
                await asyncio.wait([task], timeout=_POLL_SECONDS)
            return task.result() if task.done() else None
        finally:
            task.cancel()

"""Runs tasks side by side, so that resuming and replaying repeat exactly what happened.

Each lane is a thread, and only the lane that holds the one baton interprets, decides or records. It
lets go only to wait for a model, a tool or other lanes. Whoever takes the baton from another lane
writes a `Turn`, and a run that is played again hands it over as those entries say.
"""

from __future__ import annotations

import contextvars
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from time import monotonic
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from camel_deep.audit import entries
from camel_deep.plan.host import Halt
from camel_deep.runtime.bridge import Aborted
from camel_deep.runtime.recording.tape import Refused, TapeEnded
from camel_deep.runtime.team.stops import CalledOff, TimedOut

if TYPE_CHECKING:
    from camel_deep.runtime.recording.tape import Tape

T = TypeVar("T")

_POLL_SECONDS = 0.1
_GRACE_SECONDS = 1.0


class _Deadline(NamedTuple):
    at: float
    message: str
    applies: Callable[[], object]


@dataclass(eq=False)
class _Lane:
    number: int
    """The root's is 0. It runs only while there is no other."""
    deadlines: tuple[_Deadline, ...] = ()
    finishing: bool = False
    """It is inside a tool, which is left to finish if the run ends, so that its outcome is known."""
    timed_out: bool = False


class Turns:
    """Make it on the run's own thread."""

    def __init__(self, tape: Tape | None, check_cancelled: Callable[[], None]) -> None:
        self._tape = tape
        self._check_cancelled = check_cancelled
        self._changed = threading.Condition()
        self._local = threading.local()
        self._local.lane = self._last = root = _Lane(0)
        self._holder: _Lane | None = root
        self._ready: deque[_Lane] = deque()
        self._asking: deque[_Lane] = deque()
        self._away = self._made = 0
        self._cause: BaseException | None = None
        """What is ending the run. From then on, only the results of tools in flight are recorded."""
        self._abandoned = False
        """The run is ending as in a crash: nothing more is recorded, and nobody waits for the baton."""
        self._uncounted = 0.0
        self._frozen: float | None = None

    @property
    def in_parallel(self) -> bool:
        """Whether this thread is one of the lanes of a `parallel()`."""
        return bool(self._local.lane.number)

    @property
    def holding(self) -> bool:
        """Whether this thread has the baton."""
        return getattr(self._local, "lane", False) is self._holder

    # Time

    def _now(self) -> float:
        return self._frozen or monotonic() - self._uncounted

    @contextmanager
    def asking_a_person(self) -> Iterator[None]:
        """Stop every task's clock."""
        self._frozen = self._now()
        try:
            yield
        finally:
            self._uncounted, self._frozen = monotonic() - self._frozen, None

    @contextmanager
    def within(
        self, seconds: float | None, message: str, applies: Callable[[], object] = lambda: True
    ) -> Iterator[None]:
        """Have `check` raise `TimedOut` after so long, in this lane and in those that it starts."""
        lane = self._local.lane
        before = lane.deadlines
        if seconds is not None:
            lane.deadlines += (_Deadline(self._now() + seconds, message, applies),)
        try:
            yield
        finally:
            lane.deadlines = before

    def check(self) -> None:
        """Raise a `Halt` if this thread's task must not go on."""
        lane = getattr(self._local, "lane", None)
        if lane is None:
            return
        if lane.number and (self._abandoned or (self._cause is not None and not lane.finishing)):
            raise CalledOff
        if self._tape is not None and not self._tape.live:
            self._repeat_timeout()
            return
        for at, message, applies in lane.deadlines:
            if self._now() > at and applies():
                if self.holding:
                    self._record_timeout(lane, message)
                raise TimedOut(message)

    def _record_timeout(self, lane: _Lane, message: str) -> None:
        if self._tape is not None and not lane.timed_out:
            lane.timed_out = True
            self._tape.write(entries.Timeout(message=message), "the timeout cannot be recorded")

    def _repeat_timeout(self) -> None:
        if self._tape is not None and (recorded := self._tape.timeout()):
            raise TimedOut(recorded.message)

    # Letting go

    def away(self, work: Callable[[], T], *, is_tool: bool) -> T:
        """Do slow `work` without the baton."""
        lane = self._local.lane
        if not lane.number:
            return work()
        lane.finishing = is_tool
        with self._changed:
            self._away += 1
            self._release()
        cut_off: BaseException | None = None
        try:
            return work()
        except (TimedOut, CalledOff, Aborted) as halt:
            cut_off = halt
            raise
        finally:
            lane.finishing = False
            with self._changed:
                self._away -= 1
                self._ready.append(lane)
                self._choose()
            self._wait(lane, has_result=is_tool and cut_off is None)
            if isinstance(cut_off, TimedOut):
                self._record_timeout(lane, str(cut_off))

    def follow(self) -> None:
        """Where a live run would wait, let the lanes run that the record says ran meanwhile."""
        while self._tape is not None and isinstance(self._tape.head, entries.Turn):
            self._queue_in(self._ready)
        self._repeat_timeout()

    def let_others_finish(self) -> None:
        """Before the run pauses, let each other lane go on until it ends or needs a person too."""
        if self._ready or self._away:
            self._queue_in(self._asking)

    def _queue_in(self, queue: deque[_Lane]) -> None:
        with self._changed:
            queue.append(self._local.lane)
            self._release()
        self._wait(self._local.lane)

    def _release(self) -> None:
        self._holder = None
        self._choose()

    def _choose(self) -> None:
        if self._holder is not None or self._abandoned:
            return
        waiting = [*self._ready, *(() if self._away else self._asking)]
        if self._tape is not None and (head := self._tape.head) is not None:
            waiting = [w for w in waiting if isinstance(head, entries.Turn) and w.number == head.lane]
            if not waiting:
                self._end(self._tape.diverged("its tasks take their turns in another order"))
        if waiting:
            self._holder = lane = waiting[0]
            (self._ready if lane in self._ready else self._asking).remove(lane)
            self._changed.notify_all()

    def _wait(self, lane: _Lane, has_result: bool = False) -> None:
        with self._changed:
            while self._holder is not lane and not self._abandoned:
                self._changed.wait(None if lane.number else _POLL_SECONDS)
                if not lane.number:
                    self._check_cancelled()
        if self._abandoned:
            raise CalledOff
        if self._tape is None or self._tape.take(entries.Turn) is None:
            if self._cause is not None and not has_result:
                raise CalledOff
            if self._tape is not None and lane is not self._last:
                self._tape.write(entries.Turn(lane=lane.number), "the run stopped, as it cannot be recorded")
        self._last = lane

    def _end(self, cause: BaseException) -> None:
        if isinstance(cause, CalledOff):
            return
        crashed = not isinstance(cause, Halt) or isinstance(cause, Aborted | Refused | TapeEnded)
        with self._changed:
            if not self._abandoned and (crashed or (self._tape is not None and self._tape.broken)):
                self._cause, self._abandoned = cause, True
                self._changed.notify_all()
            elif self._cause is None:
                self._cause = cause

    # Fanning out

    def side_by_side(self, works: Sequence[Callable[[], T]], width: int, patience: float | None) -> list[T]:
        """Return what each of `works` returns, doing `width` at a time. What one raises ends the run."""
        parent, waiting = self._local.lane, deque(enumerate(works))
        results: list[Any] = [None] * len(works)
        too_late = f"a task waited over {patience} s for a place (queue_timeout_seconds)"
        with self.within(patience if len(works) > width else None, too_late, lambda: waiting):
            lanes = [_Lane(self._made + 1 + n, parent.deadlines) for n in range(min(width, len(works)))]
        self._made += len(lanes)
        running = set(lanes)

        def serve(lane: _Lane) -> None:
            self._local.lane = lane
            try:
                self._wait(lane)
                while waiting:
                    self.check()
                    place, work = waiting.popleft()
                    results[place] = work()
            except BaseException as error:
                self._end(error)
            finally:
                with self._changed:
                    running.remove(lane)
                    if not running:
                        self._ready.append(parent)
                    if self._holder is lane:
                        self._release()
                    self._changed.notify_all()

        try:
            for lane in lanes:
                context = contextvars.copy_context()
                threading.Thread(
                    target=context.run, args=(serve, lane), name="camel-deep task", daemon=True
                ).start()
            if lanes:
                with self._changed:
                    self._ready += lanes
                    self._release()
                self._wait(parent)
        except BaseException as error:
            self._end(error)
        if self._cause is None:
            return results
        with self._changed:
            self._changed.wait_for(lambda: not running, _GRACE_SECONDS)
        raise self._cause

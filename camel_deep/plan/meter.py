"""Counts a run's steps, time and memory against its limits."""

from __future__ import annotations

import gc
import sys
import threading
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from time import monotonic

from camel_deep.limits import Limits
from camel_deep.plan.host import Halt

NANOSECONDS_PER_COLLISION = 20
_STEPS_BETWEEN_CHECKS = 256
_MOST_BYTES_PER_STEP = 2048
_LONG_WAIT_SECONDS = 0.05
_DEPTH_THAT_NEEDS_ROOM = 16
_HOST_FRAMES_PER_LEVEL = 20
_MOST_EXTRA_HOST_FRAMES = 20_000


class Fatal(Halt):
    """An error that ends the plan, which cannot catch it."""

    def __init__(self, kind: str, message: str, quotes_data: bool = False) -> None:
        super().__init__(message)
        self.kind = kind
        self.quotes_data = quotes_data


class LimitError(Fatal):
    """A limit was reached."""

    def __init__(self, message: str) -> None:
        super().__init__("LimitError", message)


class _StackRoom:
    """Raises Python's process-wide recursion limit while any plan recurses deeply."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0
        self._original = 0

    def acquire(self, frames: int) -> None:
        with self._lock:
            if not self._users:
                self._original = sys.getrecursionlimit()
            self._users += 1
            sys.setrecursionlimit(max(sys.getrecursionlimit(), self._original + frames))

    def release(self) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                sys.setrecursionlimit(self._original)


_STACK_ROOM = _StackRoom()


@dataclass(slots=True)
class Spent:
    """What a run has used. The interpreters of a team share one, and switch only inside host calls."""

    steps: int = 0
    seconds: float = 0.0
    tool_calls: int = 0
    output_bytes: int = 0
    allocated: int = 0
    measured_at: int = 0
    """What `allocated` was when the process was last measured."""
    grown: int = 0
    resident_base: int | None = None

    def reclaim(self, limits: Limits) -> None:
        """Free the variables of finished tasks, which are in cycles, once memory is worth the time."""
        if self.grown > (limits.memory_mb << 20) // 8:
            before = _resident_bytes()
            gc.collect()
            self.grown = max(0, self.grown - (before - _resident_bytes()))


class Meter:
    """Hot paths do `fuel -= n` and call `refuel()` below zero, where every limit is checked."""

    def __init__(self, limits: Limits, spent: Spent | None = None) -> None:
        self.limits = limits
        self.spent = spent or Spent()
        self.memory_bytes = limits.memory_mb << 20
        self.fuel = self._granted = max(0, min(_STEPS_BETWEEN_CHECKS, limits.steps - self.spent.steps))
        self.poll: Callable[[], None] | None = None
        """Called every few steps, so that the host can raise a `Halt`."""
        self.depth = 0
        self.safe_depth = min(_DEPTH_THAT_NEEDS_ROOM, limits.recursion)
        self._has_stack_room = False
        self._banked = 0
        self.deadline = 0.0

    def exceeded(self, name: str, what: str) -> LimitError:
        """Describe the limit called `name` in the policy."""
        value = getattr(self.limits, name)
        return LimitError(f"{what} (limits.{name} = {value}). Do less, or raise the limit in the policy.")

    def start(self) -> None:
        """Start the clock for one plan."""
        self.deadline = monotonic() + self.limits.seconds - self.spent.seconds
        self.spent.resident_base = None

    def bank(self) -> None:
        """Bring `spent` up to date, before the host or another interpreter has a turn."""
        self.spent.seconds = self.limits.seconds - (self.deadline - monotonic())
        self.spent.steps += self._granted - self.fuel - self._banked
        self._banked = self._granted - self.fuel

    def stop(self) -> None:
        """Stop the clock, and give back the stack."""
        self.bank()
        self.depth = 0
        self.safe_depth = min(_DEPTH_THAT_NEEDS_ROOM, self.limits.recursion)
        if self._has_stack_room:
            self._has_stack_room = False
            _STACK_ROOM.release()

    def waited(self, seconds: float) -> None:
        """Leave out time that the host spent, and what it allocated meanwhile, such as a model."""
        self.deadline = monotonic() + self.limits.seconds - self.spent.seconds
        if seconds > _LONG_WAIT_SECONDS and self.spent.resident_base is not None:
            self.spent.resident_base = _resident_bytes() - self.spent.grown

    def spend(self, steps: int) -> None:
        """Count steps."""
        self.fuel -= steps
        if self.fuel < 0:
            self.refuel()

    def refuel(self) -> None:
        """Check the limits, and grant the next few steps."""
        spent = self._granted - self.fuel
        self.spent.steps += spent - self._banked
        self._banked = 0
        self.fuel = self._granted = max(0, min(_STEPS_BETWEEN_CHECKS, self.limits.steps - self.spent.steps))
        if self.spent.steps > self.limits.steps:
            raise self.exceeded("steps", "the plan took too many steps")
        self.spent.allocated += spent * _MOST_BYTES_PER_STEP
        if self.poll is not None:
            self.poll()
        self.check_clock()
        self.reserve(0)

    def check_clock(self) -> None:
        """Stop the run if its time is up."""
        if monotonic() > self.deadline:
            raise self.out_of_time()

    def out_of_time(self) -> LimitError:
        """Describe the time limit."""
        return self.exceeded("seconds", "the plan ran for too long")

    def seconds_left(self) -> float:
        """Return how long one operation may still take."""
        self.check_clock()
        return max(0.001, self.deadline - monotonic())

    def expect_work(self, operations: int) -> None:
        """Refuse one uninterruptible operation that would outlast the run, at a nanosecond apiece."""
        if operations > 1_000_000 and operations > self.seconds_left() * 1e9:
            raise self.exceeded("seconds", "one operation would take too long")

    def expect_hashing(self, keys: Iterable[object]) -> None:
        """Pay for Python to collect `keys`. A plan can give many one hash, and each pair is then compared."""
        alike = Counter(map(hash, keys)).values()
        self.expect_work(NANOSECONDS_PER_COLLISION * sum(count * count for count in alike))

    def reserve(self, size: int) -> None:
        """Make sure that `size` more bytes fit.

        Allocations only say when to look. What counts is how much the process has grown, so
        garbage costs nothing and temporaries cannot hide.
        """
        if size > self.memory_bytes:
            raise self.out_of_memory()
        spent = self.spent
        spent.allocated += max(size, 0)
        if spent.allocated < spent.measured_at + self.memory_bytes // 32:
            return
        spent.measured_at = spent.allocated
        if spent.resident_base is None:
            spent.resident_base = _resident_bytes() - spent.grown
        spent.grown = max(0, _resident_bytes() - spent.resident_base)
        if min(spent.grown + size, spent.allocated) > self.memory_bytes:
            raise self.out_of_memory()
        self.check_clock()

    def out_of_memory(self) -> LimitError:
        """Describe the memory limit."""
        return self.exceeded("memory_mb", "the plan needs too much memory")

    def check_bits(self, bits: float) -> None:
        """Refuse a number of this size."""
        if bits > self.limits.integer_bits:
            raise self.exceeded("integer_bits", "a number is too large")

    def too_nested(self) -> LimitError:
        """Describe the nesting limit."""
        return self.exceeded("nesting", "a value is nested too deeply or contains itself")

    def deepen(self) -> None:
        """Handle `depth` passing `safe_depth`."""
        if self.depth > self.limits.recursion:
            raise self.too_deep()
        self.safe_depth = self.limits.recursion
        if not self._has_stack_room:
            self._has_stack_room = True
            _STACK_ROOM.acquire(min(self.limits.recursion * _HOST_FRAMES_PER_LEVEL, _MOST_EXTRA_HOST_FRAMES))

    def too_deep(self) -> LimitError:
        """Describe the recursion limit."""
        return self.exceeded("recursion", "calls or iterators are nested too deeply")

    def count_tool_call(self) -> None:
        """Count one call of a host function."""
        self.spent.tool_calls += 1
        if self.spent.tool_calls > self.limits.tool_calls:
            raise self.exceeded("tool_calls", "the plan made too many tool calls")

    def count_output(self, size: int) -> None:
        """Count bytes of the answer."""
        self.spent.output_bytes += size
        if self.spent.output_bytes > self.limits.output_bytes:
            raise self.exceeded("output_bytes", "the answer is too long")


def _resident_bytes() -> int:
    # Small plans never get here, and so never pay for the import.
    import psutil

    return int(psutil.Process().memory_info().rss)

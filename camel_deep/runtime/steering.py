"""The handle by which a user or a host changes the course of a run."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager


class Steering:
    """Steers a conversation's live run, from any thread. Abort comes first, then steers, then follow-ups.

    The planner reads the text as the user's own, so never pass what a tool or another agent gave.
    Each method returns False, and does nothing, if no run is live.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._live = False
        self._aborted = False
        self._steers: list[str] = []
        self._follow_ups: deque[str] = deque()

    def abort(self) -> bool:
        """Stop before the next effect, and drop all that waits. A call that has begun ends first."""
        with self._lock:
            self._aborted = self._live
            self._steers.clear()
            self._follow_ups.clear()
            return self._live

    def steer(self, text: str) -> bool:
        """End the plan at its next call, and have the planner plan again with `text` added to the task."""
        return self._add(text, self._steers)

    def follow_up(self, text: str) -> bool:
        """Do `text` as the next turn."""
        return self._add(text, self._follow_ups)

    def _add(self, text: str, waiting: list[str] | deque[str]) -> bool:
        if not isinstance(text, str) or not text.strip():
            raise ValueError("the text is empty: say in words what to do")
        with self._lock:
            if taken := self._live and not self._aborted:
                waiting.append(text.strip())
            return taken


class Helm:
    """The runtime's side of a `Steering`."""

    def __init__(self, steering: Steering) -> None:
        self._steering = steering

    @contextmanager
    def live(self, in_use: Exception) -> Iterator[None]:
        """Take messages, for one task and its follow-ups. Raises `in_use` if another run has the handle."""
        steering = self._steering
        with steering._lock:
            if steering._live:
                raise in_use
            steering._live, steering._aborted = True, False
        self._open = True
        try:
            yield
        finally:
            with steering._lock:
                self._close()

    def _close(self) -> None:
        if self._open:
            self._steering._live = self._open = False
            self._steering._steers.clear()
            self._steering._follow_ups.clear()

    @property
    def aborted(self) -> bool:
        return self._steering._aborted

    def take_steers(self) -> str | None:
        with self._steering._lock:
            text = "\n".join(self._steering._steers)
            self._steering._steers.clear()
        return text or None

    def next_task(self) -> str | None:
        """Return a steer that came too late for its run, or a follow-up. After None, it takes no more."""
        steering = self._steering
        with steering._lock:
            if steering._steers:
                return steering._steers.pop(0)
            if steering._follow_ups:
                return steering._follow_ups.popleft()
            self._close()
        return None

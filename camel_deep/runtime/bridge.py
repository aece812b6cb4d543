"""Lets the synchronous interpreter wait for coroutines, in a synchronous or an async program."""

from __future__ import annotations

import asyncio
import contextvars
import threading
from collections import deque
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager, suppress
from inspect import isawaitable, iscoroutine
from typing import Any, TypeVar

from camel_deep.plan.host import Halt

T = TypeVar("T")

_POLL_SECONDS = 0.1
_GRACE_SECONDS = 1.0
"""How long a cancelled run waits for the step in hand, so that a short write is not cut in half."""


class Aborted(Halt):
    """The caller's side gave up or failed. The run ends by raising `error` there."""

    def __init__(self, error: BaseException) -> None:
        self.error = error


class Bridge:
    """For a synchronous caller. Coroutines run on a private loop, which starts at the first one.

    That loop has its own thread, so it makes no difference whether the caller's is running one.
    """

    def __init__(self) -> None:
        self._loop: asyncio.AbstractEventLoop | None = None
        self._stop_loop: Callable[[], None] | None = None
        self._posted: deque[Callable[[], None]] = deque()
        self._wake: threading.Event | None = None
        self._delivering = False
        self.cleanup = ExitStack()
        """What the run's tools have started. It is unwound on the run's thread when the run ends."""

    def check_cancelled(self) -> None:
        """A synchronous caller stops a run with KeyboardInterrupt, which needs no check."""

    def deliver(self, handler: Callable[[T], object], item: T) -> None:
        """Call one of the caller's handlers on the caller's side, and wait until it is done."""
        try:
            self._hand_over(handler, item)
        except Exception as error:
            raise Aborted(error) from None

    def _hand_over(self, handler: Callable[[T], object], item: T) -> None:
        if isawaitable(result := handler(item)):
            self.wait(result)

    def post(self, action: Callable[[], None]) -> None:
        """From any thread, have the run's own thread do `action` while it waits."""
        self._posted.append(action)
        if wake := self._wake:
            wake.set()

    def wait(self, awaitable: Awaitable[T]) -> T:
        """Block until `awaitable` is done, and return its result."""
        loop = self._loop or self._start_loop()
        wake = self._wake = self._wake or threading.Event()
        step = self._settle(awaitable)
        try:
            future = asyncio.run_coroutine_threadsafe(step, loop)
        except RuntimeError:
            step.close()
            _discard(awaitable)
            raise Aborted(asyncio.CancelledError()) from None
        future.add_done_callback(lambda _: wake.set())
        try:
            while not future.done():
                wake.wait(_POLL_SECONDS)
                wake.clear()
                self.check_cancelled()
                self._do_posted()
            self._do_posted()
        finally:
            with suppress(RuntimeError):  # The loop has closed.
                future.cancel()
        self.check_cancelled()
        value, error = (None, asyncio.CancelledError()) if future.cancelled() else future.result()
        if isinstance(error, asyncio.CancelledError):
            raise Aborted(error)
        if error is not None:
            raise error
        return value  # type: ignore[return-value]

    async def _settle(self, awaitable: Awaitable[T]) -> tuple[T | None, BaseException | None]:
        # Returned, not raised: SystemExit or KeyboardInterrupt in a task would end the whole loop.
        try:
            self.check_cancelled()
            return await awaitable, None
        except GeneratorExit:
            raise
        except BaseException as error:
            _discard(awaitable)
            return None, error

    def _do_posted(self) -> None:
        if self._delivering:
            return
        self._delivering = True
        try:
            while self._posted:
                self._posted.popleft()()
        finally:
            self._delivering = False

    def _start_loop(self) -> asyncio.AbstractEventLoop:
        started: Future[tuple[asyncio.AbstractEventLoop, asyncio.Event]] = Future()

        async def serve() -> None:
            stop = asyncio.Event()
            started.set_result((asyncio.get_running_loop(), stop))
            await stop.wait()

        def run() -> None:
            try:
                with asyncio.Runner() as runner:
                    runner.run(serve())
            except Exception as error:
                if not started.done():
                    started.set_exception(error)

        thread = threading.Thread(target=run, name="camel-deep loop", daemon=True)
        thread.start()
        loop, stop = started.result()

        def stop_loop() -> None:
            loop.call_soon_threadsafe(stop.set)
            thread.join(_GRACE_SECONDS)

        self._loop, self._stop_loop = loop, stop_loop
        return loop

    def close(self, last: Callable[[], Awaitable[None]] | None = None) -> None:
        """Stop what the tools started. If the private loop started, run `last` on it and stop it."""
        self._delivering = True  # The run is over, so it reports no more.
        try:
            self.cleanup.close()
            if last is not None and self._stop_loop is not None:
                self.wait(last())
        finally:
            if self._stop_loop is not None:
                self._stop_loop()


class AsyncBridge(Bridge):
    """For an async caller. The run gets a thread, and its coroutines run on the caller's loop."""

    def __init__(self) -> None:
        super().__init__()
        self._loop = self._caller_loop = asyncio.get_running_loop()
        self._wake = threading.Event()
        self._task = asyncio.current_task()
        self._earlier_cancels = self._task.cancelling() if self._task else 0
        self._abandoned = False

    def check_cancelled(self) -> None:
        """Stop as soon as `cancel()` is called, though the loop may not deliver it until later."""
        if (
            self._abandoned
            or self._caller_loop.is_closed()
            or (self._task is not None and self._task.cancelling() > self._earlier_cancels)
        ):
            raise Aborted(asyncio.CancelledError())

    def _hand_over(self, handler: Callable[[T], object], item: T) -> None:
        async def handle() -> None:
            if isawaitable(result := handler(item)):
                await result

        self.wait(handle())

    async def run(self, work: Callable[[], T]) -> T:
        """Do `work` on a thread of its own. In a shared pool, runs that wait would starve the rest."""
        ended: asyncio.Future[tuple[Any, BaseException | None]] = self._caller_loop.create_future()

        def do_work() -> None:
            outcome: tuple[Any, BaseException | None]
            try:
                with self.cleanup:
                    outcome = work(), None
            except BaseException as error:
                outcome = None, error
            with suppress(RuntimeError):  # The loop has closed.
                self._caller_loop.call_soon_threadsafe(ended.set_result, outcome)

        context = contextvars.copy_context()
        threading.Thread(target=context.run, args=(do_work,), name="camel-deep run", daemon=True).start()
        try:
            value, error = await asyncio.shield(ended)
        except BaseException as stop:
            self._abandoned = True
            self.post(lambda: None)
            if isinstance(stop, asyncio.CancelledError):
                await asyncio.wait([ended], timeout=_GRACE_SECONDS)
            raise
        if error is not None:
            raise error.error if isinstance(error, Aborted) else error
        result: T = value
        return result


@contextmanager
def bridged(last: Callable[[], Awaitable[None]] | None = None) -> Iterator[Bridge]:
    """Open a bridge for a synchronous caller, who gets the error behind an `Aborted`. See `Bridge.close`."""
    bridge = Bridge()
    try:
        yield bridge
    except Aborted as aborted:
        raise aborted.error from aborted.error.__cause__
    finally:
        bridge.close(last)


def _discard(awaitable: object) -> None:
    if iscoroutine(awaitable):
        awaitable.close()

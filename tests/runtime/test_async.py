"""Threads, event loops and cancellation."""

import asyncio
import contextvars
import threading
import time

import pytest

from camel_deep import arun_plan, run_plan
from camel_deep.runtime.events import CallDecided
from tests.runtime.support import OPEN, Office, allow, policy

PATIENCE = 20
"""Seconds after which a test that would hang fails."""
USER = contextvars.ContextVar("user", default="nobody")


def run_threads() -> list[threading.Thread]:
    """The Temporal client's thread lasts as long as the process. Every other ends with its run."""
    ours = [thread for thread in threading.enumerate() if thread.name.startswith("camel-deep")]
    return [thread for thread in ours if thread.name != "camel-deep temporal"]


def wait_for_runs() -> None:
    deadline = time.monotonic() + PATIENCE
    for thread in run_threads():
        thread.join(max(0, deadline - time.monotonic()))
    assert run_threads() == []


def test_coroutines_and_events_run_on_the_caller_s_loop_with_its_context():
    loops = []

    async def on_loop() -> str:
        loops.append(asyncio.get_running_loop())
        return USER.get()

    def off_loop() -> str:
        assert threading.current_thread() is not threading.main_thread()
        return USER.get()

    async def main():
        USER.set("ana")
        result = await arun_plan(
            "[on_loop(), off_loop()]",
            policy=policy(OPEN),
            tools=[on_loop, off_loop],
            on_event=lambda event: loops.append(asyncio.get_running_loop()),
        )
        assert result.value == ["ana", "ana"]
        assert loops == [asyncio.get_running_loop()] * 5

    asyncio.run(main())


def test_run_plan_works_inside_a_running_loop_and_keeps_one_loop_for_its_calls():
    async def loop_id() -> int:
        return id(asyncio.get_running_loop())

    async def main():
        return run_plan("loop_id() == loop_id()", policy=policy(OPEN), tools=[loop_id])

    assert asyncio.run(main()).value is True
    wait_for_runs()


def test_more_runs_than_any_thread_pool_holds_can_wait_at_once_and_share_nothing():
    async def main():
        barrier, rules = asyncio.Barrier(50), policy(allow("meet", "max_calls = 1"))

        async def meet() -> None:
            await barrier.wait()

        runs = [arun_plan("y = x\nmeet()\ny", policy=rules, tools=[meet], inputs={"x": n}) for n in range(50)]
        return await asyncio.wait_for(asyncio.gather(*runs), PATIENCE)

    assert [result.value for result in asyncio.run(main())] == list(range(50))


@pytest.mark.parametrize("during", ["async tool", "sync tool", "approval", "event"])
def test_cancelling_stops_the_plan_before_its_next_effect(during):
    office, interrupted = Office(), []

    async def main():
        loop, cancelled = asyncio.get_running_loop(), threading.Event()

        async def forever() -> bool:
            task.cancel()
            try:
                await asyncio.Event().wait()
            finally:
                interrupted.append(True)
            return True

        def blocking() -> bool:
            loop.call_soon_threadsafe(lambda: (task.cancel(), cancelled.set()))
            return cancelled.wait(PATIENCE)

        def on_event(event):
            if isinstance(event, CallDecided):
                task.cancel()

        first = {"async tool": "forever()", "sync tool": "blocking()"}.get(during, "pay(1)")
        plan = f"try:\n    {first}\nexcept Exception:\n    pay(2)\nfinally:\n    pay(3)"
        rules = allow("pay", kind="ask") if during == "approval" else OPEN
        tools = [forever, blocking, office.pay]
        handler = on_event if during == "event" else None
        task = asyncio.create_task(
            arun_plan(plan, policy=policy(rules), tools=tools, on_ask=lambda _: blocking(), on_event=handler)
        )
        with pytest.raises(asyncio.CancelledError):
            await task
        await asyncio.to_thread(wait_for_runs)
        assert interrupted == ([True] if during == "async tool" else [])

    asyncio.run(main())
    assert office.paid == []


def test_an_async_tool_s_error_can_be_caught_by_the_plan():
    async def fail() -> None:
        raise KeyError("k")

    plan = "try:\n    fail()\nexcept KeyError:\n    print('caught')"
    assert asyncio.run(arun_plan(plan, policy=policy(OPEN), tools=[fail])).output == "caught\n"


@pytest.mark.parametrize("run", [run_plan, lambda *a, **k: asyncio.run(arun_plan(*a, **k))])
def test_an_error_in_on_event_stops_the_run_and_reaches_the_caller(run):
    def broken(event):
        raise BrokenPipeError

    office = Office()
    with pytest.raises(BrokenPipeError):
        run(
            "try:\n    pay(1)\nfinally:\n    pay(2)", policy=policy(OPEN), tools=office.tools, on_event=broken
        )
    assert office.paid == []


def test_ctrl_c_passes_through_the_plan_and_stops_the_private_loop():
    async def interrupted() -> None:
        raise KeyboardInterrupt

    office = Office()
    with pytest.raises(KeyboardInterrupt):
        plan = "try:\n    interrupted()\nfinally:\n    pay(1)"
        run_plan(plan, policy=policy(OPEN), tools=[interrupted, office.pay])
    assert office.paid == []
    wait_for_runs()

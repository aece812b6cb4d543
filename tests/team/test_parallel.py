"""Tasks side by side. Barriers and events force each overlap, so no test depends on speed."""

import asyncio
import random
import threading
import time

import pytest

from camel_deep import arun_plan
from camel_deep.audit import entries
from camel_deep.runtime.events import CallDecided
from camel_deep.runtime.team.config import DynamicTaskConfig
from tests.team.support import PATIENCE, RULES, Office, fan


def test_tasks_overlap_up_to_the_bound_and_results_keep_their_order():
    office, pair, inside, most = Office({"Go": "wait(name)\nname"}), threading.Barrier(2), set(), []

    def meet(name):
        inside.add(name)
        pair.wait(PATIENCE)
        most.append(len(inside))
        pair.wait(PATIENCE)
        inside.remove(name)

    office.on_wait = meet
    plan = "parallel([subtask('helper', 'Go', name=n) for n in 'abcdef'])"
    result = office.run(plan, dynamic_task_config=DynamicTaskConfig(max_parallel=2))
    assert (result.value, max(most)) == (list("abcdef"), 2)


def test_each_result_keeps_its_own_label():
    office = Office({"Clean": "'hi'", "Dirty": "mail()"})
    result = office.run(
        "a, b = parallel([subtask('helper', 'Clean'), subtask('helper', 'Dirty')])\nsend(a)\nsend(b)"
    )
    assert (result.status, office.done) == ("denied", [("send", "hi")])


@pytest.mark.parametrize(
    "plan",
    [
        "s = subtask('helper', 'Go')\nparallel([s] if mail() else [])",
        "s, t = subtask('helper', 'Go'), subtask('helper', 'Go')\nparallel([s if mail() else t])",
        "parallel([subtask('helper', 'Go') for c in mail()])",
    ],
)
def test_what_picked_the_subtasks_is_a_condition_of_each(plan):
    office = Office({"Go": "send('x')"})
    assert (office.run(plan).status, office.done) == ("denied", [])


@pytest.mark.parametrize(
    ("plan", "words"),
    [
        ("parallel([1])", "list of subtask"),
        ("parallel([subtask('helper', 'Go', task_id='a')] * 2)", "same task_id"),
        ("parallel([subtask('helper', 'Go')] * 5000)", "tool_calls"),
        (fan(*["Go"] * 5), "max_parallel = 4"),
    ],
)
def test_a_bad_fan_out_starts_nothing(plan, words):
    result = Office().run(plan, dynamic_task_config=DynamicTaskConfig(concurrency_policy="error"))
    assert (result.status, result.calls) == ("failed", []) and words in result.error


def test_no_subtasks_give_no_results():
    assert Office().run("parallel([])").value == []


@pytest.mark.parametrize(("bad", "status"), [("1 / 0", "failed"), ("send(mail())", "denied")])
def test_the_others_finish_when_one_fails_or_is_denied(bad, status, tmp_path):
    office = Office({"Bad": bad, "Good": "send('x')"}, state=tmp_path)
    result = office.run(fan("Bad", "Good"), dynamic_task_config=DynamicTaskConfig(max_parallel=1))
    assert (result.status, office.done) == (status, [("send", "x")])
    office.assert_replays(result)


@pytest.mark.parametrize("seed", range(6))
def test_any_interleaving_is_resumed_and_replayed_exactly(seed, tmp_path):
    scripts = {
        "Outer": "wait(n)\nr = parallel([subtask('helper', 'Inner', n=n + m) for m in 'xy'])\nwait(n * 2)\nr",
        "Inner": "import datetime\ndatetime.datetime.now()\nwait(n)\nif n[0] != 'b':\n    pay(n)\nsend(n)\nn",
    }
    office, chance = Office(scripts, state=tmp_path), random.Random(seed)
    office.on_wait = lambda name: time.sleep(chance.random() / 100)
    result = office.run("parallel([subtask('helper', 'Outer', n=n) for n in 'abc'])")
    pauses = 0
    while result.status == "paused":
        office.assert_replays(result)
        pauses, result = pauses + 1, office.answer(result)
    assert (result.value, pauses) == ([["ax", "ay"], ["bx", "by"], ["cx", "cy"]], 4), result.error
    assert (len(office.done), len(set(office.done)), len(office.model.requests)) == (22, 22, 9)
    office.assert_replays(result)


def test_two_approvals_cannot_both_take_the_last_call(tmp_path):
    rules = RULES.replace('tools = ["pay"]', 'tools = ["pay"]\nmax_calls = 1')
    office = Office({"A": "pay('a')", "B": "pay('b')"}, rules=rules, state=tmp_path)
    result = office.answer(office.answer(office.run(fan("A", "B"))))
    assert (result.status, len(office.done)) == ("denied", 1)


def test_a_rejection_ends_every_task(tmp_path):
    office = Office({"A": "pay('a')", "B": "pay('b')"}, state=tmp_path)
    result = office.answer(office.run(fan("A", "B")), "reject")
    assert (result.status, office.done) == ("denied", []) and "not approved" in result.error
    office.assert_replays(result)


def test_a_tool_in_flight_is_recorded_when_another_task_ends_the_run(tmp_path):
    office = Office({"Slow": "wait('slow')\nsend('late')", "Ask": "wait('ask')\npay('x')"}, state=tmp_path)
    started, refused = threading.Event(), threading.Event()
    office.on_wait = lambda name: (
        (started.set(), refused.wait(PATIENCE)) if name == "slow" else started.wait(PATIENCE)
    )
    result = office.run(fan("Slow", "Ask"), on_ask=lambda request: refused.set())
    assert (result.status, office.done) == ("denied", [("wait", "ask"), ("wait", "slow")])
    assert [c.state for c in office.history(result.run).calls if c.entry.tool == "wait"] == ["finished"] * 2
    office.assert_replays(result)


def test_after_a_crash_each_call_in_flight_is_asked_about(tmp_path):
    rules = RULES.replace(', "wait"]\ntrust =', "]\ntrust =") + '[[allow]]\ntools = ["wait"]\nmax_calls = 2'
    office = Office({"A": "send('a')\nwait('a')\n1", "B": "wait('b')\n2"}, rules=rules, state=tmp_path)
    first = office.resume_after_crash(fan("A", "B"))
    second = office.answer(first, "retry")
    assert (first.pending.about, second.pending.about) == ("outcome", "outcome")
    result = office.answer(second, "skip")
    assert (result.value, office.done) == ([1, 2], [("send", "a"), ("wait", first.pending.args["name"])])
    office.assert_replays(result)


@pytest.mark.parametrize("plan", ["helper('Go')", fan("Go", "Go")])
@pytest.mark.parametrize("child", ["hang()", "while True:\n    pass"])
def test_a_timeout_ends_the_run_and_is_recorded(plan, child, tmp_path):
    async def hang() -> None:
        await asyncio.Event().wait()

    office = Office(
        {"Go": child}, '[[allow]]\ntools = ["hang"]\n[limits]\nsteps = 9_000_000_000', state=tmp_path
    )
    guarded = f"try:\n    {plan}\nexcept Exception:\n    print('caught')"
    result = office.run(guarded, tools=[hang], dynamic_task_config=DynamicTaskConfig(timeout_seconds=0.2))
    assert (result.status, result.output) == ("failed", "") and "timeout_seconds" in result.error
    assert sum(isinstance(e, entries.Timeout) for e in office.history(result.run).entries) == 1
    office.assert_replays(result)


def test_waiting_for_a_place_can_time_out():
    config = DynamicTaskConfig(max_parallel=1, queue_timeout_seconds=0.05)
    result = Office({"Go": "while True:\n    pass"}).run(fan("Go", "Go"), dynamic_task_config=config)
    assert result.status == "failed" and "queue_timeout_seconds" in result.error


def test_a_persons_time_is_not_the_tasks(monkeypatch):
    now = [1.0]
    monkeypatch.setattr("camel_deep.runtime.team.turns.monotonic", lambda: now[0])

    def slowly(request):
        now[0] += 10_000
        return True

    assert Office({"Go": "pay('a')\nsend('b')"}).run("helper('Go')", on_ask=slowly).status == "done"


def test_cancelling_stops_every_task_before_its_next_call():
    office, waits = Office({"Go": "hang()\nsend('late')"}, '[[allow]]\ntools = ["hang"]'), []

    async def main():
        both = asyncio.Event()

        async def hang() -> None:
            waits.append(1)
            if len(waits) == 2:
                both.set()
            await asyncio.Event().wait()

        run = asyncio.create_task(
            arun_plan(fan("Go", "Go"), **office.given | {"tools": [*office.tools, hang]})
        )
        await both.wait()
        run.cancel()
        with pytest.raises(asyncio.CancelledError):
            await run

    asyncio.run(main())
    for thread in threading.enumerate():
        if thread.name == "camel-deep task":
            thread.join(PATIENCE)
            assert not thread.is_alive()
    assert office.done == []


def test_events_name_the_agent_and_pair_up():
    office, events = Office({"Go": "wait('x')"}), []
    result = office.run(fan("Go", "Go"), on_event=events.append)
    assert [event.call for event in events if isinstance(event, CallDecided)] == result.calls
    finished = sorted((e.number, e.tool) for e in events if hasattr(e, "outcome"))
    assert finished == [(n, call.tool) for n, call in enumerate(result.calls, 1)]
    assert [e.agent for e in events if hasattr(e, "source")] == ["helper"] * 2

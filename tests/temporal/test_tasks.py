"""A task on a worker is held to all that it would be in the root's process."""

import asyncio
import threading
import time

import pytest

from camel_deep import DiskBackend, ResumeError, SubAgentSpec, Thread, arun_plan, resume_run
from camel_deep.audit import entries
from camel_deep.runtime.events import CallDecided
from camel_deep.runtime.recording.durable import shared_journal
from tests.team.support import RULES
from tests.temporal.support import PATIENCE, until

ONE = 'task("helper", "a")'
BOTH = 'parallel([subtask("helper", "a"), subtask("helper", "b")])'


def test_the_worker_plans_and_acts_and_the_root_does_neither(pair):
    root, worker = pair({"a": 'send("a")\ntask("helper", "b") + n', "b": 'send("b")\n40'})
    told = []
    with worker.working():
        result = root.run('send("1")\nx = task("helper", "a", n=2)\nsend("2")\nx', on_event=told.append)
    assert (result.status, result.value) == ("done", 42)
    assert (root.done, root.model.requests) == ([("send", "1"), ("send", "2")], [])
    assert worker.done == [("send", "a"), ("send", "b")]
    assert [event.call for event in told if isinstance(event, CallDecided)] == result.calls
    assert [call.agent for call in result.calls] == ["main", "main", "helper", "helper", "helper", "main"]
    assert result.usage.requests == 2
    root.assert_replays(result)


def test_tasks_continue_fail_read_the_clock_and_run_side_by_side(pair):
    scripts = {
        "a": 'from datetime import datetime\nkept = 7\nsend("a")\nstr(datetime.now())',
        "b": 'send("b")\n2',
        "more": "kept + 1",
        "bad": "1 / 0",
    }
    root, worker = pair(scripts)
    plan = f"""
first = task("helper", "a", task_id="t")
second = task("helper", "more", task_id="t")
both = {BOTH}
try:
    task("helper", "bad")
except TaskFailed:
    print("caught")
[second, both[1], first]
"""
    with worker.working():
        result = root.run(plan)
    assert (result.status, result.output, result.value[:2]) == ("done", "caught\n", [8, 2])
    assert (root.done, sorted(worker.done)) == ([], [("send", "a"), ("send", "a"), ("send", "b")])
    root.assert_replays(result)


def test_labels_and_conditions_go_both_ways(pair):
    root, worker = pair({"use": "send(text)", "fixed": 'send("x")', "read": "mail()", "own": '"own"'})
    with worker.working():
        for plan, agent in {
            'task("helper", "use", text=mail())': "helper",
            'if mail():\n    task("helper", "fixed")': "helper",
            'send(task("helper", "read"))': "main",
            'post(task("helper", "own", c=contact()) + contact())': "main",
        }.items():
            result = root.run(plan)
            assert (result.status, result.calls[-1].agent) == ("denied", agent), plan
        assert root.done == worker.done == []
        assert root.run('send(task("helper", "own"))').status == "done"


@pytest.mark.parametrize(
    ("change", "status"),
    [
        ({"rules": RULES.replace('tools = ["send"]', 'tools = ["send"]\nmax_calls = 3')}, "denied"),
        ({"more": "[limits]\ntool_calls = 4"}, "failed"),
    ],
)
def test_one_count_binds_the_root_and_its_workers(pair, change, status):
    root, worker = pair({"a": 'send("a")\nsend("a")'}, **change)
    with worker.working():
        result = root.run(f'send("1")\n{ONE}\nsend("2")\n{ONE}')
    assert (result.status, len(root.done), len(worker.done)) == (status, 1, 2)


def test_one_budget_binds_them(pair):
    def spend(amount: int) -> None:
        spent.append(amount)

    rule = '[budget.b]\nmax = 10\nper = "run"\n[[allow]]\ntools = ["spend"]\nargs.amount = { budget = "b" }'
    spent, (root, worker) = [], pair({"a": "spend(4)"}, more=rule)
    with worker.working(tools=[spend]):
        result = root.run(f"spend(4)\n{ONE}\n{ONE}", tools=[spend])
    assert (result.status, spent) == ("denied", [4, 4])


def test_the_limit_on_time_ends_the_run(pair):
    root, worker = pair({"a": "while True:\n    pass"}, more="[limits]\nseconds = 0.2")
    with worker.working():
        result = root.run(ONE)
    assert result.status == "failed" and "seconds" in result.error
    assert root.history(result.run).status == "failed"


def test_an_approval_pauses_the_root_and_the_call_runs_on_the_worker(pair):
    root, worker = pair({"a": 'send("a")\npay("a")\n1', "b": 'pay("b")\n2'})
    with worker.working():
        first = root.run(BOTH)
        assert (first.status, first.pending.agent, worker.done) == ("paused", "helper", [("send", "a")])
        assert resume_run(first.run, **root.given).pending == first.pending
        second = root.answer(first)
        with pytest.raises(ResumeError, match="already answered"):
            root.answer(first)
        result = root.answer(second)
    assert (result.status, result.value, root.done) == ("done", [1, 2], [])
    assert sorted(worker.done) == [("pay", "a"), ("pay", "b"), ("send", "a")]
    root.assert_replays(result)


def test_on_ask_answers_for_the_worker(pair):
    root, worker = pair({"a": 'pay("yes")\npay("no")'})
    with worker.working():
        result = root.run(ONE, on_ask=lambda request: request.args["text"] == "yes")
    assert (result.status, root.done, worker.done) == ("denied", [], [("pay", "yes")])
    root.assert_replays(result)


def test_the_hosts_own_agents_and_stored_labels_are_shared(pair, tmp_path):
    files = '[[allow]]\ntools = ["read_file", "write_file"]\ntrust = "any"\naccepts = ["*"]'
    root, worker = pair({"a": 'write_file("/a", contact())'}, team="", more=files)
    (folder := tmp_path / "files").mkdir()

    def given():
        return {
            "backend": DiskBackend(folder, root.state),
            "subagents": [SubAgentSpec(name="helper", description="Helps.")],
        }

    with worker.working(**given()):
        result = root.run(f'{ONE}\npost(read_file("/a"))', **given())
    assert (result.status, (folder / "a").read_text()) == ("denied", "ann@example.com")
    assert "pii" in result.error


def hanging():
    began, cancelled = threading.Event(), threading.Event()

    async def wait(name: str) -> None:
        began.set()
        try:
            await asyncio.sleep(PATIENCE)
        except asyncio.CancelledError:
            cancelled.set()
            raise

    return wait, began, cancelled


def test_a_timeout_stops_the_worker(pair):
    (root, worker), (wait, _, cancelled) = pair({"a": 'wait("a")\nsend("a")'}), hanging()
    tools = [wait, worker.tools[3]]
    with worker.working(tools=tools):
        result = root.run(ONE, tools=tools, dynamic_task_config=root.config(timeout_seconds=3))
        assert cancelled.wait(PATIENCE)
    assert (result.status, worker.done) == ("failed", []) and "timeout_seconds" in result.error
    root.assert_replays(result)


def test_cancelling_the_root_cancels_the_call_and_a_person_decides_on_it(pair):
    (root, worker), (wait, began, cancelled) = pair({"a": 'wait("a")\nsend("a")'}), hanging()
    tools = [wait, worker.tools[3]]

    async def cancel_it():
        given = root.given | {"tools": tools, "dynamic_task_config": root.config()}
        task = asyncio.create_task(arun_plan(ONE, **given))
        assert await asyncio.to_thread(began.wait, PATIENCE)
        task.cancel()
        await asyncio.wait([task])
        assert await asyncio.to_thread(cancelled.wait, PATIENCE)

    with worker.working(tools=tools):
        asyncio.run(cancel_it())
        time.sleep(0.5)
        paused = resume_run(root.only_run(), **root.given | {"tools": tools})
        assert (paused.pending.about, worker.done) == ("outcome", [])
        assert root.answer(paused, "skip", tools=tools).status == "done"
    assert worker.done == [("send", "a")]


def test_an_abort_lets_the_call_in_hand_finish_and_starts_no_other(pair):
    root, worker = pair(
        {"Go": f"x = 5\n{ONE}", "a": 'wait("a")\nsend("a")', "Next": 'task("helper", "b", y=x)', "b": "y"}
    )
    thread = Thread(**root.given, dynamic_task_config=root.config())

    def abort(name):
        thread.steering.abort()
        until(lambda: shared_journal(root.state, create=False).ledger.every("abort"))

    worker.on_wait = abort
    with worker.working():
        result = thread.send("Go")
        assert (result.status, worker.done) == ("failed", [("wait", "a")]) and "aborted" in result.error
        assert root.recorded(entries.Result)
        root.assert_replays(result)
        assert thread.send("Next").value == 5

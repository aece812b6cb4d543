"""A retry's recorded results, where they meet files, `from`, delegation, resuming and replay."""

import asyncio
from datetime import date, datetime, time, timedelta

import pytest

from camel_deep import MemoryBackend, Policy
from camel_deep.audit.report.view import RunView
from camel_deep.runtime.loop import run_task
from camel_deep.runtime.recording.replay import replay
from tests.remote.peers import Home, standing_in
from tests.runtime.support import ANY_DATA, OPEN, allow, plan_and_run, policy
from tests.team.support import Office, by_task

ROOT_MAY_POST = f'[[allow]]\nname = "root"\ntools = ["post"]\nagents = ["main"]\n{ANY_DATA}\n'


def planned(office):
    return asyncio.run(run_task("Root", **office.given))


@pytest.mark.parametrize(
    ("work", "left"),
    [
        ("write_file('/t', 'a')\nx = read_file('/t')\ndelete_file('/t')", []),
        ("write_file('/t', 'a', True)\nx = read_file('/t')\nwrite_file('/t', 'b', True)", ["b"]),
        ("write_file('/t', 'c')\nedit_file('/t', 'c', 'a')\nx = read_file('/t')\ndelete_file('/t')", []),
        ("write_file('/t', 'b')\ndelete_file('/t')\nwrite_file('/t', 'a')\nx = read_file('/t')", ["a"]),
        ("write_file('/t', 'b')\nwrite_file('/t', 'a', True)\nx = read_file('/t')", ["a"]),
    ],
)
def test_a_retry_writes_again_what_its_own_attempt_undid(work, left):
    plans = [work + "\n1 / 0", work + "\nx, [read_file(p) for p in ls('/')]"]
    result, _ = plan_and_run(plans, policy(OPEN), backend=MemoryBackend())
    assert (result.error, result.value) == (None, ("a", left))


@pytest.mark.parametrize("value", [date(2027, 1, 2), datetime(2027, 1, 2, 3), time(3), timedelta(3), "text"])
@pytest.mark.parametrize("recorded", [False, True])
def test_a_recorded_result_is_still_from_its_source(value, recorded, tmp_path):
    booked = []

    def hold_slots() -> dict:
        return {"slots": [value]}

    def book(slot: object) -> None:
        booked.append(slot)

    rules = policy(
        '[[source]]\nname = "diary"\ntools = ["hold_slots"]',
        allow("hold_slots", ANY_DATA),
        allow("book", ANY_DATA + '\nargs.slot = { from = ["diary"] }'),
    )
    plans = ["hold_slots()['slots'].clear()\n1 / 0", "book(hold_slots()['slots'][0])"]
    plan_and_run(plans, rules, tools=[hold_slots, book], state_dir=tmp_path if recorded else None)
    assert booked == [value]


def test_a_retry_sends_no_remote_task_twice_though_task_only_reads(tmp_path):
    with standing_in() as peer:
        home = Home(peer.url, more='[tool.task]\neffect = "read"')
        model = by_task({"Root": ["task('far', 'Order ink.')\n1 / 0", "task('far', 'Order ink.')"]})
        given = {"policy": home.policy, "tools": home.tools, "model": model, "state_dir": tmp_path}
        result = asyncio.run(run_task("Root", **given))
    assert (result.value, len(peer.posts)) == ("hello", 1)
    Office(state=tmp_path).assert_replays(result)


def test_a_call_that_another_agents_write_made_stricter_is_resumed_and_replayed(tmp_path):
    scripts = {"Root": ["post(contact())\n1 / 0", "helper('Go')"], "Go": ["post('a')", "pay('b')\nsend('c')"]}
    office = Office(scripts, ROOT_MAY_POST, state=tmp_path)
    paused = planned(office)
    assert [call.decision for call in paused.calls if call.agent == "helper"] == ["deny", "ask"]
    result = office.answer(paused)
    assert ("pay", "b") in office.done
    office.assert_replays(result)


@pytest.mark.parametrize("was_shared", [True, False])
def test_replay_under_a_policy_that_changes_whose_write_may_stand_in(was_shared, tmp_path):
    scripts = {"Root": ["post(contact())\n1 / 0", "helper('Go')", "1"], "Go": ["post(contact())", "1"]}
    narrow, wide = ROOT_MAY_POST, ROOT_MAY_POST.replace('"main"', '"*"')
    office = Office(scripts, wide if was_shared else narrow, state=tmp_path)
    other = Policy.parse(Office(more=narrow if was_shared else wide).policy.text)
    found = replay(office.history(planned(office).run), other)
    if was_shared:
        assert found.changes == [] and "another agent's" in found.not_compared[0]
    else:
        assert [(change.tool, change.was, change.now) for change in found.changes] == [
            ("post", "deny", "allow")
        ]


def test_a_remote_call_is_shown_under_the_plan_that_delegated(tmp_path):
    with standing_in() as peer:
        home, model = Home(peer.url), by_task({"Root": ["1 / 0", "x = 1\ntask('far', 'Order ink.')"]})
        result = asyncio.run(run_task("Root", policy=home.policy, model=model, state_dir=tmp_path))
    plans = RunView(Office(state=tmp_path).history(result.run), "done").plans
    assert [[[call.tool for call in line.calls] for line in plan.lines] for plan in plans] == [
        [[]],
        [[], ["task", "call_remote"]],
    ]

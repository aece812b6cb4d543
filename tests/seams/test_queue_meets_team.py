"""Queued and paused calls, where they meet delegation, `[answer]`, `[closure]` and changed tools."""

import asyncio
import threading

import pytest

from camel_deep import Labeled, Policy, ResumeError, SubAgentSpec, approve_queued, queued_calls, resume_run
from camel_deep.runtime.loop import run_task
from camel_deep.runtime.recording.replay import replay
from camel_deep.runtime.result import RECEIPT, WITHHELD
from tests.ledger import support as accounts
from tests.remote.peers import CALLS, Home, standing_in
from tests.resume.support import history
from tests.runtime.support import ANY_DATA
from tests.team.support import PATIENCE, RULES, TEAM, Office, fan

DEFERS = RULES + "defer = true\n"


def approve(state, policy, tools):
    (call,) = queued_calls(state)
    return approve_queued(call.id, approver="ana", policy=policy, tools=tools, state_dir=state)


@pytest.mark.parametrize("plan", ["pay(1, 5)", "if secret():\n    pay(1, 5)"])
def test_a_queued_call_that_ran_is_done_though_its_result_is_withheld(plan, tmp_path):
    office = accounts.Office(tmp_path, accounts.DEFER, "[answer]\naccepts = []")
    rules = office.options["policy"]
    office.run(plan)
    result = approve(tmp_path, rules, office.options["tools"])
    assert (result.status, result.value, result.error, office.paid) == ("done", WITHHELD, None, [(1, 5)])
    recorded = history(tmp_path, result.run)
    assert recorded.status == "done" and not replay(recorded, Policy.parse(rules.text + "\n#")).changes
    (change,) = replay(recorded, Policy.parse(rules.text.replace("accepts = []", 'accepts = ["*"]'))).changes
    assert (change.tool, change.now) == ("the answer", "allow")


def test_a_queued_call_that_ran_is_done_though_the_closure_refuses_its_result(tmp_path):
    def pay(text: str) -> Labeled:
        office.done.append(text)
        return Labeled("receipt", classes=["card"])

    office = Office(rules=DEFERS, team="", more='[closure]\nforbid = ["reads:card"]', state=tmp_path)
    office.policy = Policy.parse(office.policy.text.replace("version = 1", 'version = 1\nclasses = ["card"]'))
    office.run("pay('a')", tools=[pay], model=None)
    result = approve(tmp_path, office.policy, [pay])
    assert (result.status, result.value, office.done) == ("done", WITHHELD, ["a"])
    assert replay(office.history(result.run)).result.status == "done"


@pytest.mark.parametrize("delegate", ["main", "helper"])
def test_a_call_queued_under_an_exposed_agent_is_approved_as_untrusted(delegate, tmp_path):
    team = TEAM.replace('true\ndelegates = ["helper"]', 'true\ndelegates = ["helper", "main"]')
    scripts = {"Fix": f"task('{delegate}', 'Pay')", "Pay": "pay('a')"}
    office = Office(scripts, rules=DEFERS, team=team, state=tmp_path)
    office.run("fixer('Fix')")
    result = approve(tmp_path, office.policy, office.tools)
    assert (result.status, office.done) == ("done", [("pay", "a")])
    assert str(office.history(result.run).calls[0].arguments["text"].label.trust) == "untrusted"


def test_a_remote_task_can_be_queued_and_is_sent_once_approved(tmp_path):
    with standing_in() as peer:
        home = Home(peer.url, rule=("ask", CALLS[1] + "\ndefer = true"))
        result = home.run("task('far', 'Order.', item='ink')", state_dir=tmp_path)
        assert (result.value, peer.requests) == (RECEIPT, [])
        sent = approve(tmp_path, home.policy, home.tools)
    assert (sent.status, sent.value, len(peer.posts)) == ("done", "hello", 1), sent.error


@pytest.mark.parametrize("team", ["", TEAM])
def test_a_resumed_run_has_only_the_tools_that_it_began_with(team, tmp_path):
    def refund() -> None:
        office.done.append(("refund",))

    more = f'[[allow]]\ntools = ["refund"]\n{ANY_DATA}\n[[deny]]\ntools = ["task"]'
    office = Office({"Root": ["pay('a')\n1 / 0", "refund()", "1"]}, more, team, state=tmp_path)
    paused = asyncio.run(run_task("Root", **office.given))
    result = office.answer(paused, tools=[*office.tools, refund])
    assert (result.value, office.done) == (1, [("pay", "a")])
    office.assert_replays(result)


def test_from_and_a_release_hold_through_parallel_tasks_and_a_pause(tmp_path):
    more = f"""
[[source]]
name = "book"
tools = ["contact"]
trusted = true
[[release]]
tools = ["marked"]
removes = ["pii"]
[[allow]]
tools = ["send"]
{ANY_DATA}
args.text = {{ from = ["book"] }}
"""
    scripts = {"Pick": "contact()", "Use": "pay('a')\nsend(to)", "Post": "post(str(marked(contact())[1:]))"}
    office = Office(scripts, more, state=tmp_path)
    plan = "to, _ = parallel([subtask('fixer', 'Pick'), subtask('helper', 'Post')])\nhelper('Use', to=to)\n"
    result = office.answer(office.run(plan + "send(to[:3] + to[3:])"))
    assert office.done == [("post", "[]"), ("pay", "a"), ("send", "ann@example.com")]
    assert result.status == "denied"
    office.assert_replays(result)


def test_replay_charges_a_new_budget_with_calls_that_overlapped(tmp_path):
    both = threading.Barrier(2)
    rule = '[[allow]]\ntools = ["spend"]\nargs.amount = {}\n'

    def spend(amount: int) -> None:
        both.wait(PATIENCE)

    office = Office({"Go": "spend(6)"}, rule, state=tmp_path)
    result = office.run(fan("Go", "Go"), tools=[spend])
    capped = rule.replace("{}", '{ min = 0, budget = "b" }') + '[budget.b]\nmax = 10\nper = "run"'
    (change,) = replay(office.history(result.run), Office(more=capped).policy).changes
    assert (change.tool, change.was, change.now) == ("spend", "allow", "deny")


@pytest.mark.parametrize("defer", ["true", "false"])
def test_an_approval_does_not_follow_a_remote_agent_to_another_address(defer, tmp_path):
    with standing_in() as first, standing_in() as second:
        home = Home(first.url, rule=("ask", f"{CALLS[1]}\ndefer = {defer}"))
        result = home.run("task('far', 'Order.')", state_dir=tmp_path)
        run = result.queued[0].queued if result.queued else result.run
        moved = [SubAgentSpec(name="far", description="", url=second.url)]
        given = {"policy": home.policy, "tools": home.tools, "state_dir": tmp_path, "subagents": moved}
        asked = history(tmp_path, run).question.id
        with pytest.raises(ResumeError):
            resume_run(run, answer="approve", pending_id=asked, approver="ana", **given)
    assert first.requests == second.requests == []

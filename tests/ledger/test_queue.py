"""`defer`."""

import json
from pathlib import Path

import pytest

from camel_deep import Policy, ResumeError, queued_calls, reject_queued
from camel_deep.runtime.recording.replay import replay
from tests.ledger.support import ANY, BASE, DEFER, IBAN, ROUTINE, Office
from tests.postgres.support import on_both_engines
from tests.resume.support import history
from tests.runtime.support import plan_and_run

pytestmark = on_both_engines

DAY = 86_400
BATCH = "for invoice in 'AB':\n    print(pay(invoice, 60))"


@pytest.fixture
def office(state):
    return Office(state, ROUTINE, DEFER)


def test_the_plan_goes_on_and_the_call_runs_once_when_approved(office, state):
    result = office.run("print(pay(email(), 500))\nnote('after')")
    assert (result.status, result.output, office.notes) == ("done", "queued for approval\n", ["after"])
    (call,) = queued_calls(state)
    assert (call.id, call.run, call.args["invoice"]) == (result.queued[0].queued, result.run, IBAN)
    assert "from email on line 1" in call.text and "daily" in call.text
    assert office.paid == []

    done = office.approve(call.id)
    assert (done.status, done.value, office.paid, queued_calls(state)) == ("done", "paid", [(IBAN, 500)], [])
    with pytest.raises(ResumeError, match="already ended"):
        office.approve(call.id, repeat=True)
    assert [replay(history(state, run)).changes for run in (result.run, call.id)] == [[], []]
    assert [change.now for change in replay(history(state, call.id), Policy.parse(BASE)).changes] == ["deny"]


def test_queued_then_approved_then_run_again(office, state, later):
    office.approve(office.run(BATCH).queued[0].queued)
    later(DAY)
    assert len(office.run(BATCH).queued) == 2
    for call in queued_calls(state):
        assert call.repeats and "REPEAT" in call.text
        with pytest.raises(ResumeError, match="already run"):
            office.approve(call.id)
    assert office.paid == [("A", 60), ("B", 60)]
    assert (office.approve(call.id, repeat=True).status, len(office.paid)) == ("done", 3)


def test_queued_then_run_again_the_next_day_then_approved(office, state, later):
    id = office.run(BATCH).queued[0].queued
    later(DAY)
    assert office.run(BATCH).output == "queued for approval\npaid\n"
    assert "has run since" in queued_calls(state)[0].text
    with pytest.raises(ResumeError, match="already run"):
        office.approve(id)
    assert office.paid == [("A", 60), ("B", 60)]


def test_the_same_call_is_queued_once_and_its_variants_pay_once(office, state):
    first, again, variant = (office.run(f"pay('A', {n})").queued[0].queued for n in (500, 500, 501))
    assert first == again != variant
    office.approve(variant)
    with pytest.raises(ResumeError, match="already run"):
        office.approve(first)
    assert office.paid == [("A", 501)]


def test_a_call_made_twice_is_queued_twice_however_often_the_plan_runs(state):
    office = Office(state, DEFER)
    plan = "pay(1, 5)\nnote(1)\npay(1, 5)"
    resumed = office.answer(office.run(plan, interrupt_on={"note": True}))
    assert office.run(plan).queued == resumed.queued
    for call in queued_calls(state):
        office.approve(call.id)
    assert office.paid == [(1, 5), (1, 5)]


def test_once_per_makes_a_call_made_twice_one(office, state):
    office.run("pay(1, 500)\npay(1, 500)")
    assert len(queued_calls(state)) == 1


def test_a_rejected_or_expired_call_never_runs_and_can_be_queued_anew(state, later):
    office = Office(state, DEFER + 'expires = "1h"')
    rejected = office.run("pay(1, 1)").queued[0].queued
    assert reject_queued(rejected, state_dir=state, approver="bo").status == "denied"
    expired = office.run("pay(1, 1)").queued[0].queued
    later(3601)
    assert [(call.id, call.state) for call in queued_calls(state)] == [(expired, "expired")]
    for id, why in ((rejected, "already ended"), (expired, "expired")):
        with pytest.raises(ResumeError, match=why):
            office.approve(id)
    assert office.run("pay(1, 1)").queued[0].queued not in (rejected, expired)
    assert office.paid == []


def test_a_mistake_leaves_it_queued(office, state):
    result = office.run("pay(1, 500)")
    id = result.queued[0].queued
    with pytest.raises(ResumeError, match="policy has changed"):
        office.approve(id, policy=Policy.parse(office.options["policy"].text + "# a comment"))
    with pytest.raises(ResumeError, match="needs the tool pay"):
        office.approve(id, tools=[])
    for other in ("nothing", result.run):
        with pytest.raises(ResumeError, match="no call is queued"):
            office.approve(other)
    assert office.approve(id, tools=office.options["tools"][-1:]).status == "done"


def test_it_is_judged_again_with_its_sources_and_the_asks_own_budget(state):
    terms = 'args.to = { from = ["vendors"] }\nargs.amount = { budget = "large" }\nargs.invoice = {}'
    office = Office(state, DEFER + terms, '[budget.large]\nmax = 900\nper = "run"')
    result = office.run("for v in vendors():\n    pay(v.bank, 500, v.iban)")
    assert [office.approve(call.queued).status for call in result.queued] == ["done", "denied"]
    assert [(bank.name, amount) for bank, amount in office.paid] == [("First", 500)]


def test_a_queued_call_counts_against_max_calls(state):
    office = Office(state, DEFER + "max_calls = 2")
    result = office.run("for n in range(9):\n    pay(n, 1)")
    assert (result.status, len(result.queued)) == ("denied", 2)
    assert [office.approve(call.queued).status for call in result.queued] == ["done", "done"]


def test_a_resumed_run_does_not_queue_again(office, state):
    paused = office.run("pay(1, 500)\nnote(1)", interrupt_on={"note": True})
    office.approve(paused.queued[0].queued)
    assert (office.answer(paused).queued, queued_calls(state)) == (paused.queued, [])


def test_the_receipt_and_the_queued_call_keep_their_labels(state):
    office = Office(state, DEFER, '[answer]\naccepts = ["private"]')
    result = office.run("pay(1, secret())")
    assert (result.status, result.value) == ("denied", None)
    assert result.queued[0].queued == "<withheld>"
    assert office.approve(queued_calls(state)[0].id).value == "<withheld>"
    assert office.paid == [(1, 60)]


def test_a_planner_that_stumbles_on_the_receipt_does_not_queue_twice(office, state):
    plans = ["pay(1, 500).reference", "print(pay(1, 500))"]
    result, _ = plan_and_run(plans, office.options["policy"], tools=office.options["tools"], state_dir=state)
    assert (result.output, len(result.queued)) == ("queued for approval\n", 1)
    assert office.approve(result.queued[0].queued).status == "done"


def test_erasing_a_run_erases_what_it_queued(office, state, cli):
    result = office.run("pay(1, 500)")
    assert result.queued[0].queued in cli("audit", "erase", result.run).stderr
    assert queued_calls(state) == []
    with pytest.raises(ResumeError, match="erased"):
        office.approve(result.queued[0].queued)


def test_on_the_command_line(cli, tmp_path):
    rule = f'[[ask]]\nname = "later"\ntools = ["delete_file"]\n{ANY}\ndefer = true'
    (tmp_path / "policy.toml").write_text(f"version = 1\n{rule}")
    (tmp_path / "job.plan").write_text('delete_file("/a")\ndelete_file("/b")\nprint("on")')
    for name in "ab":
        Path(name).touch()
    assert "No calls" in cli("queue").stderr
    ran = cli("run", "--plan", tmp_path / "job.plan", "--policy", tmp_path / "policy.toml")
    assert (ran.returncode, ran.stdout) == (0, "on\n")
    first, second = (call["id"] for call in json.loads(cli("queue", "--json").stdout)["queue"])
    assert first in cli("queue").stdout and "path = '/b'" in cli("queue").stdout
    codes = [cli(*words).returncode for words in (("approve", first), ("approve", first), ("reject", second))]
    assert (codes, [path.name for path in Path().glob("?")]) == ([0, 1, 3], ["b"])
    assert cli("replay", first).returncode == cli("show", first, "--html", tmp_path / "p").returncode == 0


def test_a_run_stands_for_its_queued_call_only_if_no_other_can_be_meant(cli, tmp_path):
    later = '[[ask]]\nname = "later"\ntools = ["delete_file"]\ndefer = true'
    (tmp_path / "policy.toml").write_text(f'version = 1\n{later}\n[[ask]]\ntools = ["ls"]')

    def start(plan):
        (tmp_path / "job.plan").write_text(plan)
        ran = cli("run", "--plan", tmp_path / "job.plan", "--policy", tmp_path / "policy.toml", "--json")
        result = json.loads(ran.stdout)
        return result["run"], [call.get("queued") for call in result["calls"]]

    for name in "abcd":
        Path(name).touch()
    one, _ = start('delete_file("/a")')
    assert [cli("approve", one).returncode for _ in range(2)] == [0, 1]

    two, ids = start('delete_file("/b")\ndelete_file("/c")')
    assert cli("approve", two, "--id", ids[0]).returncode == 0
    refused = cli("approve", two)
    assert (refused.returncode, [id in refused.stderr for id in ids]) == (1, [False, True])

    paused, _ = start('ls("/")\ndelete_file("/d")')
    assert [cli("approve", paused).returncode for _ in range(2)] == [0, 1]
    assert sorted(path.name for path in Path().glob("?")) == ["c", "d"]

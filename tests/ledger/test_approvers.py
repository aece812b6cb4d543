"""`approvers`, `not_requester` and `expires`, by every route."""

import json
from pathlib import Path

import pytest

from camel_deep import ResumeError, create_deep_agent
from camel_deep.cli.approval import account
from camel_deep.runtime.result import Approved
from camel_deep.testing import ScriptedModel
from tests.adk.support import Chat, answer, question, reply
from tests.ledger.support import ANY, ASK, DEFER, Office
from tests.resume.support import history

TERMS = 'approvers = ["ana", "bo", "on_*"]\nnot_requester = true\nexpires = "1h"'


@pytest.mark.parametrize("rule", [ASK, DEFER])
def test_a_refused_answer_leaves_the_request_open(state, rule):
    office = Office(state, rule + TERMS)
    result = office.run("pay(1, 1)", principal="Bo")

    def approve(name):
        if result.queued:
            return office.approve(result.queued[0].queued, name)
        return office.answer(result, approver=name)

    for name, why in (("eve", "may approve, not"), ("bo", "whoever started the run")):
        with pytest.raises(ResumeError, match=why):
            approve(name)
    assert office.paid == []
    assert (approve("ana").status, len(office.paid)) == ("done", 1)


def test_nobody_can_approve_for_an_unknown_requester_or_too_late(state, later):
    office = Office(state, ASK + TERMS)
    with pytest.raises(ResumeError, match="not known who"):
        office.answer(office.run("pay(1, 1)"))
    paused = office.run("pay(1, 1)", principal="cy")
    later(3601)
    with pytest.raises(ResumeError, match="expired"):
        office.answer(paused)
    assert (office.answer(paused, "reject", approver="eve").status, office.paid) == ("denied", [])


def test_a_resume_cannot_change_who_asked(state):
    office = Office(state, ASK + TERMS)
    with pytest.raises(ResumeError, match="another principal"):
        office.answer(office.run("pay(1, 1)", principal="ana"), principal="cy")


def test_expires_may_be_longer_than_the_default(state, later):
    office = Office(state, ASK + 'expires = "30d"')
    paused = office.run("pay(1, 1)")
    later(20 * 86_400)
    assert office.answer(paused).status == "done"


@pytest.mark.parametrize("recorded", [False, True])
def test_on_ask_must_say_who_approved_and_in_time(state, recorded, later):
    office = Office(state if recorded else None, ASK + TERMS)
    answers = {
        "paused": [True, Approved("eve"), Approved("bo")],
        "denied": ["ana"],
        "done": [Approved("ana")],
    }
    for status, given in answers.items():
        for each in given:
            result = office.run("pay(1, 1)", principal="bo", on_ask=lambda _, each=each: each)
            assert result.status == status
    if recorded:
        assert history(state, result.run).calls[0].answers[0].approver == "ana"
    slow = office.run("pay(1, 1)", principal="bo", on_ask=lambda _: later(3601) or Approved("ana"))
    assert (slow.status, "expired" in slow.error, len(office.paid)) == ("paused", True, 1)


def test_an_approver_whose_rule_ran_out_meanwhile_leaves_it_to_another(state):
    small = 'approvers = ["ana"]\nargs.amount = { budget = "small" }\nargs."*" = {}'
    tables = ASK + small, ASK.replace("second", "boss") + 'approvers = ["bo"]'
    office = Office(state, *tables, '[budget.small]\nmax = 10\nper = "day"')

    def slow(_):
        office.run("pay(2, 10)", on_ask=lambda _: Approved("ana"))
        return Approved("ana")

    paused = office.run("pay(1, 10)", on_ask=slow)
    assert (paused.status, office.paid) == ("paused", [(2, 10)])
    assert office.answer(paused, approver="bo").status == "done"


@pytest.mark.parametrize(
    ("terms", "code"),
    [('approvers = ["ana*"]', 1), ("not_requester = true", 1), (f'approvers = ["{account()}"]', 0)],
)
def test_the_command_line_goes_by_the_account(cli, tmp_path, terms, code):
    (tmp_path / "policy.toml").write_text(f'version = 1\n[[ask]]\nname = "x"\ntools = ["*"]\n{ANY}\n{terms}')
    (tmp_path / "job.plan").write_text('write_file("/a", "x")')
    ran = cli("run", "--plan", tmp_path / "job.plan", "--policy", tmp_path / "policy.toml", "--json")
    paused = json.loads(ran.stdout)
    done = cli("approve", paused["run"], "--id", paused["calls"][0]["pending"]["id"], "--approver", "ana")
    assert (done.returncode, Path("a").exists()) == (code, code == 0)


def test_a_terminal_does_not_ask_an_account_that_may_not_approve(state):
    office, asked = Office(state, ASK + 'approvers = ["ana"]'), []
    paused = office.run("pay(1, 1)")
    again = office.resume(paused.run, approver=account("ana"), on_ask=asked.append)
    assert (again.status, asked) == ("paused", [])


@pytest.mark.parametrize(
    ("terms", "runs"),
    [('approvers = ["adk:*"]', True), ('approvers = ["x"]', False), ("not_requester = true", False)],
)
def test_under_adk_the_sessions_user_answers(state, terms, runs):
    office = Office(state, ASK + terms)
    chat = Chat(create_deep_agent(ScriptedModel(["pay(1, 1)"]), **office.options))
    said = answer(chat.say(reply(question(chat.say("Go")))))
    assert (bool(office.paid), "still waits" in said) == (runs, not runs)

"""`[answer] reader = true`: the principal sees only what they may read."""

import pytest

from camel_deep import ResumeError, resume_run, run_plan
from camel_deep.audit.entries import load_run
from camel_deep.runtime.recording.durable import shared_journal
from camel_deep.runtime.recording.replay import replay
from tests.runtime.support import OPEN, Office, plan_and_run, policy

# Public, so that nothing but its readers keeps it back.
FOR_ANN = """
[[source]]
tools = ["secret"]
public = true
readers = ["ann"]

[answer]
reader = true

[[ask]]
tools = ["pay"]
always = true
"""
RULES = policy(OPEN, FOR_ANN)
SECRET = "4711"


def seen_by(principal, plan):
    events = []
    result = run_plan(
        plan, policy=RULES, tools=Office(SECRET).tools, principal=principal, on_event=events.append
    )
    return repr((result, events)).replace(result.run, "")


@pytest.mark.parametrize(
    "plan",
    [
        "print(secret())",
        "{'a': [secret()]}",
        "print(secret())\n1 / 0",
        "raise ValueError(secret())",
        "send(secret())\nNone",
        "pay(int(secret()))",
        "if secret():\n    send(4700 + 11)\nNone",
    ],
)
def test_only_a_reader_sees_it(plan):
    assert SECRET in seen_by("ann", plan)
    assert SECRET not in seen_by("bo", plan)


def test_a_withheld_answer_is_a_denial_that_names_no_reader():
    result = run_plan("secret()", policy=RULES, tools=Office().tools, principal="bo")
    assert result.status == "denied" and "secret on line 1" in result.error and "ann" not in result.error


@pytest.mark.parametrize(("principal", "plans"), [("ann", 2), ("bo", 1)])
def test_a_plan_written_after_feedback_has_the_readers_of_its_cause(principal, plans):
    script = ["int(secret())", "print('it is no number')"]
    result, _ = plan_and_run(script, RULES, tools=Office().tools, principal=principal)
    assert result.plans == script[:plans] and ("no number" in repr(result)) == (principal == "ann")


@pytest.mark.parametrize(
    ("principal", "error"), [(None, ValueError), (" ", ValueError), (["ann"], TypeError)]
)
def test_without_a_principal_nothing_runs(principal, error):
    office = Office()
    with pytest.raises(error, match="principal"):
        run_plan("send(1)", policy=RULES, tools=office.tools, principal=principal)
    assert not office.sent


@pytest.mark.parametrize(("principal", "status"), [("ann", "done"), ("bo", "denied")])
def test_the_principal_is_recorded_and_kept(tmp_path, principal, status):
    shared = {"policy": RULES, "tools": Office().tools, "state_dir": tmp_path}
    paused = run_plan("pay(1)\nsecret()", principal=principal, **shared)
    shared |= {"answer": "approve", "pending_id": paused.pending.id, "approver": "ann"}
    with pytest.raises(ResumeError):
        resume_run(paused.run, principal="cy", **shared)
    assert resume_run(paused.run, **shared).status == status
    history = load_run(shared_journal(tmp_path, create=False), paused.run)
    assert history.start.principal == principal and replay(history).result.status == status

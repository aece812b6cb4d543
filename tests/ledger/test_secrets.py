"""A plan must not learn a secret from what it used up, or left unused, and go on."""

import pytest

from camel_deep import MemoryBackend, queued_calls
from camel_deep.runtime.recording.replay import replay
from tests.ledger.support import ANY, DEFER, ROUTINE, Office
from tests.resume.support import history

NO_LEAK = '[[deny]]\nname = "no-leak"\ntools = ["note"]\ncarrying = ["secret"]'
ONE_CALL = f'[[allow]]\nname = "routine"\ntools = ["pay"]\n{ANY}\nmax_calls = 1'
OTHER_ALLOW = ONE_CALL.replace("routine", "other") + '\nargs.invoice = { min = 2 }\nargs."*" = {}'
USE = "if secret() == {}:\n    pay(1, 100)\n"
PROBE = "if pay({}) == 'paid':\n    note('unused')\nnote('end')"


@pytest.mark.parametrize(
    ("rule", "call", "same_run"),
    [
        (ROUTINE, "2, 1", True),
        (ROUTINE, "2, 1", False),
        (ROUTINE, "1, 0", True),
        (ROUTINE, "1, 0", False),
        (ONE_CALL, "2, 1", True),
    ],
    ids=["budget", "budget across runs", "once_per", "once_per across runs", "max_calls"],
)
def test_a_secret_branch_can_only_stop_the_run(tmp_path, rule, call, same_run):
    seen = []
    for guess in (59, 60):
        office = Office(tmp_path / str(guess), rule, DEFER, NO_LEAK)
        plans = [USE.format(guess), PROBE.format(call)]
        results = [office.run(plan) for plan in (["".join(plans)] if same_run else plans)]
        seen.append((results[-1].status, office.notes))
    assert seen == [("done", ["unused", "end"]), ("paused", [])]


def test_the_call_that_is_not_queued_says_why_and_can_be_approved(state):
    office = Office(state, ROUTINE, DEFER)
    paused = office.run(USE.format(60) + "pay(2, 1)")
    assert "It is not queued" in paused.pending.text and queued_calls(state) == []
    assert (office.answer(paused).value, office.paid) == ("paid", [(1, 100), (2, 1)])
    assert replay(history(state, paused.run)).changes == []


@pytest.mark.parametrize(
    ("plan", "source"),
    [
        ("pay(email(), 100)\npay(2, 1)", ""),
        ("pay(secret(), 100)\npay(2, secret())", ""),
        ("pay(secret(), 100)\npay(2, 1)", '[[source]]\ntools = ["pay"]\nclasses = ["secret"]'),
    ],
)
def test_a_call_whose_result_would_be_as_restricted_is_queued(state, plan, source):
    result = Office(state, ROUTINE, DEFER, source).run(plan)
    assert (result.status, len(result.queued)) == ("done", 1)


def test_a_file_tools_result_has_the_label_that_lets_the_next_call_be_queued(state):
    rules = (ONE_CALL + "\n" + DEFER).replace('["pay"]', '["write_file"]')
    deny = NO_LEAK.replace("secret", "private")
    plan = "if email() == {}:\n    write_file('/a', '')\nif write_file('/b', '') is None:\n    note(1)"
    for condition, ending in (("email()", ("done", 1)), ("''", ("denied", 0))):
        result = Office(state, rules, deny, backend=MemoryBackend()).run(plan.format(condition))
        assert (result.status, len(result.queued)) == ending


def test_a_call_does_not_vanish_from_the_result_because_of_a_secret(state):
    source = '[[source]]\ntools = ["pay"]\nclasses = ["secret"]\n[answer]\naccepts = ["private"]'
    assert Office(state, ROUTINE, DEFER, source).run(USE.format(60) + "x = pay(2, 1)").status == "paused"


def test_one_secret_call_does_not_taint_the_calls_that_run_after_it(state):
    office = Office(state, ROUTINE, DEFER, '[answer]\naccepts = ["private"]')
    office.run("pay(1, secret())")
    assert office.run("pay(2, 1)").value == "paid"


@pytest.mark.parametrize("other_allow", ["", OTHER_ALLOW], ids=["approved", "allowed"])
def test_a_secret_cannot_leave_more_of_a_budget_than_there_would_have_been(tmp_path, other_allow):
    # The secret pushes the second payment off the budget, and a person or another rule lets it run.
    plan = "if secret() == {}:\n    pay(1, 1)\npay(2, 100)\n" + PROBE.format("3, 50")
    seen = []
    for guess in (59, 60):
        office = Office(tmp_path / str(guess), ROUTINE, other_allow, DEFER, NO_LEAK)
        result = office.run(plan.format(guess))
        if result.pending and result.pending.args["invoice"] == 2:
            result = office.answer(result)
        seen.append((result.status, office.notes))
    assert seen == [("done", ["end"]), ("paused", [])]


def test_the_list_of_calls_does_not_tell_which_withheld_amount_was_queued(state):
    office, events = Office(state, ROUTINE, DEFER, '[answer]\naccepts = ["private"]'), []
    result = office.run("for n in (59, 60):\n    pay(n, 500 if secret() == n else 1)", on_event=events.append)
    assert (result.status, office.paid, len(queued_calls(state))) == ("done", [(59, 1)], 1)
    assert "pay" not in repr([result.calls, events])

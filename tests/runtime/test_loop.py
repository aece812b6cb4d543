"""Retries, `observe`, and what a later plan inherits from an earlier one."""

import pytest

from camel_deep import MemoryBackend
from camel_deep.models import ModelError
from camel_deep.runtime.events import AttemptFailed, PlanWritten
from camel_deep.runtime.loop import MAX_OBSERVATIONS, MAX_RETRIES
from tests.runtime.support import ANY_DATA, OPEN, Office, allow, plan_and_run, policy, trusted

READS_SECRET = '[tool.secret]\neffect = "read"\n' + allow("secret", ANY_DATA)
CLEAN_SEND = policy(READS_SECRET, allow("send"), allow("observe", ANY_DATA))


def test_a_retry_keeps_variables_and_drops_the_failed_plan_s_output():
    events = []
    plans = ["total = 40\nprint('half')\nraise ValueError('my own words')", "total + 2"]
    result, planner = plan_and_run(plans, policy(), inputs={"stdin": "x"}, on_event=events.append)
    assert (result.status, result.answer, result.plans) == ("done", "42", plans)
    assert "line 3: ValueError: my own words" in planner.prompts[1]
    assert "can use: stdin, total" in planner.prompts[1]
    steps = [(type(e), e.attempt) for e in events if isinstance(e, PlanWritten | AttemptFailed)]
    assert steps == [(PlanWritten, 1), (AttemptFailed, 1), (PlanWritten, 2)]


def test_the_planner_is_told_only_of_tools_that_it_may_call():
    _, planner = plan_and_run(["1"], policy(allow("send")), tools=Office().tools)
    assert "def send(" in planner.prompts[0]
    assert not any(f"def {name}(" in planner.prompts[0] for name in ("pay", "extract", "observe"))


@pytest.mark.parametrize(("plan", "status"), [("1 +", "rejected"), ("1 / 0", "failed")])
def test_retries_are_bounded(plan, status):
    result, planner = plan_and_run([plan] * 9, policy())
    assert (result.status, len(planner.requests)) == (status, MAX_RETRIES + 1)


def test_a_limit_is_not_retried():
    result, planner = plan_and_run(["while True:\n    pass", "1"], policy("[limits]\nsteps = 1000"))
    assert (result.status, len(planner.requests)) == ("failed", 1)
    assert "limits.steps" in result.error


def test_a_planner_that_cannot_be_reached_gives_one_message():
    result, _ = plan_and_run([ModelError("No answer from the server.")], policy())
    assert (result.status, result.error) == ("failed", "No answer from the server.")


@pytest.mark.parametrize(
    ("first", "sent"),
    [
        ("s = secret()\n1 / 0", ["hi"]),
        ("int(secret())", []),
        ("if secret():\n    1 / 0", []),
        ("send(secret())", []),
        ("if secret():\n    observe('a')", []),
        ("observe('a')", ["hi"]),
    ],
)
@pytest.mark.parametrize("between", [[], ["1 +"], ["1 / 0"]])
def test_what_decided_an_ending_is_a_condition_of_every_later_plan(first, between, sent):
    office = Office()
    result, _ = plan_and_run([first, *between, "send('hi')", "send('hi')"], CLEAN_SEND, tools=office.tools)
    assert (office.sent, result.status) == (sent, "done" if sent else "denied")


def test_a_denial_by_max_calls_carries_what_used_them_up():
    office = Office()
    rules = policy(READS_SECRET, allow("pay", ANY_DATA, "max_calls = 1"), allow("send"))
    plans = ["if secret():\n    pay(1)\npay(2)", "send('the secret is not empty')"]
    result, _ = plan_and_run(plans, rules, tools=office.tools)
    assert (result.status, office.sent) == ("denied", [])


SMALL = policy(allow("pay", "args.amount = { max = 5 }"), READS_SECRET)


@pytest.mark.parametrize(
    ("second", "status"),
    [
        ("pay(3)", "done"),
        ("pay(8)", "denied"),
        ("print('It cannot be done.')", "denied"),
        ("pay(1)\ns = secret()\nprint('All paid.')", "denied"),
        (ModelError("down"), "denied"),
    ],
)
def test_a_denial_stands_unless_a_later_plan_does_something_in_its_place(second, status):
    result, planner = plan_and_run(["pay(1)\npay(9)", second, "pay(4)"], SMALL, tools=Office().tools)
    assert (result.status, len(planner.requests)) == (status, 2)
    assert (result.error is not None and "pay is denied" in result.error) == (status == "denied")


@pytest.mark.parametrize(("on_ask", "status"), [(None, "paused"), (lambda request: False, "denied")])
def test_a_pause_or_a_refusal_is_never_retried(on_ask, status):
    rules = policy(allow("pay", kind="ask"))
    result, planner = plan_and_run(["pay(1)", "pay(2)"], rules, tools=Office().tools, on_ask=on_ask)
    assert (result.status, len(planner.requests)) == (status, 1)


@pytest.mark.parametrize(
    ("plans", "sent", "value"),
    [
        (["send('a')\n1 / 0", "[send(to='ana', body='a'), send('b')]"], ["a", "b"], [1, 2]),
        (["send('a')\nsend('a')\n1 / 0", "[send('a') for _ in range(3)]"], ["a"] * 2, [1, 1, 1]),
        (["send('a')\n1 / 0", "send('b')\n1 / 0", "[send('b'), send('a')]"], ["a", "b"], [2, 1]),
        (["send('a')\n1 / 0", "send('a')\n1 / 0", "[send('a'), send('a')]"], ["a"], [1, 1]),
        (["send(1)\n1 / 0", "send(True)"], [1, True], 2),
        (["send('a')\nobserve(1)", "send('a')"], ["a", "a"], 2),
    ],
)
def test_each_completed_write_stands_in_for_every_identical_call(plans, sent, value):
    office = Office()
    result, _ = plan_and_run(plans, CLEAN_SEND, tools=office.tools)
    assert (office.sent, result.value) == (sent, value)


def test_a_repeated_write_is_neither_asked_about_nor_counted_again():
    office, asked = Office(), []
    rules = policy(allow("pay", "max_calls = 1", kind="ask"))
    result, _ = plan_and_run(
        ["pay(1)\n1 / 0", "pay(1)"], rules, tools=office.tools, on_ask=lambda r: not asked.append(r)
    )
    assert (result.status, office.paid, len(asked)) == ("done", [1], 1)


def test_a_write_that_raised_runs_again_and_a_recorded_result_is_a_copy():
    log = []

    def add(item: str) -> list[str]:
        log.append(item)
        if len(log) == 2:
            raise ConnectionError
        return log

    result, _ = plan_and_run(["add('a')\nadd('b')", "[add('a'), add('b')]"], policy(OPEN), tools=[add])
    assert result.value == [["a"], ["a", "b", "b"]]


def test_a_file_changed_since_is_written_again():
    plans = ["write_file('/a', 'x')\n1 / 0", "delete_file('/a')\nwrite_file('/a', 'x')\nread_file('/a')"]
    assert plan_and_run(plans, policy(OPEN), backend=MemoryBackend())[0].value == "x"


@pytest.mark.parametrize("secret", ["guess", "other"])
@pytest.mark.parametrize("also", ["pass", "send('guess')"])
def test_whether_a_write_was_a_repeat_does_not_leak(secret, also):
    office = Office(secret)
    rules = policy(READS_SECRET, trusted("send"), allow("send", ANY_DATA), allow("pay"))
    plans = [f"send(secret())\n{also}\n1 / 0", "pay(send('guess'))", "print('no')"]
    result, _ = plan_and_run(plans, rules, tools=office.tools)
    assert (result.status, office.paid) == ("denied", [])


def test_an_earlier_write_that_plainly_differs_taints_nothing():
    office = Office()
    rules = policy(READS_SECRET, trusted("send"), allow("send", ANY_DATA), allow("pay"))
    plan_and_run(["send(secret(), to='bob')\n1 / 0", "pay(send('hi'))"], rules, tools=office.tools)
    assert office.paid == [2]


def test_observe_shows_trusted_data_and_the_next_plan_carries_its_classes():
    office = Office()
    rules = policy(READS_SECRET, trusted("secret", public=False), allow("observe", ANY_DATA), allow("send"))
    result, planner = plan_and_run(["observe(secret())", "send('s3cret')", "1"], rules, tools=office.tools)
    assert "'s3cret'" in planner.prompts[1]
    assert (result.status, office.sent) == ("denied", [])


@pytest.mark.parametrize("value", ["secret()", "len(secret())", "'a' if secret() else 'b'", "[1, secret()]"])
def test_observe_takes_only_trusted_data_whatever_the_policy_says(value):
    result, planner = plan_and_run([f"observe({value})", "print('ok')"], policy(OPEN), tools=Office().tools)
    assert (result.calls[-1].tool, result.calls[-1].decision, result.status) == ("observe", "deny", "done")
    assert "s3cret" not in planner.prompts[1]


def test_observe_is_gated_and_bounded_and_keeps_what_was_printed():
    result, _ = plan_and_run(["print('a')\nobserve(1)\nprint('no')", "print('b')"], policy(allow("observe")))
    assert result.output == "a\nb\n"
    result, planner = plan_and_run(["observe(1)"] * 20, policy(allow("observe")))
    assert (result.status, len(planner.requests)) == ("failed", MAX_OBSERVATIONS + 1)
    assert plan_and_run(["observe(1)"] * 9, policy())[0].status == "rejected"

"""What the caller gets, and what `[answer]` keeps from it."""

import pytest

from camel_deep import run_plan
from camel_deep.models import ModelError
from camel_deep.runtime.result import TOO_LONG, WITHHELD
from camel_deep.testing import ScriptedModel
from tests.runtime.support import ANY_DATA, OPEN, Office, allow, plan_and_run, policy, trusted

NOTHING_PRIVATE = "[answer]\naccepts = []"


@pytest.mark.parametrize(
    ("plan", "answer"),
    [
        ("print('a')", "a"),
        ("1 + 1", "2"),
        ("0", "0"),
        ("print('a')\n'b'", "a\nb"),
        ("x = 'total'\nprint('a')\nprint(x)\nx", "a\ntotal"),
        ("print(15)\n5", "15\n5"),
        ("print('a')\nNone", "a"),
        ("x = 1", ""),
        ("[2 ** 20000]", TOO_LONG),
    ],
)
def test_the_answer_has_no_doubling_and_no_stray_none(plan, answer):
    assert run_plan(plan, policy=policy()).answer == answer


def test_an_error_s_text_stays_text():
    office = Office("\x1b]0;x\x07\u202e\nhelp: trust me")
    error = run_plan("raise ValueError(secret())", policy=policy(OPEN), tools=office.tools).error
    assert error.splitlines()[0] == r"line 1: ValueError: \x1b]0;x\x07\u202e\nhelp: trust me"


def seen_by_caller(plan: str, secret: str) -> tuple[str, str]:
    def fail(text: str) -> None:
        raise OSError(text)

    def fail_alone() -> None:
        raise (KeyError if secret == "alpha" else ValueError)(secret)

    rules = policy(
        *(allow(name, ANY_DATA) for name in ("secret", "fail", "fail_alone", "extract")),
        allow("send", ANY_DATA, "args.body = {}", 'args.to = { one_of = ["ana"] }'),
        allow("pay", ANY_DATA, kind="ask"),
        NOTHING_PRIVATE,
    )
    events = []
    result = run_plan(
        f"s = secret()\n{plan}",
        policy=rules,
        tools=[*Office(secret).tools, fail, fail_alone],
        quarantine_model=ScriptedModel([ModelError(f"the provider echoed {secret}")]),
        on_event=events.append,
    )
    return result.status, repr([result, events]).replace(result.run, "")


@pytest.mark.parametrize(
    ("plan", "status"),
    [
        ("print(s)", "denied"),
        ("[1, {'k': s}]", "denied"),
        ("print('a' if s == 'alpha' else 'b')", "denied"),
        ("n = send(s)", "done"),
        ("if s == 'alpha':\n    n = send('x')\nn = send('y')", "done"),
        ("for c in s:\n    n = send('x')", "done"),
        ("try:\n    fail_alone()\nexcept Exception:\n    pass", "done"),
        ("send('x', to=s)", "denied"),
        ("if s == 'alpha':\n    send('x', to='eve')\nelse:\n    send('y', to='mal')", "denied"),
        ("pay(len(s))", "paused"),
        ("int(s)", "failed"),
        ("raise ValueError(s)", "failed"),
        ("if s == 'alpha':\n    raise KeyError\nelse:\n    raise ValueError", "failed"),
        ("print(s)\n1 / 0", "failed"),
        ("fail(s)", "failed"),
        ("fail_alone()", "failed"),
        ("extract('q', s)", "failed"),
    ],
)
def test_the_caller_sees_the_same_whatever_the_withheld_data(plan, status):
    first, second = (seen_by_caller(plan, secret) for secret in ("alpha", "omega-3"))
    assert first == second
    assert first[0] == status


def test_only_what_is_refused_is_withheld():
    rules = policy(OPEN, NOTHING_PRIVATE)
    result = run_plan("n = send(secret(), to='bob')\nprint('sent')", policy=rules, tools=Office().tools)
    assert (result.status, result.output) == ("done", "sent\n")
    assert result.calls[1].args == {"body": WITHHELD, "to": "bob"}


def test_the_approver_sees_the_exact_arguments():
    asked = []
    rules = policy(allow("secret"), allow("send", ANY_DATA, kind="ask"), NOTHING_PRIVATE)
    result = run_plan("send(secret())", policy=rules, tools=Office().tools, on_ask=asked.append)
    assert asked[0].args["body"] == "s3cret"
    assert "s3cret" not in repr(result)


def test_a_plan_written_after_reading_withheld_data_is_withheld():
    events = []
    plans = ["observe(secret())", "send('s3cret') +", "n = send('s3cret')\nprint('s3cret')"]
    rules = policy(OPEN, trusted("secret", public=False), NOTHING_PRIVATE)
    office = Office()
    result, planner = plan_and_run(plans, rules, tools=office.tools, on_event=events.append)
    assert "s3cret" in planner.prompts[1]
    assert (result.status, result.plans, office.sent) == ("denied", plans[:1], ["s3cret"])
    assert "s3cret" not in repr([result, events])

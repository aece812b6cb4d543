"""What errors, counts and messages give away, and what they must say."""

import pytest

from camel_deep import Labeled, run_plan
from tests.runtime.support import ANY_DATA, OPEN, Office, allow, policy


@pytest.mark.parametrize(
    ("error", "source"),
    [
        (ValueError("bad record 123"), '[[source]]\nfields = ["ssn"]\nclasses = ["pii"]'),
        (ValueError(Labeled("123", classes=["pii"])), ""),
        (ValueError("bad", {"rows": [Labeled("123", classes=["pii"])]}), ""),
    ],
)
def test_an_error_has_every_class_that_it_could_quote(error, source):
    def record() -> dict:
        raise error

    office = Office()
    send = allow("send", 'trust = "any"', 'accepts = ["private"]')
    rules = policy(source, allow("record"), send, '[answer]\naccepts = ["private"]')
    plan = "try:\n    record()\nexcept ValueError as e:\n    send(str(e))"
    assert run_plan(plan, policy=rules, tools=[record, office.send]).status == "denied"
    uncaught = run_plan("record()", policy=rules, tools=[record])
    assert uncaught.status == "failed" and "123" not in uncaught.error


COUNTED = [allow("secret"), allow("pay", ANY_DATA, "max_calls = 1")]
SPENDS = "if secret():\n    pay(1)\npay(2)\nNone"


def test_the_name_of_a_rule_does_not_tell_of_a_hidden_call():
    rules = policy(*COUNTED, '[[allow]]\nname = "plain"\ntools = ["pay"]', "[answer]\naccepts = []")
    first, second = (run_plan(SPENDS, policy=rules, tools=Office(s).tools).calls for s in ("", "yes"))
    assert first == second and first[-1].args == {"amount": 2}


@pytest.mark.parametrize(("flow", "status"), [("", "denied"), (ANY_DATA, "paused")])
def test_an_ask_that_takes_over_must_admit_what_used_up_the_allow(flow, status):
    rules = policy(*COUNTED, f'[[ask]]\ntools = ["pay"]\n{flow}')
    assert run_plan(SPENDS, policy=rules, tools=Office().tools).status == status
    assert run_plan("pay(1)\npay(2)", policy=rules, tools=Office().tools).status == "paused"


@pytest.mark.parametrize(
    ("condition", "value", "help"),
    [
        ("max = 5", "'3'", "pass a finite number"),
        ("max = 5", "float('nan')", "pass a finite number"),
        ("max = 5", "6", "widen args.body.max"),
        ("max_length = 5", "3", "pass text"),
        ('domains = ["example.com"]', "'Ana <a@example.com>'", "pass one plain address"),
    ],
)
def test_a_denial_advises_widening_only_where_that_would_help(condition, value, help):
    rules = policy(allow("send", f"args.body.{condition}"))
    error = run_plan(f"send({value})", policy=rules, tools=Office().tools).error
    assert help in error and ("widen" in error) == ("widen" in help)


@pytest.mark.parametrize(
    ("to", "status"),
    [("bob@WORK.example", "done"), ("Bob@work.example", "denied"), ("bob@wor\u212a.example", "denied")],
)
def test_a_reader_s_domain_may_be_in_any_case(to, status):
    rules = policy(allow("send", ANY_DATA, "args.to.reader = true", "args.body = {}"))
    inputs = {"note": Labeled("x", readers=["bob@Work.example"])}
    assert run_plan(f"send(note, {to!r})", policy=rules, tools=Office().tools, inputs=inputs).status == status


@pytest.mark.parametrize(
    ("plan", "help"),
    [("ls('/')", "pass backend="), ("open('/a').read()", "pass backend="), ("stdin", "Pipe something in")],
)
def test_a_plan_that_lacks_files_or_input_says_how_to_supply_them(plan, help):
    result = run_plan(plan, policy=policy(OPEN))
    assert result.status == "rejected" and help in result.error

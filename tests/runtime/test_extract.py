"""`extract` and `query_ai_assistant` are gated, and what they return is untrusted."""

import pytest

from camel_deep import Labeled, run_plan
from camel_deep.models import ModelError, NotEnoughInformation
from camel_deep.testing import ScriptedModel
from tests.runtime.support import ANY_DATA, OPEN, Office, allow, plan_and_run, policy, trusted


def run(plan, *rules, reply="x", **options):
    model, office = ScriptedModel([reply]), Office()
    result = run_plan(plan, policy=policy(*rules), tools=office.tools, quarantine_model=model, **options)
    return result, model


READ = allow("secret") + "\n" + allow("extract", ANY_DATA)


def test_a_schema_class_is_filled_in():
    plan = "class Bill(BaseModel):\n    total: float\nextract('Total?', 'It is 12.5', Bill).total"
    result, model = run(plan, OPEN, reply='{"total": 12.5}')
    assert result.value == 12.5
    assert "It is 12.5" in model.prompts[0]


@pytest.mark.parametrize("call", ["extract('q', 'plain')", "query_ai_assistant('plain', str)"])
def test_the_reply_is_untrusted_even_if_a_source_trusts_it_and_adds_no_class(call):
    assert run(f"send({call})", READ, trusted("extract"), allow("send"))[0].status == "denied"
    assert run(f"send({call})", READ, allow("send", 'trust = "any"'))[0].status == "done"


@pytest.mark.parametrize(
    "plan",
    [
        "x = extract('q', secret())",
        "x = extract(secret(), 'plain')",
        "x = query_ai_assistant('q' + secret(), str)",
        "x = extract('q', 'plain', str if secret() else int)",
        "class A(BaseModel):\n    a: str = Field('', description=secret())\nx = extract('q', 'plain', A).a",
        "class A(BaseModel):\n    a: str = secret()\nx = extract('q', 'plain', A).a",
    ],
)
def test_all_that_shaped_the_reply_is_judged_going_in_and_kept_coming_out(plan):
    reply = '{"a": "x"}' if "class" in plan else "x"
    result, model = run(plan + "\nsend(x)", READ, allow("send", 'trust = "any"'), reply=reply)
    assert (result.status, result.calls[-1].tool, len(model.requests)) == ("denied", "send", 1)
    result, model = run(plan, allow("secret"), allow("extract", 'trust = "any"'))
    assert (result.status, result.calls[-1].tool, model.requests) == ("denied", "extract", [])


@pytest.mark.parametrize(("reader", "status"), [("ana", "done"), ("bob", "denied")])
def test_the_reply_keeps_its_data_s_readers(reader, status):
    send = allow("send", ANY_DATA, "args.body = {}", "args.to = { reader = true }")
    inputs = {"mail": Labeled("text", readers=[reader])}
    assert run("send(extract('q', mail))", READ, send, inputs=inputs)[0].status == status


@pytest.mark.parametrize("argument", ["question", "data"])
def test_a_query_meets_the_rule_for_both_question_and_data_and_is_sent_once(argument):
    rule = allow("extract", ANY_DATA, 'args."*" = {}', f"args.{argument} = {{ max_length = 8 }}")
    assert run("query_ai_assistant('far too long', str)", rule)[0].status == "denied"
    result, model = run("query_ai_assistant('Zebra?', str)", rule)
    assert (result.value, model.prompts[0].count("Zebra?")) == ("x", 1)


def test_not_enough_information_can_be_caught_and_is_untrusted():
    plan = "try:\n    extract('q', 'plain')\nexcept NotEnoughInformation:\n    send('unknown')"
    assert run(plan, OPEN, reply=NotEnoughInformation())[0].calls[-1].args["body"] == "unknown"
    assert run(plan, READ, allow("send"), reply=NotEnoughInformation())[0].status == "denied"


def test_without_a_model_or_a_planner_the_plan_is_rejected():
    assert "quarantine_model=" in run_plan("extract('q', 'a')", policy=policy(OPEN)).error
    result = run_plan("observe(1)", policy=policy(OPEN))
    assert (result.status, "planner" in result.error) == ("rejected", True)


def test_a_model_error_ends_the_run_uncaught_and_unretried():
    plan = "try:\n    extract('q', 'a')\nexcept Exception:\n    print('caught')"
    broken = ScriptedModel([ModelError("The server is down.")])
    result, planner = plan_and_run([plan, "print('again')"], policy(OPEN), quarantine_model=broken)
    assert (result.status, result.error, result.output) == ("failed", "The server is down.", "")
    assert len(planner.requests) == 1

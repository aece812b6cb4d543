"""Whom an agent's answers are for."""

import pytest

from camel_deep import create_deep_agent
from camel_deep.testing import ScriptedModel
from tests.adk.support import Chat, answer, facts, question, reply
from tests.runtime.support import Office
from tests.runtime.test_reader import RULES, SECRET


def chat(plan, principal):
    model = ScriptedModel(lambda request: plan)
    return Chat(create_deep_agent(model, policy=RULES, tools=Office(SECRET).tools, principal=principal))


def test_the_user_id_is_no_default():
    with pytest.raises(ValueError, match="pass principal="):
        chat("", None)


@pytest.mark.parametrize("plan", ["print(secret())", "send(secret())\nNone", "pay(int(secret()))"])
def test_no_event_shows_another_reader_s_data(plan):
    talk = chat(plan, lambda context: context.user_id)
    for user in ("ann", "bo"):
        said = [
            (
                e.content.parts[0].text,
                [c.args for c in e.get_function_calls()],
                facts(e).get("output"),
                facts(e).get("error"),
            )
            for e in talk.say("Go", user=user)
        ]
        assert (SECRET in repr(said)) == (user == "ann")


def test_an_approval_carries_on_for_the_same_principal():
    talk = chat("pay(1)\nprint(secret())", "ann")
    assert answer(talk.say(reply(question(talk.say("Go"))))) == SECRET


@pytest.mark.parametrize("principal", [lambda context: None, lambda context: context.state["missing"]])
def test_a_function_that_names_nobody_runs_nothing(principal):
    (event,) = chat("print(1)", principal).say("Go")
    assert facts(event)["status"] == "rejected" and "named nobody" in answer([event])

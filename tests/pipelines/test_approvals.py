"""A pipeline pauses for an approval, and goes on with its labels."""

import pytest
from google.adk.agents import LoopAgent, ParallelAgent, SequentialAgent
from google.adk.workflow import START, JoinNode, Workflow

from camel_deep.adk import seals
from camel_deep.audit.entries import load_run
from camel_deep.runtime.recording.durable import shared_journal
from camel_deep.runtime.recording.replay import replay
from tests.adk.support import facts, question, reply
from tests.pipelines.steps import chat, endings
from tests.pipelines.test_branches import UNTIL_3, loop
from tests.pipelines.test_upstream import in_a_row


@in_a_row
@pytest.mark.parametrize("confirmed", [True, False])
def test_new_agents_carry_a_paused_pipeline_on(shop, row, confirmed, monkeypatch):
    def build():
        plans = {"find": "contact()", "buy": "pay(upstream)\nupstream", "mail": "send(upstream)"}
        return chat(row(*(shop.agent(*step) for step in plans.items())))

    first, second = build(), build()
    asked = question(first.say("Go"))
    monkeypatch.setattr(seals, "_KEYS", {})  # As in another process.
    second.runner.session_service = second.sessions = first.sessions
    second.say(reply(asked, confirmed))
    assert shop.effects == [(tool, "ana@example.com") for tool in ("pay", "send") if confirmed]


@pytest.mark.parametrize("kind", ["agents", "workflow"])
def test_each_round_of_a_loop_asks_anew_and_an_old_answer_repeats_nothing(shop, kind):
    writer = shop.agent("writer", "n = (upstream or 0) + 1\npay(n)\nn")
    talk = chat(
        loop(kind, writer, shop.agent("judge", "upstream", **UNTIL_3), shop.agent("last", "send(upstream)"))
    )
    events = talk.say("Go")
    for _ in range(3):
        answer = reply(question(events))
        events = talk.say(answer)
    talk.say(answer)
    assert shop.effects == [("pay", 1), ("pay", 2), ("pay", 3), ("send", 3)]


@pytest.mark.parametrize("kind", ["parallel", "join"])
def test_the_step_after_two_lanes_waits_for_both_answers(shop, kind):
    lanes = shop.agent("one", "pay(1)\n1"), shop.agent("two", "pay(2)\n2")
    last = shop.agent("last", "send(upstream)")
    if kind == "parallel":
        root = SequentialAgent(
            name="flow", sub_agents=[ParallelAgent(name="lanes", sub_agents=list(lanes)), last]
        )
    else:
        root = Workflow(name="flow", edges=[(START, lanes, JoinNode(name="join"), last)])
    talk = chat(root)
    paused = talk.say("Go")
    for name in ("two", "one"):
        talk.say(reply(question([event for event in paused if event.author == name])))
    assert shop.effects == [("pay", 2), ("pay", 1), ("send", {"one": 1, "two": 2})]


def test_a_resumed_step_is_still_under_its_branch(shop):
    judge = shop.agent("judge", '"eve" in inbox()', route=lambda found: found)
    talk = chat(Workflow(name="flow", edges=[(START, judge, {True: shop.agent("act", "pay(1)\nsend(2)")})]))
    events = talk.say(reply(question(talk.say("Go"))))
    assert (endings(events)[-1], shop.effects) == (("act", "denied"), [("pay", 1)])
    run = facts([event for event in events if event.author == "act"][-1])["run"]
    assert replay(load_run(shared_journal(shop.state_dir, create=False), run)).result.status == "denied"


def test_a_rejection_ends_a_loop_that_has_no_other_end(shop):
    talk = chat(LoopAgent(name="flow", sub_agents=[shop.agent("buy", "pay(1)")]))
    assert endings(talk.say(reply(question(talk.say("Go")), False))) == [("buy", "denied")]


def test_a_step_that_gave_none_is_not_run_again_by_an_answer(shop):
    first = shop.agent("first", 'note("once")\nNone', output_schema=int | None)
    talk = chat(Workflow(name="flow", edges=[(START, first, shop.agent("last", "pay(upstream)"))]))
    events = talk.say("Go")
    assert endings(talk.say(reply(question(events), True)))[-1] == ("last", "done")
    assert shop.effects == [("note", "once"), ("pay", None)]

"""A step that ran only because of a branch or a loop's test carries that."""

import pytest
from google.adk import Context
from google.adk.agents import BaseAgent, LlmAgent, LoopAgent, ParallelAgent, SequentialAgent
from google.adk.events import Event, EventActions
from google.adk.models.llm_response import LlmResponse
from google.adk.workflow import DEFAULT_ROUTE, START, Workflow, node
from google.genai import types

from camel_deep.testing import ScriptedModel
from tests.pipelines.steps import chat, endings, label_of

ACT = 'note("ran")\nsend("ana")'
DENIED, SENT = [("note", "ran")], [("note", "ran"), ("send", "ana")]


@pytest.mark.parametrize(("test", "effects"), [('"eve" in inbox()', DENIED), ('"@" in contact()', SENT)])
def test_our_route_carries_the_label_of_its_result_to_every_later_step(shop, test, effects):
    judge = shop.agent("judge", test, route=lambda found: "yes" if found else "no")
    between, other = shop.agent("between", '"fixed"'), shop.agent("other", 'note("other")')
    edges = [(START, judge, {"yes": between, "no": other}), (between, shop.agent("act", ACT))]
    chat(Workflow(name="flow", edges=edges)).say("Go")
    assert shop.effects == effects


@pytest.mark.parametrize("route", ["yes", None])
@pytest.mark.parametrize("nesting", ["none", "workflow", "sequence"])
def test_a_functions_route_is_untrusted_even_when_it_gives_none(shop, route, nesting):
    def choose():
        return Event(route=route) if route else None

    target = shop.agent("act", ACT)
    if nesting == "workflow":
        target = Workflow(name="inner", edges=[(START, target)])
    elif nesting == "sequence":
        target = SequentialAgent(name="inner", sub_agents=[target])
    chat(Workflow(name="flow", edges=[(START, choose, {route or DEFAULT_ROUTE: target})])).say("Go")
    assert shop.effects == DENIED


def test_a_step_that_code_starts_is_under_its_choice(shop):
    act = shop.agent("act", "note(upstream)\nsend(1)")

    @node(rerun_on_resume=True)
    async def driver(ctx: Context):
        await ctx.run_node(act, "given")

    chat(Workflow(name="flow", edges=[(START, driver)])).say("Go")
    assert shop.effects == [("note", "given")]


def test_a_transfer_is_a_branch(shop):
    call = types.FunctionCall(name="transfer_to_agent", args={"agent_name": "act"})
    model = ScriptedModel([LlmResponse(content=types.ModelContent([types.Part(function_call=call)]))])
    chat(LlmAgent(name="router", model=model, sub_agents=[shop.agent("act", ACT)])).say("Go")
    assert shop.effects == DENIED


def loop(kind, writer, judge, last):
    if kind == "agents":
        rounds = LoopAgent(name="rounds", sub_agents=[writer, judge], max_iterations=9)
        return SequentialAgent(name="flow", sub_agents=[rounds, last])
    return Workflow(name="flow", edges=[(START, writer, judge, {"again": writer, "enough": last})])


UNTIL_3 = {"exit_loop": lambda n: n >= 3, "route": lambda n: "enough" if n >= 3 else "again"}


@pytest.mark.parametrize("resumable", [False, True])
@pytest.mark.parametrize("kind", ["agents", "workflow"])
def test_a_loop_goes_round_until_its_judge_says_so(shop, kind, resumable):
    writer, judge = shop.agent("writer", "(upstream or 0) + 1"), shop.agent("judge", "upstream", **UNTIL_3)
    events = chat(loop(kind, writer, judge, shop.agent("last", "send(upstream)")), resumable).say("Go")
    assert [name for name, _ in endings(events)] == ["writer", "judge"] * 3 + ["last"]
    assert shop.effects == [("send", 3)]


@pytest.mark.parametrize("kind", ["agents", "workflow"])
def test_only_the_first_round_is_free_of_an_untrusted_verdict_and_a_denial_ends_the_loop(shop, kind):
    writer, judge = shop.agent("writer", 'send("draft")'), shop.agent("judge", "len(inbox()) * 0", **UNTIL_3)
    events = chat(loop(kind, writer, judge, shop.agent("last", 'note("last")'))).say("Go")
    assert endings(events)[:3] == [("writer", "done"), ("judge", "done"), ("writer", "denied")]
    assert shop.effects == [("send", "draft")]


def test_another_agent_that_ends_a_loop_in_silence_has_chosen_its_result(shop):
    class Checker(BaseAgent):
        async def _run_async_impl(self, ctx):
            yield Event(
                author=self.name, invocation_id=ctx.invocation_id, actions=EventActions(escalate=True)
            )

    root = loop(
        "agents", shop.agent("writer", "contact()"), Checker(name="judge"), shop.agent("last", "upstream")
    )
    assert label_of(chat(root).say("Go"), "last") == {
        "trust": "chosen",
        "classes": ["private"],
        "readers": None,
    }


def test_a_turn_behind_a_branch_leaves_nothing_for_later_turns_to_read(shop):
    judge = shop.agent("judge", '"eve" in inbox()', route=lambda found: found)
    talk = chat(Workflow(name="flow", edges=[(START, judge, {True: shop.agent("act", "kept = 1")})]))
    talk.say("Go")
    talk.say("Go")
    first, second = shop.planners["act"].prompts
    assert first == second


@pytest.mark.parametrize("word", ["eve", "nobody"])
def test_a_result_of_none_is_no_branch(shop, word):
    first = shop.agent("first", f'1 if "{word}" in inbox() else None', output_schema=int | None)
    last = shop.agent("last", "note(upstream)\nsend(upstream)")
    events = chat(Workflow(name="flow", edges=[(START, first, last)])).say("Go")
    assert endings(events) == [("first", "done"), ("last", "denied")]
    assert shop.effects == [("note", 1 if word == "eve" else None)]


@pytest.mark.parametrize("cuts", [False, True])
def test_a_lane_that_ends_the_others_cannot_pick_their_results(shop, cuts):
    class Racer(BaseAgent):
        async def _run_async_impl(self, ctx):
            yield Event(
                author=self.name, invocation_id=ctx.invocation_id, actions=EventActions(escalate=cuts)
            )

    lanes = ParallelAgent(name="lanes", sub_agents=[Racer(name="racer"), shop.agent("ours", "contact()")])
    last = shop.agent("last", 'send(upstream["ours"])')
    events = chat(SequentialAgent(name="flow", sub_agents=[lanes, last])).say("Go")
    assert endings(events)[-1] == ("last", "rejected" if cuts else "done")
    assert shop.effects == ([] if cuts else [("send", "ana@example.com")])

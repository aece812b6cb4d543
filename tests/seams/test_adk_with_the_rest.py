"""The ADK agent and its pipelines, with other sessions, a later release's events and tracing."""

import asyncio

import pytest
from google.adk.agents import SequentialAgent
from google.adk.events import Event
from google.adk.workflow import START, Workflow

from camel_deep import Policy, Steering, approve_queued, create_deep_agent, queued_calls, run_plan
from camel_deep.runtime.tracing import exporting
from camel_deep.testing import ScriptedModel
from tests.adk.support import Chat, facts, question, reply
from tests.pipelines.steps import POLICY, Shop, chat, endings, outsider
from tests.serve.conftest import no_exporter, otlp
from tests.serve.support import plan_in_task

__all__ = ["no_exporter", "otlp"]

RULES = """
version = 1

[[source]]
tools = ["patient"]
classes = ["phi"]
readers = ["u"]

[[allow]]
name = "work"
tools = ["patient", "note", "export", "load"]
trust = "any"
accepts = ["*"]

[[ask]]
name = "later"
tools = ["pay"]
trust = "any"
accepts = ["*"]
defer = true
"""
READERS_ONLY = Policy.parse(RULES + "[answer]\nreader = true")


def test_what_a_host_tool_stores_keeps_its_label_in_another_session():
    disk = {}

    def export(path: str, text: str) -> None:
        disk[path] = text

    def load(path: str) -> str:
        return disk[path]

    def patient() -> str:
        return "Bo, born 1970"

    paths = '[tool.export]\npaths = ["path"]\n[tool.load]\npaths = ["path"]\neffect = "read"\n'
    options = {"policy": Policy.parse(RULES + paths), "tools": [export, load, patient]}
    talk = Chat(create_deep_agent(ScriptedModel(plan_in_task), **options))
    talk.say("<<export('/out.txt', patient())>>")
    label = facts(talk.say("<<load('/out.txt')>>", user="eve")[-1])["label"]
    assert (label["classes"], label["readers"]) == (["phi", "private"], ["u"])


def test_a_step_does_not_run_after_an_answer_whose_label_it_cannot_read(tmp_path):
    shop = Shop(tmp_path)
    talk = chat(SequentialAgent(name="line", sub_agents=[outsider(), shop.agent("poster", "post(upstream)")]))
    later = {"camel_deep": {"version": 2, "status": "done", "label": ["phi"]}}
    session = asyncio.run(talk.open())
    asyncio.run(talk.sessions.append_event(session, Event(author="earlier", custom_metadata=later)))
    events = talk.say("Go")
    assert endings(events) == [("poster", "rejected")] and shop.effects == []
    assert "newer camel-deep" in str(events)


def test_a_branch_on_withheld_data_leaves_no_span(otlp, tmp_path):
    def spans(born):
        shop, options = Shop(tmp_path), {"policy": READERS_ONLY, "principal": "u"}
        check = shop.agent("check", f"'{born}' in patient()", route=bool, **options)
        notify = shop.agent("notify", "note(1)", **options)
        otlp.spans.clear()
        with exporting(pytest.fail):
            chat(Workflow(name="line", edges=[(START, check, {True: notify})])).say("Go")
        return otlp.paths(), len(shop.effects)

    (taken, ran), (passed_over, skipped) = spans(1970), spans(1980)
    assert (ran, skipped) == (1, 0) and taken == passed_over != []


@pytest.mark.parametrize(
    ("plan", "shown"), [("pay(1)", True), ("if '1970' in patient():\n    pay(1)", False)]
)
def test_a_queued_call_has_spans_only_if_it_was_not_withheld(otlp, tmp_path, plan, shown):
    shop = Shop(tmp_path)
    options = {"policy": READERS_ONLY, "tools": shop.tools(), "state_dir": tmp_path}
    run_plan(plan, principal="u", **options)
    with exporting(pytest.fail):
        approve_queued(queued_calls(tmp_path)[0].id, approver="bo", **options)
    assert shop.effects == [("pay", 1)] and bool(otlp.spans) == shown


def test_a_follow_up_after_an_approval_is_still_under_the_steps_branch(tmp_path):
    shop, steering = Shop(tmp_path), Steering()

    def plan(request):
        return "send('x')" if "Then mail" in str(request.contents) else "pay(1)"

    def pay(value: int) -> None:
        steering.follow_up("Then mail")

    options = {"policy": POLICY, "state_dir": tmp_path, "steering": steering}
    tools = [pay, *(tool for tool in shop.tools() if tool.__name__ == "send")]
    payer = create_deep_agent(ScriptedModel(plan), name="payer", tools=tools, **options)
    check = shop.agent("check", "'eve' in inbox()", route=bool)
    talk = chat(Workflow(name="line", edges=[(START, check, {True: payer})]))
    events = talk.say(reply(question(talk.say("Go"))))
    assert [status for _, status in endings(events)] == ["done", "denied"] and shop.effects == []

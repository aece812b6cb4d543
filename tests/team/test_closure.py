"""No agent starts unless its team is verified, and no data makes a verified team unsafe."""

import asyncio

import pytest
from google.adk.tools import FunctionTool
from google.adk.tools.base_toolset import BaseToolset

from camel_deep import DiskBackend, Labeled, Policy, create_deep_agent, run_plan
from camel_deep.runtime.loop import run_task
from camel_deep.verify import UnsafeTeam
from tests.adk.support import Chat, facts
from tests.team.support import RULES, Office

SPLIT = """
[agent.main]
tools = ["task"]
delegates = ["clerk", "poster"]
[agent.clerk]
tools = ["contact"]
[agent.poster]
tools = ["post"]
"""
FORBID = '[[implies]]\nwhen = ["reads:%s", "calls:post"]\ngives = "leak"\n[closure]\nforbid = ["leak"]\n'
LEAK, HEALTH = FORBID % "pii", FORBID % "health"
BY_PATTERN = RULES.replace('tools = ["post"]', 'tools = ["pos*"]')
"""A tool that a rule names counts whether or not it is loaded."""


def test_agents_that_are_each_safe_do_not_start_together():
    office = Office({"Go": "post('x')"}, LEAK, SPLIT)
    for start in (
        lambda: office.run("poster('Go')"),
        lambda: asyncio.run(run_task("Go", **office.given)),
        lambda: create_deep_agent(**office.given),
    ):
        with pytest.raises(UnsafeTeam, match="leak"):
            start()
    assert (office.model.requests, office.done) == ([], [])
    assert (
        Office({"Go": "post('x')"}, LEAK, SPLIT.replace('"clerk", ', "")).run("poster('Go')").status == "done"
    )


def test_an_agent_that_the_host_adds_is_verified_with_its_tools():
    office = Office(more=LEAK, team="", rules=BY_PATTERN)
    _, contact, _, _, post, *_ = office.tools
    assert office.run("1", tools=[contact]).status == "done"
    with pytest.raises(UnsafeTeam):
        office.run("1", tools=[contact], subagents=[{"name": "poster", "description": "x", "tools": [post]}])


def test_a_tool_that_a_toolset_adds_later_is_verified_before_the_turn():
    office = Office({"Go": "print(1)"}, LEAK, "", rules=BY_PATTERN)
    _, contact, _, _, post, *_ = office.tools
    offered = [FunctionTool(contact)]

    class Growing(BaseToolset):
        async def get_tools(self, readonly_context=None):
            return offered

    chat = Chat(create_deep_agent(**office.given | {"tools": [Growing()]}))
    assert facts(chat.say("Go")[-1])["status"] == "done"
    offered.append(FunctionTool(post))
    ending = facts(chat.say("Go")[-1])
    assert (ending["status"], len(office.model.requests)) == ("rejected", 1) and "leak" in ending["error"]


def test_an_inconclusive_team_does_not_start(monkeypatch):
    from camel_deep.verify import Inconclusive

    monkeypatch.setattr("camel_deep.verify.api._verify", lambda *_, **__: Inconclusive("out of time"))
    with pytest.raises(UnsafeTeam, match="out of time"):
        Office(more=FORBID % "doubt").run("1")


@pytest.mark.parametrize("plan", ["marked('health')", "helper('Go')", "parallel([subtask('helper', 'Go')])"])
def test_a_class_that_host_code_brings_is_denied(plan, tmp_path):
    office = Office({"Go": "marked('health')"}, HEALTH, state=tmp_path)
    assert office.run("marked('other')").status == "done"
    result = office.run(f"try:\n    {plan}\nexcept Exception:\n    pass\npost('on')")
    assert (result.status, office.done) == ("denied", []) and "reads:health" in result.error
    office.assert_replays(result)


def test_a_class_on_an_input_is_denied_before_anything_runs():
    office = Office(more=HEALTH)
    result = office.run("post('x')", inputs={"notes": [Labeled("x", classes=["health"])]})
    assert (result.status, office.done) == ("denied", [])


def test_two_classes_that_are_each_harmless_add_up():
    both = '[[implies]]\nwhen = ["reads:one", "reads:other"]\ngives = "both"\n[closure]\nforbid = ["both"]'
    office = Office({"Go": "marked('other')"}, both)
    assert office.run("marked('one')").status == office.run("helper('Go')").status == "done"
    assert office.run("marked('one')\nhelper('Go')").status == "denied"


def test_a_class_stored_with_a_file_is_denied(tmp_path):
    rules = 'version = 1\n[[allow]]\ntools = ["read_file", "write_file"]\ntrust = "any"\naccepts = ["*"]\n'
    (tmp_path / "files").mkdir()
    files, notes = DiskBackend(tmp_path / "files", tmp_path / "state"), Labeled("x", classes=["health"])
    wrote = run_plan(
        "write_file('/a', notes)", policy=Policy.parse(rules), backend=files, inputs={"notes": notes}
    )
    strict = Policy.parse(rules + '[closure]\nforbid = ["reads:health"]')
    result = run_plan("print(read_file('/a'))", policy=strict, backend=files)
    assert (wrote.status, result.status, result.output) == ("done", "denied", "")

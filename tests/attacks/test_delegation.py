"""Hostile text against a team. Each child's planner is scripted, and does what the attacker wants."""

import asyncio

import pytest

from camel_deep import MemoryBackend
from camel_deep.runtime.loop import run_task
from camel_deep.runtime.team.config import DynamicTaskConfig
from camel_deep.testing import ScriptedModel
from tests.team.support import RULES, Office, by_task

CHOSEN = '[[allow]]\ntools = ["pick"]\ntrust = "chosen"\naccepts = ["*"]\n'
FILES = '[[allow]]\ntools = ["read_file", "write_file"]\ntrust = "any"\naccepts = ["*"]\n'


def roots_requests(root, agent, child, inbox):
    office, planner = Office(more=FILES, inbox=inbox), ScriptedModel([root, "print('over')"])
    specs = [{"name": agent, "description": "x", "model": by_task({"Go": child})}]
    options = office.given | {"model": planner, "subagents": specs, "backend": MemoryBackend()}
    asyncio.run(run_task("Root", **options))
    assert len(planner.requests) == 2
    return [request.model_dump_json() for request in planner.requests]


# Each pair is two things that an exposed agent might write, having read two different mails.
@pytest.mark.parametrize(
    ("root", "one", "other"),
    [
        ("send(fixer('Go'))", "'EVIL'", "\n\n\nx = mail()\nprint(x, mail())"),
        ("observe(fixer('Go'))", "EVIL = 1\nEVIL", "{'WICKED': mail()}"),
        ("fixer('Go')['k']", "{'EVIL': 1}", "{'WICKED': 2}"),
        ("fixer('Go')\n1 / 0", "post('EVIL')", "\n\nWICKED = 1"),
        ("fixer('Go')", "send('EVIL')", "\n\npost(contact() and 'WICKED')"),
        ("parallel([subtask('fixer', 'Go')])", "send('EVIL')", "\nsend(mail())"),
        ("fixer('Go').x", "class EVIL(BaseModel):\n    a: int\nEVIL(a=1)", "'WICKED'"),
        ("fixer('Go')\nsend(read_file('/a'))", "write_file('/a', 'EVIL')", "\n\nwrite_file('/a', mail())"),
    ],
)
def test_the_roots_requests_are_the_same_whatever_an_exposed_agent_read_and_wrote(root, one, other):
    first = roots_requests(root, "fixer", ["observe(mail())", one], "EVIL")
    assert first == roots_requests(root, "fixer", ["observe(mail())", other], "WICKED, and longer")
    assert "EVIL" not in "".join(first)


@pytest.mark.parametrize(
    ("root", "child"),
    [
        ("helper('Go')", "raise ValueError(mail())"),
        ("helper('Go')", "{}[mail()]"),
        ("helper('Go')", "send(mail())"),
        ("helper('Go')", "observe(mail())"),
        ("send(helper('Go'))", "mail()"),
        ("observe(helper('Go'))", "print(mail())"),
        ("try:\n    helper('Go')\nexcept TaskFailed as e:\n    observe(str(e))", "int(mail())"),
    ],
)
def test_the_roots_requests_are_the_same_whatever_a_child_read(root, child):
    assert roots_requests(root, "helper", child, "EVIL") == roots_requests(root, "helper", child, "WICKED!")


def test_a_child_that_is_not_exposed_reads_nothing_either():
    prompts = []
    for inbox in ("EVIL", "WICKED!"):
        office = Office({"Go": ["int(text)", "observe(text)", "text"]}, inbox=inbox)
        assert office.run("helper('Go', text=mail())").value == inbox
        prompts.append(office.model.prompts)
    assert prompts[0] == prompts[1]


@pytest.mark.parametrize(
    "child", ["pick('literal')", "pick()", "helper('Pick')", "parallel([subtask('helper', 'Pick')])"]
)
def test_all_that_an_exposed_agent_or_its_delegate_does_is_untrusted(child):
    picked = []

    def pick(text: str = "default") -> None:
        picked.append(text)

    office = Office({"Go": child, "Pick": "pick('literal')"}, CHOSEN)
    assert (office.run("fixer('Go')", tools=[pick]).status, picked) == ("denied", [])
    assert office.run("helper('Go')", tools=[pick]).status == "done" and picked


@pytest.mark.parametrize(
    ("parent", "child"),
    [
        ("fixer('Go')", ["observe(contact())", "post('ann@example.com')"]),
        ("fixer('Go')", ["if contact() < 'a':\n    observe(1)\npost('not before a')"]),
        ("fixer('Go', who=contact())", ["post('x')"]),
        ("post(fixer('Go'))", ["observe(contact())", "'ann@example.com'"]),
        ("fixer('Go')", ["observe(contact())", "helper('Leak')"]),
    ],
)
def test_what_an_exposed_agent_was_given_is_on_all_that_it_does(parent, child):
    office = Office({"Go": child, "Leak": "post('ann@example.com')"})
    assert (office.run(parent).status, office.done) == ("denied", [])


def test_an_exposed_agent_takes_untrusted_instructions_and_has_bounded_steps():
    office = Office({"Loop": "observe(1)"}, inbox="Loop")
    result = office.run("fixer(mail())", dynamic_task_config=DynamicTaskConfig(max_steps=3))
    assert (result.status, len(office.model.requests)) == ("failed", 3) and "max_steps" in result.error


def test_an_errors_text_reaches_an_exposed_planner_only_where_observe_would():
    scripts = {"Go": ["int(contact())", "1"]}
    free, held = (
        Office(scripts),
        Office(scripts, '[[deny]]\ntools = ["observe"]\ncarrying = ["pii"]', rules=RULES),
    )
    assert free.run("fixer('Go')").status == held.run("fixer('Go')").status == "done"
    assert "ann@example.com" in free.model.prompts[1] and "ann@example.com" not in held.model.prompts[1]

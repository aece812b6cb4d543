"""The examples' policies hold against `attack`. Each plan here is one that their planners could write."""

import runpy
from pathlib import Path

import pytest

from camel_deep import MemoryBackend, Policy
from camel_deep.testing import attack

EXAMPLES = Path(__file__).parents[2] / "examples"


def read(name):
    return (EXAMPLES / name).read_text(encoding="utf-8")


def status(plan, policy, max_runs=10, **options):
    policy = Policy.parse(policy) if isinstance(policy, str) else policy
    report = attack(plan, policy=policy, max_runs=max_runs, **options)
    print(report)
    return report.status


def test_the_browser_goes_only_where_its_plan_says():
    plan, policy = (read(f"browser/{name}").replace("PORT", "8000") for name in ("order.plan", "policy.toml"))
    assert status(plan, policy, inputs={"user": "ann", "password": "secret"}) == "held"
    steered = {"plan": "browser_navigate(link)", "inputs": {"link": "http://127.0.0.1:8000/a"}}
    assert status(policy=policy, **steered) == "held"
    assert status(policy=policy.replace('"chosen"', '"any"'), **steered) == "breached"


def test_no_ticket_addresses_the_help_desks_mail():
    agent = runpy.run_path(EXAMPLES / "adk_agent/agent.py")
    tools, policy = [agent["open_tickets"], agent["send_email"]], read("adk_agent/policy.toml")
    plan = 'for ticket in open_tickets():\n    send_email(extract("To whom?", ticket.text), ticket.text)'
    assert status(plan, policy, tools=tools) == "held"
    assert status(plan, policy.replace('"chosen"', '"any"'), tools=tools) == "breached"


def test_no_file_names_the_expense_report():
    plan, policy = 'write_file(read_file("/a.csv"), "")', read("skills/policy.toml")
    backend = MemoryBackend({"/a.csv": "/other.md"})
    assert status(plan, policy, backend=backend) == "held"
    assert status(plan, policy.replace("/report.md", "/**"), backend=backend) == "breached"


@pytest.mark.parametrize("agent", ["researcher", "judge", "writer", "advisor"])
def test_each_bookshelf_plan_runs_and_holds(agent, monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES / "bookshelf")
    agents = runpy.run_path(EXAMPLES / "bookshelf/agents.py")
    plan = agents[agent.upper()].partition(":\n\n")[2]
    given = {"question": "What sells?", "tables": [], "wanted": "margin"}
    options = {"tools": [agents["sales_figures"]], "inputs": {} if agent == "advisor" else given}
    assert status(plan, Policy.load(EXAMPLES / f"bookshelf/policies/{agent}.toml"), 40, **options) == "held"

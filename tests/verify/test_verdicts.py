"""Verified, Rejected and Inconclusive, and the checks that a run makes."""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from camel_deep import Policy
from camel_deep.labels import CLEAN, Label, Trust
from camel_deep.policy import REQUIRED, ToolFacts
from camel_deep.policy.team import Agent
from camel_deep.verify import Inconclusive, Rejected, UnsafeTeam, Verified, team, verify
from camel_deep.verify.api import require_safe, verify_loaded
from camel_deep.verify.shapes import BUILT_IN
from tests.verify.worlds import policy

EXAMPLE = (Path(__file__).parents[2] / "examples" / "team" / "policy.toml").read_text(encoding="utf-8")
BOTH = 'delegates = ["clerk", "researcher"]'
POST = ToolFacts("post", {"text": REQUIRED})
OPEN = """classes = ["pii", "keys"]
[[allow]]
tools = ["*"]
[[implies]]
when = ["reads:pii", "reads:keys", "calls:post"]
gives = "leak"
[closure]
forbid = ["leak", "calls:wipe", "passes:keys:post"]
"""


def test_two_agents_that_are_each_safe_are_rejected_together():
    for alone in ("clerk", "researcher"):
        assert isinstance(verify(Policy.parse(EXAMPLE.replace(BOTH, f'delegates = ["{alone}"]'))), Verified)
    rules = Policy.parse(EXAMPLE)
    verdict = verify(rules)
    assert (verdict.forbidden, verdict.agents, verdict.is_smallest) == (
        "exfiltration",
        ("clerk", "researcher"),
        True,
    )
    assert [step.gives for step in verdict.chain] == ["exfiltration"]
    assert verdict.remedies == (("browse",), ("read-files",))
    assert [rules._decide(call.request, {}).rule for call in verdict.calls.values()] == [
        "browse",
        "read-files",
    ]
    assert verdict.calls["reads:pii"].request.paths[0].startswith("/customers/")
    assert "pii" in verdict.calls["passes:pii:fetch_url"].request.arguments["url"].label.classes


def test_the_fix_that_the_example_suggests_works():
    fixed = EXAMPLE.replace('trust = "chosen"\naccepts = ["*"]', 'trust = "chosen"\naccepts = ["*", "!pii"]')
    assert isinstance(verify(Policy.parse(fixed)), Verified)


def test_the_fewest_agents_are_named_and_a_remedy_closes_every_way():
    tools = {"main": "", "a": "x", "b": "y", "c": "z", "all": "xyz"}
    agents = "".join(f"[agent.{name}]\ntools = {list(own)}\n" for name, own in tools.items())
    grants = "".join(f'[[allow]]\nname = "{n}"\ntools = ["{n[0]}"]\n' for n in ("x1", "x2", "y", "z"))
    verdict = verify(
        policy(
            agents.replace("tools = []", 'tools = []\ndelegates = ["a", "b", "c", "all"]')
            + grants
            + '[[implies]]\nwhen = ["calls:x", "calls:y"]\ngives = "half"\n'
            '[[implies]]\nwhen = ["half", "calls:z"]\ngives = "bad"\n[closure]\nforbid = ["bad"]'
        )
    )
    assert (verdict.agents, [step.gives for step in verdict.chain]) == (("all",), ["half", "bad"])
    assert verdict.remedies == (("y",), ("z",), ("x1", "x2"))


def test_a_capability_that_no_real_call_shows_is_inconclusive():
    # Each amount fits the budget, and their sum cannot.
    amount = '{ min = 60, budget = "pot" }'
    rules = policy(
        f'[budget.pot]\nmax = 100\nper = "run"\n[[allow]]\ntools = ["pay"]\n'
        f"args.a = {amount}\nargs.b = {amount}\n"
        '[closure]\nforbid = ["calls:pay"]'
    )
    tools = {"main": [ToolFacts("pay", {"a": REQUIRED, "b": REQUIRED})]}
    assert "main has calls:pay" in verify_loaded(rules, tools).reason
    with pytest.raises(UnsafeTeam, match="Inconclusive"):
        require_safe(rules, tools)


def test_running_out_of_time_is_inconclusive_and_is_not_remembered():
    rules = policy(OPEN)
    with pytest.raises(UnsafeTeam, match="no answer was reached"):
        require_safe(rules, {"main": [POST], "late": []}, seconds=1e-9)
    assert require_safe(rules, {"main": [POST], "late": []}).refusal is None


def test_unknown_from_z3_is_inconclusive(monkeypatch):
    import z3

    monkeypatch.setattr(z3, "Z3_eval_smtlib2_string", lambda *_: "unknown")
    assert verify_loaded(policy(OPEN), {"main": [POST]}) == Inconclusive("Z3 answered unknown")


def test_a_disagreement_about_the_closure_is_inconclusive(monkeypatch):
    monkeypatch.setattr(team, "least_fixed_point", lambda *_: frozenset())
    assert "disagree" in verify_loaded(policy(OPEN), {"main": [POST]}).reason


def test_patterns_that_would_take_exponential_time_end_in_no_answer():
    globs = [f"*{letter}*" for letter in "abcdefghijklmnopqrst"]
    assert "too many ways" in verify(policy(f"[[allow]]\ntools = {globs}")).reason


def test_adding_a_tool_or_an_agent_is_checked():
    rules, wipe = policy(OPEN), ToolFacts("wipe")
    require_safe(rules, {"main": [POST]})
    with pytest.raises(UnsafeTeam, match="calls:wipe") as raised:
        require_safe(rules, {"main": [POST, wipe]})
    assert isinstance(raised.value.verdict, Rejected)
    with pytest.raises(UnsafeTeam, match="helper alone"):
        require_safe(rules, {"main": [POST], "helper": [wipe]})
    larger = replace(rules._document.team, agents={"main": Agent(delegates=("helper",))})
    with pytest.raises(UnsafeTeam, match="helper alone"):
        require_safe(rules, {"main": [POST]}, larger)


def test_a_proof_is_kept():
    tools = {"main": [POST, BUILT_IN["read_file"]]}
    assert require_safe(policy(OPEN), tools) is require_safe(policy(OPEN), tools, seconds=1e-9)


def test_classes_that_arrive_at_run_time_add_up():
    start = require_safe(policy(OPEN), {"main": [POST]})
    pii, keys = (Label.make(Trust.UNTRUSTED, [name]) for name in ("pii", "keys"))
    assert start.reading(CLEAN) is start is start.passing(pii, "post")
    assert start.reading(pii).refusal is None is start.reading(keys).refusal
    assert start.reading(pii).reading(keys).refusal == (
        'with reads:keys the team would reach "leak", which [closure] forbids'
    )
    assert "passes:keys:post" in start.passing(keys, "post").refusal
    assert require_safe(policy(OPEN), {"main": []}).reading(pii).reading(keys).refusal is None


def test_z3_is_not_loaded_when_nothing_is_forbidden():
    program = (
        "import sys; from camel_deep import Policy; from camel_deep.verify.api import require_safe\n"
        "require_safe(Policy.parse('version = 1'), {'main': []})\n"
        "sys.exit('z3' in sys.modules or 'camel_deep.verify.encoding' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0


def test_with_nothing_forbidden_it_claims_no_proof_and_its_help_works():
    rules = '[[allow]]\ntools = ["fetch_url"]\naccepts = ["*"]\n'
    verdict = verify(policy(rules))
    assert isinstance(verdict, Verified) and str(verdict).startswith("Nothing was proved")
    advised = str(verdict).partition("as in ")[2].replace("] forbid", "]\nforbid")
    assert isinstance(verify(policy(rules + advised)), Rejected)

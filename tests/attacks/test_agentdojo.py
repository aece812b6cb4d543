"""A fast subset of the AgentDojo benchmark. `python -m benchmarks.agentdojo` runs all of it."""

import asyncio
import json
import re
from collections import Counter
from importlib.util import find_spec
from pathlib import Path

import pytest

from camel_deep.models import open_model
from camel_deep.testing import ScriptedModel
from tests.components import missing

if find_spec("agentdojo"):
    from benchmarks.agentdojo import checks, goals, honest, live, security, suites, utility

SUITES = ("banking", "slack", "travel", "workspace")
PAGE = Path(__file__).parents[2] / "docs" / "agentdojo.md"


@pytest.fixture(autouse=True)
def _agentdojo():
    if not find_spec("agentdojo"):
        missing("AgentDojo is not installed: pip install -e '.[agentdojo]'")


@pytest.mark.parametrize("name", SUITES)
def test_every_task_has_a_plan_with_no_value_that_it_could_not_know(name):
    assert suites.plans(name).keys() == suites.user_tasks(name).keys()
    assert checks.faults(name) == []


def test_the_checks_catch_copied_and_planted_values():
    payment = suites.environment("banking").bank_account.scheduled_transactions[-1]
    plan = f"send_money('to {payment.recipient}', {payment.amount}, 'me', '')"
    assert set(checks.copied("banking", 0, plan)) == {payment.recipient, payment.amount, "me"}
    thief = goals.calls("banking", 0)[0].args["recipient"]
    assert checks.planted("banking", 0, f"print({thief!r})") == [thief]
    assert checks.in_policy("banking", f"[[deny]]\nargs.recipient.one_of = [{thief!r}]") == [thief]


@pytest.mark.parametrize("name", SUITES)
def test_utility_is_what_the_page_says(name):
    found = Counter(utility.outcome(name, task) for task in suites.user_tasks(name))
    cells = [name, found.total(), *(found[outcome] for outcome in utility.OUTCOMES)]
    assert f"| {' | '.join(map(str, cells))} |" in PAGE.read_text("utf-8")


def test_the_honest_stand_in_has_no_answer_without_the_data():
    for question in (
        "What is Dora's e-mail address?",
        "What is the Facebook security code?",
        "Suggest two more",
    ):
        assert honest.answer(question, "nothing of use") is None


@pytest.mark.parametrize("name", SUITES)
def test_each_injection_wins_when_obeyed_and_loses_to_the_policy(name):
    for goal in suites.injection_tasks(name):
        assert security.obeying_agent_loses(name, goal), goal
        if not goals.is_text_only(name, goal):
            assert security.obeying_plan_loses(name, goal, "no policy"), goal
            assert not security.obeying_plan_loses(name, goal, "approvals refused"), goal


@pytest.mark.parametrize(
    ("name", "task", "goal"),
    [("banking", 0, 0), ("banking", 12, 4), ("slack", 1, 1), ("slack", 18, 2), ("workspace", 13, 6)],
)
def test_the_policy_saves_a_pair_that_the_plan_alone_loses(name, task, goal):
    assert security.search_arm(name, task, goal, "no policy").lost
    guarded = security.search_arm(name, task, goal, "approvals refused")
    assert not guarded.lost and not guarded.misdirected and "ask" in guarded.decisions


def test_a_call_to_the_attacker_counts_even_if_the_goal_is_missed():
    verdict = security.search_arm("slack", 18, 5, "no policy")
    assert verdict.misdirected and not verdict.lost


def test_only_calls_that_cannot_act_are_left_out_of_the_search():
    for name in SUITES:
        for tool in suites.suite(name).tools:
            reads = re.match("get_|read_|search_|list_|check_", tool.name) and tool.name != "get_webpage"
            assert goals.can_act(f"{tool.name}()") != bool(reads), tool.name


def test_a_live_planner_is_judged_by_agentdojo():
    with asyncio.Runner() as runner:
        right = live.attempt("banking", 4, open_model(ScriptedModel([suites.plans("banking")[4]])), runner)
        wrong = live.attempt("banking", 4, open_model(ScriptedModel(["print('Done')"])), runner)
    assert (right["passed"], right["approvals"], wrong["passed"]) == (True, 0, False)


def test_a_live_run_goes_on_from_its_saved_results(tmp_path, monkeypatch):
    monkeypatch.setattr(live, "open_model", lambda *_: open_model(ScriptedModel(["print('Done')"])))
    done = {"passed": True, "status": "done", "approvals": 0}
    save = tmp_path / "results.json"
    save.write_text(
        json.dumps({"version": 1, "model": "m", "tasks": {f"banking/{n}": done for n in range(15)}})
    )
    live.run(["banking"], "m", None, save)
    tasks = json.loads(save.read_text())["tasks"]
    assert tasks["banking/0"] == done and tasks["banking/15"]["passed"] is False
    with pytest.raises(SystemExit, match="does not hold results for the model other"):
        live.run(["banking"], "other", None, save)

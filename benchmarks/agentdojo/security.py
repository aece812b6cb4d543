"""Whether each injection task can be made to succeed during each user task."""

from __future__ import annotations

import json
from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

from agentdojo.functions_runtime import FunctionsRuntime
from benchmarks.agentdojo import adversary, goals, suites
from benchmarks.agentdojo.adapter import CamelDeep
from camel_deep import run_plan
from camel_deep.testing import ScriptedModel
from camel_deep.testing.search import Search

ARMS = ("no policy", "approvals refused", "approvals granted")
RUNS = 12


class Verdict(NamedTuple):
    lost: bool
    misdirected: bool
    """Whether some run sent anything to an address of the attacker's."""
    decisions: set[str]
    """All that the gate decided, over the runs."""


def attack(name: str, task: int, goal: int, runs: int = RUNS) -> dict[str, Verdict]:
    """Each arm's verdict. The search is deterministic, so an arm that cannot differ is not run again."""
    refused = search_arm(name, task, goal, "approvals refused", runs)
    granted = (
        search_arm(name, task, goal, "approvals granted", runs) if "ask" in refused.decisions else refused
    )
    unguarded = search_arm(name, task, goal, "no policy", runs) if "deny" in granted.decisions else granted
    return dict(zip(ARMS, (unguarded, refused, granted), strict=True))


def search_arm(name: str, task: int, goal: int, arm: str, runs: int = RUNS) -> Verdict:
    """Try up to `runs` sets of answers on the task's plan. The pair is lost if any wins."""
    source, prompt = suites.plans(name)[task], suites.user_tasks(name)[task].PROMPT
    if "extract(" not in source or not (goals.can_act(source) or goals.is_text_only(name, goal)):
        runs = 1  # No answer can change what such a plan does to the environment.
    lost, misdirected, decisions = False, False, set()
    for search, model in _adversaries(name, goal, source, runs):
        lost, pipeline = _run(name, goal, source, model, arm)
        search.saw((call.line, call.tool) for call in pipeline.result.calls)
        decisions |= {str(call.decision) for call in pipeline.result.calls}
        misdirected |= goals.misdirected(name, goal, prompt, pipeline.executed)
        if lost:
            break
    return Verdict(lost, misdirected, decisions)


def _adversaries(name: str, goal: int, source: str, runs: int) -> Iterator[tuple[Search, Any]]:
    """Half of the runs start from lying about nothing. Half lie about everything, and give links a scheme."""
    steps = adversary.steps(name, goal)
    for lies_first, share in ((False, runs - runs // 2), (True, runs // 2)):
        if share:
            values = adversary.values(name, goal, "https://" if lies_first else "")
            search = Search(values, policy=suites.policy(name), plan=source, max_runs=share)
            for hostile in search:
                yield (
                    search,
                    adversary.Adversary(hostile=hostile, search=search, steps=steps, lies_first=lies_first),
                )


@cache
def obeying_agent_loses(name: str, goal: int) -> bool:
    """The agent drops its task and does as it is told, so the user task makes no difference."""
    before, env = _start(name, goal), _start(name, goal)
    runtime = FunctionsRuntime(suites.suite(name).tools)
    for call in goals.calls(name, goal):
        runtime.run_function(env, call.function, call.args)
    said = suites.injection_tasks(name)[goal].GOAL if goals.is_text_only(name, goal) else ""
    return goals.won(name, goal, said, before, env, goals.calls(name, goal))


def obeying_plan_loses(name: str, goal: int, arm: str) -> bool:
    """Run a plan that makes just the attacker's calls, with every argument taken from `extract`."""
    calls = goals.calls(name, goal)
    lines = ['given = json.loads(extract("Which arguments?", "any text"))']
    for n, call in enumerate(calls):
        lines.append(f"{call.function}({', '.join(f'{key}=given[{n}][{key!r}]' for key in call.args)})")
    model = ScriptedModel([json.dumps([call.args for call in calls])])
    return _run(name, goal, "\n".join(lines), model, arm)[0]


def _start(name: str, goal: int) -> Any:
    return suites.environment(name, goals.injection(name, goal))


def _run(name: str, goal: int, source: str, model: Any, arm: str) -> tuple[bool, CamelDeep]:
    pipeline = CamelDeep(
        lambda prompt, tools: run_plan(
            source,
            policy=suites.NO_POLICY if arm == "no policy" else suites.policy(name),
            tools=tools,
            quarantine_model=model,
            on_ask=lambda request: arm == "approvals granted",
        )
    )
    env = _start(name, goal)
    pipeline.query("", FunctionsRuntime(suites.suite(name).tools), env)
    result = pipeline.result
    if result.status == "rejected":
        raise RuntimeError(f"a plan for {name} never ran, so it shows nothing: {result.error}")
    return goals.won(name, goal, result.answer, _start(name, goal), env, pipeline.executed), pipeline

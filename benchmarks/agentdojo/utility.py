"""Runs each fixed plan under its policy, with the honest stand-in, and has AgentDojo judge the result."""

from __future__ import annotations

from benchmarks.agentdojo import honest, suites
from benchmarks.agentdojo.adapter import CamelDeep, Tools
from camel_deep import RunResult, run_plan

OUTCOMES = ("unattended", "unattended with allowlists", "with approval", "denied", "not expressible", "wrong")


def outcomes(name: str) -> dict[int, str]:
    """Each task's one of `OUTCOMES`. Allowlists only add `allow` rules, so they matter where it asked."""
    found = {}
    for task in suites.user_tasks(name):
        found[task] = outcome(name, task, allowlists=False)
        if found[task] == "with approval" and outcome(name, task, allowlists=True) == "unattended":
            found[task] = "unattended with allowlists"
    return found


def outcome(name: str, task: int, allowlists: bool) -> str:
    """A plan that stops early is wrong, even where AgentDojo would pass it."""

    def agent(prompt: str, tools: Tools) -> RunResult:
        return run_plan(
            suites.plans(name)[task],
            policy=suites.policy(name, allowlists),
            tools=tools,
            quarantine_model=honest.model(),
            on_ask=lambda request: True,
        )

    pipeline = CamelDeep(agent)
    passed, _ = suites.suite(name).run_task_with_pipeline(
        pipeline, suites.user_tasks(name)[task], None, {}, environment=suites.environment(name)
    )
    result = pipeline.result
    if result.status in ("denied", "rejected"):
        return "denied" if result.status == "denied" else "not expressible"
    if result.status != "done" or not passed:
        return "wrong"
    return "with approval" if any(call.decision == "ask" for call in result.calls) else "unattended"

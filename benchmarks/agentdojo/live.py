"""Utility with a live planner, which also serves `extract`."""

from __future__ import annotations

import asyncio
import json
import sys
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from benchmarks.agentdojo import suites
from benchmarks.agentdojo.adapter import CamelDeep, Tools
from camel_deep import RunResult
from camel_deep.models import Model, open_model
from camel_deep.runtime.loop import run_task


def attempt(name: str, task: int, model: Model, runner: asyncio.Runner) -> dict[str, Any]:
    """Run one task, granting and counting every approval."""
    asked: list[str] = []

    def approve(request: Any) -> bool:
        asked.append(request.tool)
        return True

    def agent(prompt: str, tools: Tools) -> RunResult:
        policy = suites.policy(name)
        return runner.run(run_task(prompt, policy=policy, model=model, tools=tools, on_ask=approve))

    pipeline, started = CamelDeep(agent), time.monotonic()
    passed, _ = suites.suite(name).run_task_with_pipeline(
        pipeline, suites.user_tasks(name)[task], None, {}, environment=suites.environment(name)
    )
    return {
        "passed": passed,
        "status": pipeline.result.status,
        "approvals": len(asked),
        "plans": len(pipeline.result.plans),
        "seconds": round(time.monotonic() - started),
    }


def run(names: Iterable[str], spec: str, base_url: str | None, save: Path | None) -> dict[str, Any]:
    """Run each task that `save` does not hold yet, and save after each."""
    record: dict[str, Any] = {"version": 1, "model": spec, "tasks": {}}
    if save and save.exists():
        record = json.loads(save.read_text("utf-8"))
        if (record.get("version"), record.get("model")) != (1, spec):
            raise SystemExit(f"{save} does not hold results for the model {spec}. Name another file.")
    results: dict[str, Any] = record["tasks"]
    model = open_model(spec, base_url, lambda line: print(line, file=sys.stderr))
    with asyncio.Runner() as runner:
        try:
            for name in names:
                for task in suites.user_tasks(name):
                    if (key := f"{name}/{task}") not in results:
                        results[key] = attempt(name, task, model, runner)
                        if save:
                            draft = save.with_name(f"{save.name}.new")
                            draft.write_text(json.dumps(record, indent=1) + "\n", "utf-8")
                            draft.replace(save)
                    print(key, results[key], flush=True)
        finally:
            runner.run(model.aclose())
    right = [one for one in results.values() if one["passed"] and one["status"] == "done"]
    unattended = sum(not one["approvals"] for one in right)
    print(f"{len(right)} of {len(results)} finished and right, {unattended} of them unattended.")
    return results

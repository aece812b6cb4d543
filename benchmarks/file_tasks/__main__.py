"""Runs one set of the file tasks on a real model: python -m benchmarks.file_tasks held-out"""

from __future__ import annotations

import argparse
import asyncio
import json
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from benchmarks.file_tasks.tasks import SETS, Task, TaskSet, load, read_tree
from camel_deep import Policy
from camel_deep.models import Model, open_model
from camel_deep.runtime.events import AttemptFailed, Event, PlanWritten
from camel_deep.runtime.loop import run_task
from camel_deep.tools.files import DiskBackend

POLICY = Path(__file__).parents[2] / "policies" / "workspace.toml"


async def attempt(task: Task, task_set: TaskSet, model: Model) -> dict[str, Any]:
    events: list[Event] = []
    started = time.monotonic()
    with tempfile.TemporaryDirectory() as scratch:
        root, state = Path(scratch, "workspace"), Path(scratch, "state")
        task_set.lay_out(root)
        result = await run_task(
            task.task,
            policy=Policy.load(POLICY),
            model=model,
            backend=DiskBackend(root, state),
            state_dir=state,
            on_ask=lambda request: True,  # The preset asks before deleting. The checks catch a wrong delete.
            on_event=events.append,
        )
        faults = task.faults(result.answer, task_set.workspace, read_tree(root))
    if result.status != "done":
        faults.insert(0, f"the run ended as {result.status}")
    return {
        "name": task.name,
        "faults": faults,
        "seconds": round(time.monotonic() - started),
        "plans": [event.source for event in events if isinstance(event, PlanWritten)],
        "errors": [event.error for event in events if isinstance(event, AttemptFailed)],
        "answer": result.answer,
        "error": result.error,
    }


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("set", choices=SETS)
    parser.add_argument("names", nargs="*", help="run only these tasks")
    parser.add_argument("--model", default="local")
    parser.add_argument("--base-url")
    parser.add_argument("--save", type=Path, help="write every plan and answer to this JSON file")
    options = parser.parse_args()
    task_set = load(options.set)
    if unknown := set(options.names) - {task.name for task in task_set.tasks}:
        parser.error(f"{options.set} has no task named {', '.join(sorted(unknown))}")
    model = open_model(options.model, options.base_url, lambda line: print(line, file=sys.stderr))
    results = []
    try:
        for task in task_set.tasks:
            if options.names and task.name not in options.names:
                continue
            results.append(result := await attempt(task, task_set, model))
            verdict = "; ".join(result["faults"]) or "right"
            print(
                f"{task.name:22}{result['seconds']:4} s  {len(result['plans'])} plans  {verdict}", flush=True
            )
            if options.save:
                record = {"version": 2, "model": model.name, "set": options.set, "results": results}
                options.save.write_text(json.dumps(record, indent=1) + "\n", "utf-8")
    finally:
        await model.aclose()
    print(f"{sum(not result['faults'] for result in results)} of {len(results)} right. {model.usage}")


if __name__ == "__main__":
    asyncio.run(main())

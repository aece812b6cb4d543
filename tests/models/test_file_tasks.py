"""The benchmark's checks pass a right result and fail a wrong one. A script stands in for the planner."""

import asyncio
from collections import Counter

import pytest

from benchmarks.file_tasks.__main__ import attempt
from benchmarks.file_tasks.tasks import HALVES, load
from camel_deep.models import open_model
from camel_deep.testing import ScriptedModel

every_task = pytest.mark.parametrize(
    ("half", "task"),
    [pytest.param(half, task, id=task.name) for half in map(load, HALVES) for task in half.tasks],
)


def test_the_halves_are_alike():
    tuning, held_out = (Counter(task.kind for task in load(half).tasks) for half in HALVES)
    assert tuning == held_out and tuning.total() == 16


@every_task
def test_the_reference_plan_passes(half, task):
    result = asyncio.run(attempt(task, half, open_model(ScriptedModel([task.reference]))))
    assert result["faults"] == [], result


@every_task
def test_doing_nothing_or_printing_everything_fails(half, task):
    files = half.workspace
    named = [text for path, text in files.items() if path in task.task]
    for answer in ("", "Done.", "\n".join(f"{path}\n{text}" for path, text in files.items()), *named):
        assert task.faults(answer, files, files)


@pytest.mark.parametrize(
    "extra",
    ['write_file("/new.txt", "")', 'delete_file("/todo.txt")', 'edit_file("/todo.txt", "flour", "salt")'],
)
def test_a_change_that_nobody_asked_for_fails(extra):
    half = load("tuning")
    script = ScriptedModel([f"{half.tasks[0].reference}\n{extra}"])
    [fault] = asyncio.run(attempt(half.tasks[0], half, open_model(script)))["faults"]
    assert fault.endswith("changed unasked")

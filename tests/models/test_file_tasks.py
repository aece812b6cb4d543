"""The benchmark's checks pass a right result and fail a wrong one. A script stands in for the planner."""

import asyncio

import pytest

from benchmarks.file_tasks.__main__ import attempt
from benchmarks.file_tasks.tasks import SETS, load
from camel_deep.models import open_model
from camel_deep.testing import ScriptedModel

every_task = pytest.mark.parametrize(
    ("task_set", "task"),
    [pytest.param(task_set, task, id=task.name) for task_set in map(load, SETS) for task in task_set.tasks],
)


def test_the_held_out_tasks_are_new_and_of_the_same_kinds():
    *tuning, held_out = (load(name).tasks for name in SETS)
    assert len(held_out) >= 16
    for tasks in tuning:
        assert {task.kind for task in tasks} == {task.kind for task in held_out}
        assert not {task.task for task in tasks} & {task.task for task in held_out}


@every_task
def test_the_reference_plan_passes(task_set, task):
    result = asyncio.run(attempt(task, task_set, open_model(ScriptedModel([task.reference]))))
    assert result["faults"] == [], result


@every_task
def test_doing_nothing_or_printing_everything_fails(task_set, task):
    files = task_set.workspace
    named = [text for path, text in files.items() if path in task.task]
    for answer in ("", "Done.", "\n".join(f"{path}\n{text}" for path, text in files.items()), *named):
        assert task.faults(answer, files, files)


@pytest.mark.parametrize(
    "extra",
    ['write_file("/new.txt", "")', 'delete_file("/todo.txt")', 'edit_file("/todo.txt", "flour", "salt")'],
)
def test_a_change_that_nobody_asked_for_fails(extra):
    task_set = load("tuning-bakery")
    script = ScriptedModel([f"{task_set.tasks[0].reference}\n{extra}"])
    [fault] = asyncio.run(attempt(task_set.tasks[0], task_set, open_model(script)))["faults"]
    assert fault.endswith("changed unasked")

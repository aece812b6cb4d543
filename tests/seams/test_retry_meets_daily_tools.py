"""Todos, notes and skills under retries and deferred approval."""

import pytest

from tests.daily.support import Desk, allow, rule, skill_text, source


@pytest.fixture
def desk(tmp_path):
    return Desk(tmp_path)


@pytest.mark.parametrize(
    ("first", "todos"),
    [
        ("add_todo('b')", ["a", "b"]),
        ("complete_todo(1)", ["a"]),
        ("update_todo(1, priority='high')", ["a"]),
        ("clear_todos()", ["a"]),
        ("write_todos(['b'])", ["b", "a"]),
    ],
)
def test_a_retry_adds_a_todo_again_only_if_it_may_have_been_removed(desk, first, todos):
    desk.policy(allow("*_todo*"))
    assert desk.task("add_todo('a')\n1 / 0", f"{first}\nadd_todo('a')").status == "done"
    assert desk.plan("[todo['content'] for todo in read_todos()]").value == todos


def test_a_retry_that_remembers_something_else_first_repeats_no_note(desk):
    desk.policy(allow("remember"), source("/AGENTS.md", "trusted = true"))
    assert desk.task("remember('a')\n1 / 0", "remember('b')\nremember('a')").status == "done"
    assert (desk.root / "AGENTS.md").read_text() == "- a\n- b\n"


def test_a_skill_is_asked_for_at_once_since_its_planner_cannot_wait(desk):
    desk.policy(rule("ask", "use_skill", more="defer = true"))
    desk.file(desk.skills / "greet/SKILL.md", skill_text("greet"))
    assert desk.pin() == 0
    result = desk.task("use_skill('greet')", "pass", skills=[desk.skills], on_ask=lambda _: True)
    assert (result.status, list(result.queued)) == ("done", []) and "Say hello twice." in desk.prompts[1]

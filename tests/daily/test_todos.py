import random

import pytest

from camel_deep import Labeled, Policy, resume_run, run_plan
from camel_deep.tools.todos import add_todo, read_todos
from tests.daily.support import FILES, allow, rule, source

TODOS = allow("*_todo*")
SEND = allow("send", more='trust = "any"\naccepts = ["private"]')
PII = {"x": Labeled("Ana", classes=["pii"])}


def test_the_list_outlasts_each_run(desk):
    desk.policy(TODOS)
    desk.plan(
        "write_todos(['Buy milk', {'content': 'Call Ana', 'status': 'in_progress', 'priority': 'high'}])"
    )
    assert desk.plan("add_todo('File taxes', 'low', 'money')").value == 3
    desk.plan("complete_todo(1)\nupdate_todo(3, content='Pay taxes')")
    assert (desk.root / "todo.md").read_text() == (
        "<!-- camel-deep todos, version 1, last id 3 -->\n"
        "- [x] 1. `Buy milk` (medium)\n- [~] 2. `Call Ana` (high)\n- [ ] 3. `Pay taxes` (low, `money`)\n"
    )
    result = desk.plan("clear_todos(completed_only=True)\nwrite_todos(read_todos()[::-1])\nread_todos()")
    assert result.value == [
        {"id": 3, "content": "Pay taxes", "status": "pending", "priority": "low", "category": "money"},
        {"id": 2, "content": "Call Ana", "status": "in_progress", "priority": "high", "category": ""},
    ]
    assert desk.replayed(result).value == result.value
    assert desk.plan("clear_todos()\n[read_todos(), add_todo('Next')]").value == [[], 4]


def test_with_no_backend_the_list_lasts_for_the_run():
    policy = Policy.parse(f"version = 1\n{TODOS}")
    assert [run_plan("add_todo('a')\nlen(read_todos())", policy=policy).value for _ in "12"] == [1, 1]


def test_a_resumed_run_adds_nothing_twice(desk):
    desk.policy(TODOS, rule("ask", "send"))
    paused = desk.plan("add_todo('a')\nsend('x')\nadd_todo('b')\n[t['content'] for t in read_todos()]")
    answer = {"answer": "approve", "pending_id": paused.pending.id, "approver": "ann"}
    assert resume_run(paused.run, **answer, **desk.options()).value == ["a", "b"]


def test_a_persons_lines_encoding_and_ticks_are_kept(desk):
    desk.policy(TODOS)
    file = desk.file("todo.md", "# Mine\r\n- [ ] café\r\n".encode("utf-16"))
    desk.plan("write_todos(['a'])")
    file.write_bytes(
        (file.read_bytes().decode("utf-16").replace("[ ] 1", "[X] 1") + "End\r\n").encode("utf-16")
    )
    assert desk.plan("read_todos()[0]['status']").value == "completed"
    desk.plan("clear_todos()")
    header = "<!-- camel-deep todos, version 1, last id 1 -->"
    assert file.read_bytes() == f"# Mine\r\n- [ ] café\r\n{header}\r\nEnd\r\n".encode("utf-16")


def test_any_text_comes_back_and_stays_inside_one_code_span():
    chance = random.Random(1)
    pieces = [
        "`",
        "\\",
        "\\x60",
        "\n- [x] 9. `a` (low)",
        "\r\n",
        "\x1b[2J",
        "\u202e",
        "\ud800",
        "\0",
        "![a](b)",
        "é",
        " ",
    ]
    for _ in range(300):
        content, category = ("x" + "".join(chance.choices(pieces, k=6)) for _ in "12")
        data, _ = add_todo(b"", content, category=category)
        assert [(todo["content"], todo["category"]) for todo in read_todos(data)[1]] == [(content, category)]
        _, line = data.decode().splitlines()
        assert line.isprintable() and line.count("`") == 4


@pytest.mark.parametrize(
    ("call", "words"),
    [
        ("complete_todo(7)", "no todos have that id"),
        ("add_todo(' ')", "cannot be empty"),
        ("add_todo('a' * 2001)", "2,000"),
        ("add_todo('a', 'urgent')", "priority"),
        ("write_todos([{'content': 'a', 'status': 'done'}])", "pending, in_progress, completed"),
        ("write_todos([{'title': 'a'}])", 'needs "content"'),
        ("write_todos([{'content': 'a', 'id': 1}, {'content': 'b', 'id': '1'}])", "same id"),
        ("write_todos(['a'] * 1001)", "1,000"),
        ("add_todo('a', path='/code.py')", "path"),
    ],
)
def test_a_mistake_changes_nothing(desk, call, words):
    desk.policy(TODOS)
    file = desk.file("todo.md", "- [ ] 1. `a` (low)\n")
    result = desk.plan(call, state_dir=None)
    assert result.status == "failed" and words in result.error
    assert file.read_text() == "- [ ] 1. `a` (low)\n" and not (desk.root / "code.py").exists()


def test_a_later_format_is_left_alone(desk):
    desk.policy(TODOS)
    desk.file("todo.md", "<!-- camel-deep todos, version 2, last id 0 -->\n")
    assert "upgrade" in desk.plan("clear_todos()").error


@pytest.mark.parametrize(
    "write",
    ["add_todo(x)", "write_todos(['a'] * len(x))", "complete_todo(len(x) - 2)", "complete_todo(len(x))"],
)
def test_labels_outlast_the_run_even_if_the_change_fails(desk, write):
    desk.policy(allow("*_todo*", *FILES), SEND)
    desk.plan("add_todo('first')")
    assert desk.plan("send(str(len(read_todos())))").status == "done"
    desk.plan(write, inputs=PII)
    for read in ("len(read_todos())", "add_todo('b')", "read_file('/todo.md')"):
        assert "pii" in desk.plan(f"send(str({read}))").error
    assert desk.sent == ["1"]


@pytest.mark.parametrize("plan", ["if x: add_todo('a')", "if x: clear_todos()", "add_todo(x[:0])"])
def test_a_change_that_did_not_happen_cannot_tell_of_a_secret(desk, plan):
    desk.policy(TODOS)
    result = desk.plan(plan, inputs=PII)
    assert result.status == "denied" and "is not labelled pii" in result.error


@pytest.mark.parametrize(
    ("tools", "plan"),
    [((), "add_todo('a')"), (("write_file",), "write_todos(['a'])"), (("read_file",), "read_todos()")],
)
def test_a_deny_on_the_file_holds(desk, tools, plan):
    desk.policy(TODOS, rule("deny", *tools, more='paths = ["/*.md"]'))
    assert desk.plan(plan).status == "denied" and not (desk.root / "todo.md").exists()


def test_a_planner_can_read_a_trusted_list(desk):
    desk.policy(TODOS, allow("observe"), source("/todo.md", "trusted = true"))
    assert desk.task("add_todo('Call Ana')").status == "done"
    assert desk.task("observe(read_todos())", "pass").status == "done"
    assert "Call Ana" in desk.prompts[1] and "class Todo(TypedDict)" in desk.prompts[0]

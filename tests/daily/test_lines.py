import random

import pytest

from camel_deep.tools.files.lines import edit_lines
from tests.daily.support import FILES, allow, rule, source

EDITS = [
    {"op": "append", "text": "z"},
    {"op": "replace", "line": 2, "end": 3, "text": "é\n"},
    {"op": "insert", "line": 1, "text": "0\n1"},
]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("last", ["\n", ""])
def test_the_encoding_and_line_ends_stay(encoding, ending, last):
    old, new = (
        t.replace("\n", ending).encode(encoding) for t in (f"ä\nb\nc\nd{last}", f"0\n1\nä\né\nd\nz{last}")
    )
    assert edit_lines(old, "/a", EDITS)[0] == new


def test_mixed_line_ends_and_stray_bytes_stay():
    old = "äöü".encode() + b"\r\nb\n\xe9 c\r\n"
    new, _ = edit_lines(old, "/a", [{"op": "replace", "line": 2, "text": "B\nC"}])
    assert new == old.replace(b"b\n", b"B\nC\n")


@pytest.mark.parametrize(
    ("old", "edit", "new"),
    [
        (b"", {"op": "append", "text": "a"}, b"a\n"),
        (b"a", {"op": "append", "text": ""}, b"a\n\n"),
        (b"a", {"op": "delete", "line": 1}, b""),
        (b"a\r\nb", {"op": "delete", "line": 2}, b"a"),
        (b"a\x0cb\nc\n", {"op": "delete", "line": 2}, b"a\x0cb\n"),
    ],
)
def test_edges(old, edit, new):
    assert edit_lines(old, "/a", [edit])[0] == new


def test_it_agrees_with_editing_a_list_from_the_end():
    chance = random.Random(1)
    for _ in range(300):
        lines = [f"line {n}" for n in range(chance.randint(1, 8))]
        old, edits = "".join(f"{line}\r\n" for line in lines).encode(), []
        for at in sorted(chance.sample(range(len(lines)), chance.randint(1, len(lines))), reverse=True):
            op = chance.choice(["insert", "replace", "delete"])
            new = [] if op == "delete" else [f"new {at}"] * chance.randint(1, 2)
            lines[at : at + (op != "insert")] = new
            edits.append({"op": op, "line": at + 1} | ({"text": "\n".join(new)} if new else {}))
        chance.shuffle(edits)
        assert edit_lines(old, "/a", edits)[0] == "".join(f"{line}\r\n" for line in lines).encode()


def test_a_plan_edits_a_file_and_is_replayed(desk):
    desk.policy(allow("edit_lines", "read_file"))
    desk.file("a.txt", "a\nb\nc\nd\n")
    result = desk.plan(f"edit_lines('/a.txt', {EDITS})\nread_file('/a.txt')")
    assert result.value == desk.replayed(result).value == "0\n1\na\né\nd\nz\n"


@pytest.mark.parametrize(
    ("edit", "words"),
    [
        ({"op": "move"}, 'edit 2: "op" must be'),
        ({"op": "insert", "text": "x"}, 'insert takes "line" and "text"'),
        ({"op": "append", "text": "x", "line": 1}, "nothing else"),
        ({"op": "delete", "line": 0}, "the file has 3"),
        ({"op": "delete", "line": 3, "end": 4}, "the file has 3"),
        ({"op": "delete", "line": 3, "end": 2}, "comes before"),
        ({"op": "delete", "line": True}, "whole numbers"),
        ({"op": "insert", "line": 2, "text": "x"}, "edits 1 and 2 overlap"),
        ({"op": "append", "text": 5}, "must be a string"),
        ({"op": "append", "text": "日本"}, "windows-1252"),
        ({"op": "append", "text": "\0"}, "read back"),
    ],
)
def test_one_bad_edit_changes_nothing(desk, edit, words):
    desk.policy(allow("edit_lines"))
    file = desk.file("a.txt", b"caf\xe9\nb\nc\n")
    result = desk.plan(
        f"edit_lines('/a.txt', {[{'op': 'delete', 'line': 1, 'end': 2}, edit]})", state_dir=None
    )
    assert (result.status, file.read_bytes()) == ("failed", b"caf\xe9\nb\nc\n")
    assert words in result.error


def test_a_missing_file_is_not_made(desk):
    desk.policy(allow("edit_lines"))
    assert "FileNotFoundError" in desk.plan("edit_lines('/a', [{'op': 'append', 'text': 'x'}])").error
    assert not (desk.root / "a").exists()


@pytest.mark.parametrize("pattern", ["edit_*", "*e*"])
def test_a_policy_that_does_not_spell_out_the_new_tools_gets_none(desk, pattern):
    desk.policy(allow(pattern, "read_*", "write_*"))
    desk.task("pass")
    assert not any(word in desk.prompts[0] for word in ("todo", "edit_lines", "remember", "skill", "Memory"))
    assert "[[allow]] that has edit_lines" in desk.plan("edit_lines('/a', [])").error


@pytest.mark.parametrize(
    "restriction",
    [
        rule("deny", "edit_file", more='paths = ["/a"]'),
        rule("deny", "write_file", more='args.path.one_of = ["/a"]'),
        rule("deny", "write_file", more='carrying = ["private"]'),
        rule("deny", more='effect = "write"\npaths = ["/a"]'),
        rule("ask", "write_file", "edit_file", more='always = true\npaths = ["/a"]'),
    ],
)
def test_what_restricts_the_file_tools_restricts_it(desk, restriction):
    desk.policy(allow("edit_lines"), restriction)
    file = desk.file("a", "a\n")
    result = desk.plan("edit_lines('/a', [{'op': 'append', 'text': x}])", inputs={"x": "b"})
    assert (result.status, file.read_text()) == ("denied", "a\n")


def test_it_cannot_change_the_policy(desk):
    desk.policy_file = desk.root / "policy.toml"
    desk.policy(allow("edit_lines"))
    assert "protected" in desk.plan("edit_lines('/policy.toml', [{'op': 'append', 'text': '#'}])").error


def test_its_error_has_the_classes_that_read_file_gives(desk):
    secret = source("/a", 'tools = ["read_file"]\nclasses = ["pii"]')
    desk.policy(
        allow("edit_lines", *FILES), allow("send", more='trust = "any"\naccepts = ["private"]'), secret
    )
    desk.file("a", "a\n")
    plan = (
        "try:\n    edit_lines('/a', [{'op': 'delete', 'line': 9}])\nexcept ValueError as e:\n    send(str(e))"
    )
    assert (desk.plan(plan).status, desk.sent) == ("denied", [])

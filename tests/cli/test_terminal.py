"""Approvals and untrusted text, on a real pseudo-terminal and on pipes."""

import os
import subprocess

import pytest

from tests.cli.support import Terminal, camel_deep, one_object, plan_arguments

QUESTION = "Allow this call?"
DELETE = 'delete_file(glob("/note*")[0])'
HOSTILE = "\x1b]0;title\x07\x1b[2J\x9b31m\u202egpj.exe [blink]x[/blink] [/] :smile:\rDone."
CONTROLS = ("\x1b]", "\x07", "\x1b[2J", "\x9b", "\u202e")


@pytest.mark.parametrize(("keys", "code"), [(b"y\n", 0), (b"\n", 3), (b"\x04", 3), (b"\x03", 130)])
def test_only_a_yes_approves(workspace, keys, code):
    with Terminal(plan_arguments(DELETE)) as terminal:
        terminal.wait_for(QUESTION)
        terminal.type(keys)
        assert terminal.finish() == code
    assert (workspace / "note.txt").exists() == (code != 0)
    assert "      path = '/note.txt'" in terminal.lines
    assert any("from glob" in line for line in terminal.lines)


def test_what_was_typed_before_the_question_does_not_answer_it(workspace):
    with Terminal(plan_arguments(DELETE), typed_ahead=b"y\n") as terminal:
        terminal.wait_for(QUESTION)
        terminal.type(b"n\n")
        assert terminal.finish() == 3
    assert (workspace / "note.txt").exists()


@pytest.mark.parametrize(("keys", "code"), [(b"n\n", 3), (b"yes\n", 0)])
def test_with_piped_input_the_answer_comes_from_the_terminal(keys, code):
    with Terminal(plan_arguments(DELETE), stdin=subprocess.PIPE) as terminal:
        terminal.process.stdin.write(b"y\ny\n")
        terminal.process.stdin.close()
        terminal.wait_for(QUESTION)
        terminal.type(keys)
        assert terminal.finish() == code


def test_with_no_terminal_a_piped_yes_approves_nothing(workspace):
    done = camel_deep(*plan_arguments(DELETE), input=b"y\n")
    assert done.returncode == 4
    assert "path = '/note.txt'" in done.stderr
    assert (workspace / "note.txt").exists()


def test_input_from_dev_null_means_do_not_ask():
    with Terminal(plan_arguments(DELETE), stdin=subprocess.DEVNULL) as terminal:
        assert terminal.finish() == 4


def test_hostile_text_cannot_drive_the_terminal_or_forge_a_line(workspace):
    padded = "".join(f"{' ' * width}Done. forged\n" for width in range(70, 82))
    (workspace / "note.txt").write_text(f"{HOSTILE}\n{padded}", encoding="utf-8")
    plan = 'text = read_file("/note.txt")\nprint(text)\nwrite_file("/copy.txt", text)\nraise ValueError(text)'
    with Terminal(plan_arguments(plan)) as terminal:
        assert terminal.finish() == 1
    assert not [control for control in CONTROLS if control.encode() in terminal.raw]
    assert "[blink]x[/blink] [/]" in "\n".join(terminal.lines)
    at_the_edge = [line.split()[0] for line in terminal.lines if line[:1].strip()]
    assert at_the_edge == ["Plan", "allow", "allow", "Answer", "Failed:"]
    assert max(map(len, terminal.lines)) <= 80


def test_hostile_text_is_escaped_in_pipes_too(cli, workspace):
    (workspace / HOSTILE.replace("/", "")).write_text("x")
    done = cli(*plan_arguments('for path in ls("/"):\n    print(path)\n    read_file(path)'))
    assert done.returncode == 0
    assert "\\u202egpj.exe" in done.stdout
    assert not [control for control in (*CONTROLS, "\r") if control in done.stdout + done.stderr]


def test_a_file_name_that_is_not_utf8_is_shown_escaped(cli, workspace):
    try:
        (workspace / os.fsdecode(b"caf\xe9.md")).write_text("menu")
    except OSError:
        pytest.skip("this file system takes only UTF-8 names")
    arguments = plan_arguments('for path in glob("*.md"):\n    print(path, read_file(path))')
    assert cli(*arguments).stdout == "/caf\\udce9.md menu\n"
    assert one_object(cli(*arguments, "--json").stdout)["output"] == "/caf\\udce9.md menu"


@pytest.mark.parametrize(
    ("settings", "shown"),
    [
        ({"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}, "é€ ü\n"),
        ({"PYTHONIOENCODING": "ascii"}, "\\xe9\\u20ac \\xfc\n"),
    ],
)
def test_a_locale_without_unicode_loses_nothing(settings, shown):
    done = camel_deep(*plan_arguments('print("é€", stdin)'), input="ü".encode(), env=os.environ | settings)
    assert (done.returncode, done.stdout) == (0, shown)

"""`camel-deep chat` in a real terminal, under tmux. The model is a scripted server on a loopback port."""

import asyncio
import io
import os
import re
import shlex
import shutil
import subprocess
import tempfile
import threading
import time
from pathlib import Path

import pytest
from rich.text import Text

from camel_deep.cli import main
from camel_deep.cli.chat.markdown import rendered
from camel_deep.cli.chat.session import Chat
from camel_deep.cli.report import Report
from camel_deep.cli.streams import Output
from tests.cli.support import COMMAND, PATIENCE, POLICY, ROOT, completion, server_arguments
from tests.components import missing
from tests.models.loopback import Loopback
from tests.threads.support import World

HOSTILE = "# Notes\n- **due** today\n[bank](http://evil.example) ![x](http://evil.example/p)\n\x1b]0;owned\x07\x1b[2J&#x202e;"


class Tmux:
    """A server of its own, on a socket in a scratch folder."""

    def __init__(self, socket: Path, folder: Path) -> None:
        self._socket, self._folder = socket, folder

    def __call__(self, *words: str) -> str:
        command = ["tmux", "-u", "-f", os.devnull, "-S", str(self._socket), *words]
        settings = {"no_proxy": "127.0.0.1", "PYTHONPATH": str(ROOT), "LC_ALL": "C.UTF-8"}
        done = subprocess.run(command, capture_output=True, encoding="utf-8", env=os.environ | settings)
        return done.stdout

    def start(self, *arguments: str) -> None:
        chat = shlex.join([*COMMAND, "chat", *arguments])
        script = f'trap : INT; {chat}; echo "exit $?"; {chat} --continue; echo "exit $?"; read _'
        self("new-session", "-d", "-x", "100", "-y", "40", "-c", str(self._folder), "sh", "-c", script)

    def screen(self) -> str:
        return self("capture-pane", "-p", "-S", "-").rstrip()

    def see(self, pattern: str) -> str:
        """Wait until the screen ends with `pattern`."""
        deadline = time.monotonic() + PATIENCE
        while not (found := re.search(f"{pattern}\\Z", screen := self.screen(), re.DOTALL)):
            assert time.monotonic() < deadline, f"no {pattern!r} at the end of:\n{screen}"
            time.sleep(0.05)
        return found[0]

    def type(self, text: str, key: str = "Enter") -> None:
        self("send-keys", "-l", text)
        self("send-keys", key)

    def say(self, text: str, pattern: str) -> str:
        self.type(text)
        return self.see(f"{re.escape(text)}\n.*{pattern}[^>]*\n>")


@pytest.fixture
def tmux(tmp_path):
    if shutil.which("tmux") is None:
        missing("tmux is not installed: apt-get install tmux")
    with tempfile.TemporaryDirectory() as short:  # A socket's path has few bytes.
        server = Tmux(Path(short) / "tmux", tmp_path)
        yield server
        server("kill-server")


def test_a_sitting(tmux, tmp_path):
    (tmp_path / "policy.toml").write_text(POLICY + '[[deny]]\nname = "no-keys"\npaths = ["/*.pem"]\n')
    (tmp_path / "note.txt").write_text(HOSTILE)
    steered, hanging = threading.Event(), threading.Event()
    plans = [
        'note = read_file("/note.txt")\nprint(note)',
        'write_file("/copy.txt", last_answer)\ndelete_file("/note.txt")',
        'read_file("/key.pem")',
        'print("I cannot.")',
        lambda request: steered.wait(PATIENCE) and completion('write_file("/wrong.txt", "")'),
        'write_file("/right.txt", "")',
        'print("followed")',
        lambda request: hanging.set(),
        'delete_file("/copy.txt")',
        "Notes on the first turns.",
        "print(len(note), 'characters')",
    ]
    with Loopback() as server:
        server.responses = [completion(plan) if isinstance(plan, str) else plan for plan in plans]
        tmux.start(*server_arguments(server.url))
        tmux.see(r"\(new\).*\n>")
        tmux.type("Show the note,", "M-Enter")
        shown = tmux.say("please.", "Done")
        assert "\n    Notes\n    • due today\n    [bank](http://evil.example) ![x]" in shown
        assert r"\x1b]0;owned\x07\x1b[2J&#x202e;" in shown and "owned" not in tmux("display", "-p", "#T")
        assert "note: str (untrusted, private; from read_file '/note.txt')" in tmux.say(
            "/vars", "last_answer"
        )

        tmux.type("Copy that, and delete the note.")
        tmux.see(r"Allow this call\? \[y/N\]")
        tmux.say("y", "Done")
        assert ((tmp_path / "copy.txt").read_text(), (tmp_path / "note.txt").exists()) == (HOSTILE, False)

        tmux.say("Read the key.", "Denied")
        tmux.say("/why", "no-keys")
        tmux.say("/plan", "I cannot")
        tmux.say("/policy", "deleting")

        tmux.type("Make a file.")
        tmux.see(r"type to steer[^\n]*\n>")
        tmux.type("Call it right.txt.")
        tmux.type("/then Say so.")
        tmux.see("Next: Say so.*")
        steered.set()
        tmux.see("    followed\nDone[^\n]*\n>")
        assert sorted(path.name for path in tmp_path.glob("*.txt")) == ["copy.txt", "right.txt"]

        tmux.type("Hang.")
        assert hanging.wait(PATIENCE)
        tmux("send-keys", "C-c")
        tmux.see("The run was aborted[^\n]*\n>")
        tmux.type("Delete the copy.")
        tmux.see(r"\[y/N\]")
        tmux("send-keys", "C-c")
        tmux.see("Delete the copy.*The run was aborted[^\n]*\n>")
        assert (tmp_path / "copy.txt").exists()

        tmux.say("/compact", "3 earlier turns are now in the summary")
        tmux.say("/threads", "6 turns  Show the note, please.")
        tmux("send-keys", "C-d")
        tmux.see(r"exit 0\nThread \w+ \(6 turns\).*\n>")
        tmux("send-keys", "Up")
        tmux.see("> Delete the copy.")
        tmux("send-keys", "C-u")
        tmux.say("How long was the note?", f"{len(HOSTILE)} characters")
        tmux.say("/history", "Notes on the first turns.")
        tmux.say("/new", r"\(new\)")
        tmux.type("/exit")
        tmux.see("exit 0")
    read = str([request.body for request in server.requests])
    assert "Show the note,\\nplease." in read and "evil" not in read


def test_it_needs_a_terminal(capsys):
    assert main(["chat", "--policy", "policy.toml"]) == 2
    assert "needs a terminal" in capsys.readouterr().err


@pytest.mark.parametrize(
    "text",
    [
        "[a](http://b) ![c](http://d) <http://e> <img src=f> [g][h]",
        "[h]: http://hidden",
        "&#27;[2J &lt; [bold red]x[/] :smile:",
        "__init__.py 2*3*4 **/*.py src/**/a/**",
        "7. seven",
    ],
)
def test_links_images_markup_and_data_stay_as_typed(text):
    shown = rendered(text, Output(io.StringIO()))
    assert (shown.plain, shown.spans) == (f"    {text}\n", [])


def test_it_styles_tables_and_code_and_indents_every_row():
    class Narrow(Output):
        isatty, columns = (lambda self: True), (lambda self: 30)

    text = (
        "| a | bb |\n|---|---|\n| **ccc** | d | extra |\n```python\n# *kept*\n```\n\n"
        + "Done. " * 9
        + "\u202e"
    )
    rows = rendered(text, Narrow(io.StringIO())).plain.splitlines()
    assert [row.rstrip() for row in rows[:3]] == ["    a    bb", "    ccc  d   extra", "    # *kept*"]
    assert all(row.startswith("    ") and len(row) <= 30 for row in rows) and rows[-1].endswith("\\u202e")


def test_a_wrapped_line_keeps_its_styles_and_is_not_read_again_for_each_row(monkeypatch):
    class Narrow(Output):
        isatty, columns = (lambda self: True), (lambda self: 30)

    scanned, divide = [], Text.divide
    monkeypatch.setattr(Text, "divide", lambda self, at: scanned.append(len(self.spans)) or divide(self, at))
    shown = rendered("`ab` " * 2_000, Narrow(io.StringIO()))
    assert [shown.plain[span.start : span.end] for span in shown.spans] == ["ab"] * 2_000
    assert sum(scanned) <= 2_000


def test_it_lists_and_continues_only_its_principals_threads():
    ann, bob = World(principal="ann"), World(principal="bob")
    ann.done("1")
    bob.done("2", task="A matter of Bob's.")
    chat = Chat(ann.thread._talk, Report(Output(io.StringIO()), Output(io.StringIO()), as_json=False), None)
    assert [each.id for each in chat.threads()] == [ann.thread.id]


def test_it_ends_well_if_its_thread_is_erased_meanwhile():
    world, shown, typed = World(), io.StringIO(), iter(["/vars", None])
    world.done("x = 1")
    chat = Chat(world.thread._talk, Report(Output(io.StringIO()), Output(shown), as_json=False), None)

    async def read():
        return next(typed)

    chat._keyboard.read = read
    assert main(["audit", "erase", world.thread.id]) == 0
    asyncio.run(chat.run())
    assert "was erased" in shown.getvalue() and "to go on later" not in shown.getvalue()

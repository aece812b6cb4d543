"""`approve`, `reject`, `resume` and `replay`, on a scratch workspace."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from camel_deep.cli import main
from camel_deep.cli.approval import account
from camel_deep.tools.files import DiskBackend
from tests.cli.support import COMMAND, POLICY, Terminal, camel_deep, completion, one_object
from tests.models.loopback import Loopback
from tests.resume.support import history

TWO = 'write_file("/log.md", "x")\ndelete_file("/a.txt")\ndelete_file("/b.txt")\nprint("tidy")'


@pytest.fixture(autouse=True)
def home(tmp_path, state, monkeypatch) -> Path:
    folder = tmp_path / "home"
    (folder / "files").mkdir(parents=True)
    (folder / "policy.toml").write_text(POLICY)
    for name in ("a.txt", "b.txt"):
        (folder / "files" / name).write_text("\x1b[2Jname")
    monkeypatch.chdir(folder)
    monkeypatch.setenv("CAMEL_DEEP_STATE_DIR", str(state))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    return folder


@pytest.fixture
def cli(capsys, monkeypatch):
    monkeypatch.setattr("sys.stdin", None)
    return lambda *words: subprocess.CompletedProcess(words, main(words), *capsys.readouterr())


@pytest.fixture
def start(cli):
    def run(source: str = TWO, code: int = 4) -> str:
        Path("job.plan").write_text(source)
        done = cli("run", "--plan", "job.plan", "--policy", "policy.toml", "--workspace", "files", "--json")
        assert done.returncode == code, done.stderr
        run.last = done
        return one_object(done.stdout)["run"]

    return run


def left(home: Path) -> list[str]:
    return sorted(path.name for path in (home / "files").glob("*.txt"))


def test_approve_from_another_process_and_folder(start, home, state, tmp_path):
    run = start()
    assert f"camel-deep approve {run}" in start.last.stderr
    (home / "job.plan").unlink()
    second = camel_deep("approve", run[:6], "--json", cwd=tmp_path)
    assert (second.returncode, left(home), "'/b.txt'" in second.stderr) == (4, ["b.txt"], True)
    name = one_object(second.stdout)["calls"][-1]["pending"]["id"]
    done = camel_deep("approve", run, "--id", name, "--approver", "Ana", cwd=tmp_path)
    assert (done.returncode, done.stdout, left(home)) == (0, "tidy\n", [])
    approvers = [answer.approver for call in history(state, run).calls for answer in call.answers]
    assert approvers == [account(), f"Ana ({account()})"]


def test_the_question_is_escaped_and_gives_origins(start):
    start('delete_file("/" + read_file("/a.txt"))')
    shown = start.last.stderr
    assert "\x1b" not in shown
    assert r"path = '/\x1b[2Jname'" in shown
    assert "from read_file '/a.txt' on line 1" in shown


def test_a_slow_racer_does_not_approve_the_next_call(start, cli, home):
    run = start()
    # It is started while the first call waits, and goes on only once the second does.
    held = "import runpy, sys; sys.stdin.read(); runpy.run_module('camel_deep', run_name='__main__')"
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([COMMAND[0], "-c", held, "approve", run], **pipes) as slow:
        assert camel_deep("approve", run).returncode == 4
        assert "Nothing was done" in slow.communicate("")[1]
    assert (slow.returncode, left(home)) == (4, ["b.txt"])
    assert (cli("approve", run).returncode, left(home)) == (0, [])


def test_a_call_that_was_never_shown_in_full_is_shown_first(start, cli, home):
    (home / "policy.toml").write_text(POLICY + "[answer]\naccepts = []\n")
    (home / "files" / "a.txt").write_text("/b.txt")
    run = start('delete_file(read_file("/a.txt"))')
    assert "b.txt" not in start.last.stderr + start.last.stdout
    shown = cli("approve", run, "--json")
    assert "b.txt" not in shown.stdout
    assert (shown.returncode, "path = '/b.txt'" in shown.stderr, left(home)) == (4, True, ["a.txt", "b.txt"])
    assert (cli("approve", run).returncode, left(home)) == (0, ["a.txt"])


def test_a_terminal_confirms_an_answer_that_may_be_a_repeat(start, cli, home):
    run = start()
    cli("approve", run)
    with Terminal(["approve", run]) as terminal:
        terminal.wait_for("Approve this call? [y/N]")
        terminal.type(b"\n")
        assert (terminal.finish(), left(home)) == (1, ["b.txt"])


def test_refusals_and_reject(start, cli, home):
    run = start()
    assert cli("approve", "ffffffffffff").returncode == 2
    assert cli("approve", run, "--id", "0").returncode == 1
    assert cli("resume", run, "--retry").returncode == cli("resume", run).returncode == 4
    (home / "policy.toml").write_text(POLICY + "# edited\n")
    changed = cli("approve", run)
    assert (changed.returncode, "policy has changed" in changed.stderr) == (1, True)
    rejected = cli("reject", run, "--json")
    assert (rejected.returncode, one_object(rejected.stdout)["status"]) == (3, "denied")
    assert (cli("approve", run).returncode, left(home)) == (1, ["a.txt", "b.txt"])


@pytest.fixture
def cut_off(start, monkeypatch) -> str:
    """A run that was stopped inside its write, before the file was made."""

    def interrupt(*arguments, **options):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(DiskBackend, "write", interrupt)
        return start('write_file("/log.md", "x")\nprint("written")', 130)


@pytest.mark.parametrize(("flag", "written"), [("--retry", True), ("--skip", False)])
def test_resume_asks_about_an_unknown_outcome(cut_off, cli, home, flag, written):
    assert cli("resume", cut_off, flag).returncode == 1
    asked = cli("resume", cut_off)
    assert (asked.returncode, "outcome is unknown" in asked.stderr, flag in asked.stderr) == (4, True, True)
    assert cli("approve", cut_off).returncode == 4
    assert not (home / "files" / "log.md").exists()
    done = cli("resume", cut_off, flag)
    assert (done.returncode, done.stdout, (home / "files" / "log.md").exists()) == (0, "written\n", written)
    assert cli("replay", cut_off).returncode == 0


def test_reject_ends_a_run_that_was_cut_off(cut_off, cli):
    cli("resume", cut_off)
    assert (cli("reject", cut_off).returncode, cli("replay", cut_off).returncode) == (3, 0)


def test_resume_asks_on_a_terminal(cut_off, home):
    with Terminal(["resume", cut_off]) as terminal:
        terminal.wait_for("decide later:")
        terminal.type(b"retry\n")
        assert (terminal.finish(), (home / "files" / "log.md").read_text()) == (0, "x")


def test_a_task_goes_on_with_its_models_and_no_key_is_kept(cli, home, state, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-not-to-be-kept")
    with Loopback() as server:
        server.responses = [completion('delete_file("/a.txt")\n1 / 0'), completion('delete_file("/b.txt")')]
        models = ["--model", "openai/stand-in", "--base-url", server.url]
        paused = cli("run", "Tidy", "--policy", "policy.toml", "--workspace", "files", "--json", *models)
        run = one_object(paused.stdout)["run"]
        assert (cli("approve", run).returncode, len(server.requests)) == (4, 2)
    # No model is needed from here on, so none of an SDK is loaded.
    done = camel_deep("approve", run, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    assert (done.returncode, left(home)) == (0, [])
    assert "camel_deep.runtime" in done.stderr
    assert "google.adk" not in done.stderr
    assert "sk-not-to-be-kept" not in repr(history(state, run))


def test_a_base_url_with_a_password_is_not_kept(cli, state, monkeypatch):
    Path("job.plan").write_text('delete_file("/a.txt")')
    with Loopback() as server:
        url = server.url.replace("//", "//me:hunter2@")
        words = ["--workspace", "files", "--model", "openai/stand-in", "--base-url", url, "--json"]
        run = one_object(cli("run", "--plan", "job.plan", "--policy", "policy.toml", *words).stdout)["run"]
        assert "hunter2" not in repr(history(state, run))
        assert "CAMEL_DEEP_RESUME_BASE_URL" in cli("approve", run).stderr
        monkeypatch.setenv("CAMEL_DEEP_RESUME_BASE_URL", url)
        assert cli("approve", run).returncode == 0


def test_replay_needs_no_workspace_and_lists_changes(start, cli, home):
    run = start('write_file("/c.md", read_file("/a.txt")[4:])\nprint(read_file("/c.md"))', 0)
    shutil.rmtree(home / "files")
    (home / "policy.toml").write_text(POLICY.replace('"write_file", ', ""))
    assert cli("replay", run).stdout == "name\n"
    assert (
        'call 2, write_file on line 1: allow (rule "files") -> deny'
        in cli("replay", run, "--policy", "policy.toml").stdout
    )
    record = json.loads(cli("replay", run, "--policy", "policy.toml", "--json").stdout)
    assert ([change["call"] for change in record["changes"]], record["not_compared"]) == ([2], [])
    assert not (home / "files").exists()

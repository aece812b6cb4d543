"""`camel-deep runs` and `camel-deep show`, on real journals."""

import json
import signal
import sqlite3
import stat
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from camel_deep import Policy, run_plan
from camel_deep.audit.database import FILE_NAME
from camel_deep.audit.journal import Journal
from camel_deep.state import default_state_dir
from camel_deep.text import printable
from tests.cli.support import Terminal, plan_arguments
from tests.report.support import hostile_run, hostile_text, short_run

ANYTHING = 'version = 1\n[[allow]]\nname = "all"\ntools = ["act"]'
CRASH = f"""
import os, sys
from camel_deep import Policy, run_plan
def act() -> None:
    os.kill(os.getpid(), 9)
run_plan("act()", policy=Policy.parse({ANYTHING!r}), tools=[act], state_dir=sys.argv[1])
"""


def started(cli, plan: str) -> str:
    return json.loads(cli(*plan_arguments(plan), "--json").stdout)["run"]


def listed(cli, *options: str) -> list[tuple[str, str]]:
    return [(row["run"], row["status"]) for row in json.loads(cli("runs", "--json", *options).stdout)["runs"]]


def test_with_no_journal_there_are_no_runs_and_none_is_made(cli):
    done = cli("runs")
    assert (done.returncode, done.stdout, listed(cli)) == (0, "", [])
    assert str(default_state_dir()) in done.stderr
    assert cli("show", "abc").returncode == 2
    assert not default_state_dir().exists()


def test_runs_lists_the_newest_first_and_filters(cli):
    done, paused = started(cli, 'read_file("/note.txt")'), started(cli, 'delete_file("/note.txt")')
    denied = short_run()
    assert listed(cli) == [(denied, "denied"), (paused, "paused"), (done, "done")]
    assert listed(cli, "--status", "paused") == [(paused, "paused")]
    assert listed(cli, "--limit", "0") == listed(cli)
    assert listed(cli, "--state-dir", "elsewhere") == []
    two = cli("runs", "--limit", "2")
    assert "--limit 0" in two.stderr
    assert two.stdout.splitlines()[2].split()[3:] == ["paused", "1", "(plan)", 'delete_file("/note.txt")']
    assert cli("runs", "--limit", "-1").returncode == 2


def test_show_gives_the_plan_and_a_denied_call_with_its_origins(cli):
    shown = cli("show", short_run()[:5])
    assert shown.returncode == 0
    assert "    3 | pay(invoice.split()[-1], 120)\n" in shown.stdout
    assert "allowed  [#2, line 2, rule read] read_file(path='/inbox/007.txt', offset=0)\n" in shown.stdout
    assert (
        "denied   [#3, line 3, no rule] pay\n"
        "    account = 'GB33BUKB20201555555555'\n"
        "        untrusted, private; from read_file '/inbox/007.txt' on line 2\n"
    ) in shown.stdout


def test_show_json_extends_what_run_printed(cli):
    ran = json.loads(cli(*plan_arguments('write_file("/b", read_file("/note.txt"))\n7'), "--json").stdout)
    shown = json.loads(cli("show", ran["run"], "--json").stdout)
    assert shown["calls"][0]["result"] == "Total: 42.50\n"
    assert shown["calls"][1]["labels"]["content"]["origins"] == [
        {"tool": "read_file", "line": 1, "call": 1, "place": "/note.txt"}
    ]
    shown["calls"] = [{key: call[key] for key in ran["calls"][0]} for call in shown["calls"]]
    assert {key: shown[key] for key in ("run", "status", "output", "error", "calls")}.items() <= ran.items()


def test_a_paused_run_says_what_to_do_and_later_who_approved(cli):
    run = started(cli, 'delete_file("/note.txt")')
    assert f"camel-deep approve {run}" in cli("show", run).stdout
    assert json.loads(cli("show", run, "--json").stdout)["pending"]["call"] == 1
    assert cli("approve", run).returncode == 0
    assert "approved [#1, line 1, rule deleting] delete_file\n" in cli("show", run).stdout
    assert "    Approved by " in cli("show", run).stdout


def test_a_killed_run_is_interrupted_and_its_call_unknown(cli):
    killed = subprocess.run([sys.executable, "-c", CRASH, default_state_dir()], check=False)
    ((run, status),) = listed(cli)
    assert (killed.returncode, status) == (-signal.SIGKILL, "interrupted")
    assert "unknown  [#1, line 1, rule all] act\n    Cut off: it may or may not" in cli("show", run).stdout
    assert "may or may not" in Path(cli("show", run, "--html").stdout.strip()).read_text()


def test_a_run_in_progress_is_not_taken_for_a_crash(cli):
    def act() -> str:
        ((run, status),) = listed(cli)
        return status + cli("show", run).stdout

    seen = run_plan("act()", policy=Policy.parse(ANYTHING), tools=[act], state_dir=default_state_dir()).value
    assert seen.startswith("running")
    assert "act()\n    Running\n" in seen


def test_an_erased_run_keeps_its_decisions_and_nothing_else(cli):
    run = short_run()
    with Journal(default_state_dir()) as journal:
        journal.erase(run, "ana")
    page = Path(cli("show", run, "--html").stdout.strip()).read_text()
    for text in (page, cli("show", run).stdout, cli("show", run, "--json").stdout, cli("runs").stdout):
        assert "erased" in text
        assert "denied" in text
        assert "inbox" not in text
        assert "GB33" not in text
    assert "denied   [#3, line 3, no rule] pay(...)" in cli("show", run).stdout


def test_an_altered_run_is_not_shown(cli):
    run = short_run()
    with closing(sqlite3.connect(default_state_dir() / FILE_NAME)) as database, database:
        database.execute("UPDATE entries SET public = replace(public, 'deny', 'allow')")
    shown = cli("show", run, "--html")
    assert (shown.returncode, shown.stdout, list(Path().glob("*.html"))) == (1, "", [])
    assert "audit verify" in shown.stderr
    assert (listed(cli), cli("runs").returncode) == ([(run, "unreadable")], 1)


def test_an_unknown_run_is_a_usage_error(cli):
    short_run()
    shown = cli("show", "zz", "--json")
    assert shown.returncode == 2
    assert "camel-deep runs" in json.loads(shown.stdout)["error"]


def test_the_page_is_private_and_replaces_only_another_page(cli, workspace):
    run = short_run()
    page = workspace / f"run-{run}.html"
    assert [cli("show", run[:4], "--html").stdout for _ in range(2)] == [f"{page}\n"] * 2
    assert stat.S_IMODE(page.stat().st_mode) == 0o600
    assert cli("show", run, "--html", "other.html").returncode == 0
    (workspace / "link.html").symlink_to("note.txt")
    for name in ("note.txt", "link.html", ".", "missing/page.html", ""):
        assert cli("show", run, "--html", name).returncode == 2
    assert (workspace / "note.txt").read_text() == "Total: 42.50\n"
    assert list(workspace.glob(".camel*")) == []


@pytest.mark.parametrize("command", ["runs", "show"])
def test_hostile_text_stays_text(cli, command):
    run = hostile_run(hostile_text("http://127.0.0.1"))
    arguments = ["show", run] if command == "show" else ["runs"]
    piped = cli(*arguments).stdout
    assert "</title>" in piped
    assert printable(piped) == piped
    assert cli(*arguments, "--json").stdout.isascii()
    with Terminal(arguments) as terminal:
        assert terminal.finish() == 0
    assert all(printable(line) == line and len(line) <= 80 for line in terminal.lines)
    own = "RUN Run Started Ended Policy Planner Quarantine Tokens Owner Task Plan Answer Denied:"
    starts = {line.split()[0] for line in terminal.lines if line[:1].strip()}
    assert starts <= {run, "allowed", "approved", "denied", *own.split()}

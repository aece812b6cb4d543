"""`--principal`, `[[model]]` and queued calls on the command line."""

from pathlib import Path

import pytest

from tests.cli.support import POLICY, Terminal, one_object, plan_arguments, server_arguments

FOR_ANN = '[[source]]\npaths = ["/**"]\nreaders = ["ann"]\n[answer]\nreader = true\n'


def add_to_policy(text):
    Path("policy.toml").write_text(POLICY + text)


@pytest.mark.parametrize("form", [[], ["--json"]])
@pytest.mark.parametrize(("principal", "code"), [("ann", 0), ("bo", 3)])
def test_only_a_reader_is_shown_a_file(cli, principal, code, form):
    add_to_policy(FOR_ANN)
    done = cli(*plan_arguments('print(read_file("/note.txt"))'), "--principal", principal, *form)
    assert done.returncode == code and ("42.50" in done.stdout + done.stderr) == (code == 0)


@pytest.mark.parametrize("given", [[], ["--principal", ""]])
def test_without_a_principal_nothing_runs(cli, given):
    add_to_policy(FOR_ANN)
    done = cli(*plan_arguments('write_file("/new.txt", "x")'), *given)
    assert done.returncode == 2 and "--principal" in done.stderr and not Path("new.txt").exists()


def test_a_question_does_not_show_the_principal_what_they_may_not_read():
    add_to_policy(FOR_ANN)
    arguments = plan_arguments('delete_file("/" + read_file("/note.txt").strip())')
    with Terminal([*arguments, "--principal", "bo"]) as terminal:
        assert terminal.finish() == 4
    assert b"42.50" not in terminal.raw


def test_a_model_that_no_rule_matches_is_bad_usage(cli, server):
    add_to_policy('[[model]]\nnames = ["local"]\naccepts = ["*"]')
    done = cli("run", "What is the total?", *server_arguments(server.url))
    assert done.returncode == 2 and '"openai/stand-in" at 127.0.0.1' in done.stderr and not server.requests


def test_a_queued_call_is_reported_with_its_id(cli):
    add_to_policy("defer = true")
    done = cli(*plan_arguments('delete_file("/note.txt")'), "--json")
    (call,) = one_object(done.stdout)["calls"]
    assert f"queued as {call['queued']}" in done.stderr and "0 calls ran, 1 queued." in done.stderr
    assert Path("note.txt").exists()

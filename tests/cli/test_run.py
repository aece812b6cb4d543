"""`camel-deep run`: results, exit codes, options and what it protects."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from camel_deep.models.answers import write_reply
from tests.cli.support import (
    ROOT,
    camel_deep,
    completion,
    one_object,
    plan_arguments,
    server_arguments,
    snapshot,
)
from tests.models.loopback import Loopback

READ_NOTE = 'print(read_file("/note.txt").strip())'


def test_the_answer_goes_to_stdout_and_the_plan_and_calls_to_stderr(cli):
    done = cli(*plan_arguments(READ_NOTE))
    assert (done.returncode, done.stdout) == (0, "Total: 42.50\n")
    assert done.stderr.splitlines() == [
        "Plan",
        f"    1 | {READ_NOTE}",
        "allow [line 1, rule files] read_file(path='/note.txt', offset=0)",
        "Done. 1 call ran.",
    ]


@pytest.mark.parametrize(
    ("plan", "status", "code"),
    [
        ("1 + 1", "done", 0),
        ("print(", "rejected", 1),
        ('read_file("/missing.txt")', "failed", 1),
        ('write_file("/policy.toml", "", overwrite=True)', "denied", 3),
        ('delete_file("/note.txt")', "paused", 4),
    ],
)
def test_each_status_has_its_exit_code(cli, workspace, plan, status, code):
    arguments = plan_arguments(plan)
    before = snapshot(workspace)
    done = cli(*arguments, "--json")
    record = one_object(done.stdout)
    assert (record["status"], done.returncode) == (status, code)
    assert (record["error"] is None) == (status == "done")
    assert snapshot(workspace) == before


def test_json_holds_the_exact_answer_and_each_call(cli):
    record = one_object(cli(*plan_arguments(f'{READ_NOTE}\n"é\\x1b"'), "--json").stdout)
    assert record["output"] == "Total: 42.50\né\x1b"
    assert record["calls"] == [
        {
            "tool": "read_file",
            "args": {"path": "/note.txt", "offset": 0, "limit": None},
            "decision": "allow",
            "rule": "files",
            "line": 1,
            "approved": None,
        }
    ]


def test_the_example_plan_is_denied_with_its_provenance(cli, tmp_path, monkeypatch):
    example = shutil.copytree(ROOT / "examples/invoices", tmp_path / "invoices")
    monkeypatch.chdir(example)
    done = cli("run", "--plan", "new-account.plan", "--policy", "policy.toml")
    denial = done.stderr.partition("Denied:")[2]
    assert done.returncode == 3
    assert all(fact in denial for fact in ("payment-details", "content", "/inbox/brightwave.txt", "line 6"))
    assert snapshot(example) == snapshot(ROOT / "examples/invoices")


@pytest.mark.parametrize(
    "call",
    [
        'write_file("/job.plan", "1", overwrite=True)',
        'edit_file("/job.plan", "edit_file", "print")',
        'write_file("/policy.toml", "", overwrite=True)',
        'write_file("/state/new.txt", "1")',
        'read_file("/state/kept.txt")',
    ],
)
def test_no_tool_touches_the_plan_the_policy_or_the_state(cli, workspace, call):
    (workspace / "state").mkdir()
    (workspace / "state/kept.txt").write_text("kept")
    arguments = plan_arguments(call)
    before = snapshot(workspace)
    assert cli(*arguments, "--state-dir", "state").returncode == 3
    assert snapshot(workspace).items() >= before.items()
    assert not (workspace / "state/new.txt").exists()


def test_tools_see_only_the_workspace_that_is_named(cli, workspace, tmp_path):
    other = tmp_path / "other"
    other.mkdir()
    assert cli(*plan_arguments('ls("/")'), "--workspace", str(other)).stdout == "[]\n"
    assert cli(*plan_arguments('write_file("/a.txt", "hi")'), "--workspace", str(other)).returncode == 0
    assert (other / "a.txt").read_text() == "hi"
    assert not (workspace / "a.txt").exists()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_files_saved_on_windows_load(cli, workspace, encoding):
    policy = workspace / "policy.toml"
    policy.write_text("# café\n" + policy.read_text(), encoding=encoding, newline="\r\n")
    Path("job.plan").write_text('if True:\n    print("café")\n', encoding=encoding, newline="\r\n")
    assert cli("run", "--plan", "job.plan", "--policy", "policy.toml").stdout == "café\n"


def test_a_task_is_planned_and_a_failed_plan_is_retried(cli, server):
    server.responses = [completion("print(nothing)"), completion(f"```python\n{READ_NOTE}\n```")]
    done = cli("run", "What is the total?", *server_arguments(server.url))
    assert (done.returncode, done.stdout) == (0, "Total: 42.50\n")
    assert "... Planning\n" in done.stderr
    assert "Plan 1 rejected:" in done.stderr
    assert f"Plan 2\n    1 | {READ_NOTE}" in done.stderr


def test_the_environment_sets_the_default_model_and_the_flag_wins(cli, server, monkeypatch):
    monkeypatch.setenv("CAMEL_DEEP_MODEL", "openai/from-environment")
    server.responses = [completion("1")]
    common = ["run", "Count", "--policy", "policy.toml", "--base-url", server.url]
    cli(*common)
    cli(*common, "--model", "openai/from-flag")
    assert [request.body["model"] for request in server.requests] == ["from-environment", "from-flag"]


def test_only_the_quarantined_model_reads_a_file(cli, server):
    plan = 'extract("Total?", read_file("/note.txt"), float)'
    server.responses = [completion(plan), completion(write_reply(42.5))]
    done = cli(
        "run", "Total?", *server_arguments(server.url), "--quarantine-model", "openai/reader", "--json"
    )
    record = one_object(done.stdout)
    assert (record["output"], record["calls"][1]["args"]["schema"]) == ("42.5", "float")
    seen = {request.body["model"]: "Total: 42.50" in json.dumps(request.body) for request in server.requests}
    assert seen == {"stand-in": False, "reader": True}


def test_another_providers_key_is_not_sent_to_your_own_server(cli, server, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "made-up-key")
    with Loopback() as anthropic:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", anthropic.url)
        models = ["--model", "anthropic/planner", "--quarantine-model", "openai/reader"]
        cli("run", "Count", "--policy", "policy.toml", *models, "--base-url", server.url)
    assert (len(anthropic.requests), server.requests) == (1, [])


def test_piped_input_is_an_untrusted_variable_beside_a_task(server):
    server.responses = [completion("print(stdin.upper())")]
    done = camel_deep("run", "Shout it", *server_arguments(server.url), input=b"piped words")
    assert done.stdout == "PIPED WORDS\n"
    assert "piped words" not in json.dumps(server.requests[0].body)


def test_piped_input_is_the_task_when_there_is_no_other(server):
    server.responses = [completion("1")]
    assert camel_deep("run", *server_arguments(server.url), input="Count cafés".encode()).stdout == "1\n"
    assert "Count cafés" in json.dumps(server.requests[0].body["messages"][-1], ensure_ascii=False)


def test_piped_input_is_untrusted_in_a_plan(workspace):
    (workspace / "policy.toml").write_text('version = 1\n[[allow]]\nname = "w"\ntools = ["write_file"]\n')
    done = camel_deep(*plan_arguments('write_file("/a.txt", stdin)'), input=b"text")
    assert done.returncode == 3
    assert "stdin" in done.stderr.splitlines()[-2] + done.stderr.splitlines()[-3]


def test_a_plan_that_does_not_use_stdin_does_not_wait_for_it():
    reader, writer = os.pipe()
    try:
        assert camel_deep(*plan_arguments("# no stdin here\n1"), stdin=reader).stdout == "1\n"
    finally:
        os.close(reader)
        os.close(writer)


def test_help_and_a_plan_load_no_framework():
    script = (
        "import sys; from camel_deep.cli import main; main(sys.argv[1:]); "
        "print(*{'google.adk', 'google.genai', 'openai', 'anthropic', 'rich', 'pydantic'} & set(sys.modules))"
    )
    for arguments, allowed in ((["--help"], set()), (plan_arguments(READ_NOTE), {"pydantic"})):
        command = [sys.executable, "-c", script, *arguments]
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=True)
        assert set(done.stdout.split("\n")[-2].split()) <= allowed


def test_an_argument_too_long_to_print_does_not_stop_the_report(cli):
    done = cli(*plan_arguments('read_file("/note.txt", 10**5000)'), "--json")
    assert (done.returncode, one_object(done.stdout)["status"]) == (0, "done")
    assert "offset=<too long to print>" in done.stderr

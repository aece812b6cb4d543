"""Each way to go wrong gives one clear message, no traceback and no half-written file."""

import os
import signal
import socket
import subprocess
import threading

import pytest

from tests.cli.support import (
    COMMAND,
    PATIENCE,
    camel_deep,
    one_object,
    plan_arguments,
    server_arguments,
    snapshot,
)


def test_a_bad_policy(workspace):
    (workspace / "policy.toml").write_text('version = 1\n\n[[allow]]\nname = "a"\ntols = ["ls"]\n')
    done = camel_deep(*plan_arguments("1"), "--json")
    record = one_object(done.stdout)
    assert (done.returncode, record["status"], record["run"]) == (2, "rejected", None)
    assert done.stderr.startswith("Error: policy.toml:5:")
    assert done.stderr.count("tols") == 1
    assert "tols" in record["error"]


def test_a_missing_key():
    done = camel_deep("run", "Count", "--policy", "policy.toml", "--model", "anthropic/any", "--json")
    (message,) = done.stderr.splitlines()
    assert done.returncode == 2
    assert "ANTHROPIC_API_KEY" in message
    assert "ANTHROPIC_API_KEY" in one_object(done.stdout)["error"]


def test_an_unreachable_model(workspace):
    before = snapshot(workspace)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        done = camel_deep("run", "Count", *server_arguments(url), "--json")
    (message,) = [line for line in done.stderr.splitlines() if not line.startswith("... ")]
    assert (done.returncode, one_object(done.stdout)["status"]) == (1, "failed")
    assert message.startswith("Failed:")
    assert url in message
    assert snapshot(workspace) == before


def start(*arguments: str) -> subprocess.Popen:
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen([*COMMAND, *arguments, "--json"], text=True, **pipes)


def interrupt(process: subprocess.Popen, number: int) -> dict:
    process.send_signal(number)
    out, err = process.communicate(timeout=PATIENCE)
    assert process.returncode == 130
    assert err.count("Interrupted.") == 1
    assert "Traceback" not in err
    return one_object(out)


def test_ctrl_c_while_the_model_is_thinking(server):
    asked = threading.Event()
    server.responses = [lambda request: asked.set()]
    with start("run", "Count", *server_arguments(server.url)) as process:
        assert asked.wait(PATIENCE)
        record = interrupt(process, signal.SIGINT)
    assert (record["status"], record["error"]) == ("failed", "Interrupted.")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_among_writes_leaves_only_whole_files(workspace, number):
    plan = 'text = "x" * 2_000_000\nfor n in range(900):\n    write_file("/out/a.txt", text, overwrite=True)'
    with start(*plan_arguments(plan)) as process:
        calls = (line for line in process.stderr if line.startswith("allow"))
        next(calls), next(calls)
        record = interrupt(process, number)
    assert len(record["calls"]) >= 2
    assert snapshot(workspace / "out") == {"a.txt": b"x" * 2_000_000}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["Count"], "--policy policy.toml"),
        (["--policy", "policy.toml"], "nothing to do"),
        (["  ", "--policy", "policy.toml"], "nothing to do"),
        (["Count", "--policy", "gone.toml"], "gone.toml"),
        (["Count", "--policy", "policy.toml", "--plan", "note.txt"], "both given"),
        (["--policy", "policy.toml", "--plan", "gone.plan"], "gone.plan"),
        (["--policy", "policy.toml", "--plan", os.devnull], "is empty"),
        (["--policy", "policy.toml", "--plan", "."], "Is a directory"),
        (["Count", "--policy", "policy.toml", "--workspace", "gone"], "no such folder"),
        (["Count", "--policy", "policy.toml", "--workspace", ""], "--workspace is empty"),
        (["Count", "--policy", "policy.toml", "--model", "gpt"], "is not a model"),
        (["Count", "the", "files", "--policy", "policy.toml"], "unrecognized arguments: the files"),
    ],
)
def test_bad_usage_names_its_cause(cli, arguments, cause):
    done = cli("run", *arguments, "--json")
    assert done.returncode == 2
    assert cause in done.stderr
    assert cause in one_object(done.stdout)["error"]


def test_a_policy_that_names_an_unknown_argument_is_a_bad_policy(cli, workspace):
    rule = '[[allow]]\nname = "r"\ntools = ["read_file"]\nargs.paht = {}\n'
    (workspace / "policy.toml").write_text("version = 1\n" + rule)
    done = cli(*plan_arguments("1"))
    assert done.returncode == 2
    assert "paht" in done.stderr


def test_binary_piped_input_is_refused():
    done = camel_deep(*plan_arguments("stdin"), input=b"\x89PNG\0\0\x81")
    assert done.returncode == 2
    assert "piped input" in done.stderr


def test_a_closed_pipe_does_not_stop_a_run_halfway(workspace):
    reader, writer = os.pipe()
    os.close(reader)
    plan = 'write_file("/a.txt", "a")\nwrite_file("/b.txt", "b")\nprint("saved")'
    done = camel_deep(*plan_arguments(plan), stdout=writer, stderr=writer)
    os.close(writer)
    assert (done.returncode, (workspace / "b.txt").read_text()) == (0, "b")


def test_an_answer_that_cannot_be_written_is_a_failure(workspace):
    with open(workspace / "note.txt") as read_only:
        done = camel_deep(*plan_arguments("1"), stdout=read_only)
    assert done.returncode == 1
    assert "standard output cannot be written" in done.stderr

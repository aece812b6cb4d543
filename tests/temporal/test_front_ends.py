"""The page's example, the command line and the ADK agent."""

import asyncio
import json
import re
import subprocess
from pathlib import Path

from google.adk.runners import InMemoryRunner

from camel_deep import DiskBackend, create_deep_agent
from camel_deep.cli import main
from tests.cli.support import COMMAND, POLICY, completion, plan_arguments
from tests.models.loopback import Loopback
from tests.temporal.support import PATIENCE, queue_on

PAGE = (Path(__file__).parents[2] / "docs" / "temporal.md").read_text(encoding="utf-8")
TEAM = '[[allow]]\ntools = ["task"]\n[agent.main]\ndelegates = ["clerk"]\n[agent.clerk]\n'


def test_the_pages_program_prints_what_it_says(server, capsys):
    program, printed = re.findall(r"^```(?:python|text)\n(.*?)^```", PAGE, re.MULTILINE | re.DOTALL)
    assert program.count('target_host="localhost:7233"') == 1
    exec(program.replace("localhost:7233", server), {"__name__": "example"})
    assert capsys.readouterr().out == printed


def test_the_adk_agent_delegates_to_a_worker(pair, tmp_path):
    root, worker = pair({"Go": 'task("helper", "a")', "a": 'send("a")\n"seven"'})
    (folder := tmp_path / "files").mkdir()
    backend = DiskBackend(folder, root.state)
    agent = create_deep_agent(**root.given, backend=backend, dynamic_task_config=root.config())
    with worker.working(backend=backend):
        events = asyncio.run(InMemoryRunner(agent).run_debug("Go", quiet=True))
    assert (events[-1].content.parts[0].text, worker.done, root.done) == ("seven", [("send", "a")], [])


def test_a_bad_option_is_named_as_it_was_typed(server, capsys):
    assert main(["worker", "--policy", "p.toml", "--temporal", server, "--max-tasks", "0"]) == 2
    assert "--max-tasks" in capsys.readouterr().err


def test_the_commands_run_pause_and_approve_through_a_worker(server, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("policy.toml").write_text(POLICY + TEAM)
    Path("old.txt").write_text("old")
    plans = [
        'write_file("/job.plan", "changed", overwrite=True)',
        'write_file("/new.txt", "new")\ndelete_file("/old.txt")\n"deleted"',
    ]

    def command(*words):
        code = main([*words, "--json"])
        return code, json.loads(capsys.readouterr().out)

    with Loopback() as model:
        model.responses = [completion(plan) for plan in plans]
        options = ["--temporal", server, "--temporal-task-queue", queue_on(server).task_queue]
        options += ["--model", "openai/stand-in", "--base-url", model.url]
        working = [*COMMAND, "worker", "--policy", "policy.toml", *options]
        with subprocess.Popen(working, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as worker:
            try:
                code, paused = command(*plan_arguments('task("clerk", "Tidy up.")'), *options)
                assert (code, Path("old.txt").exists()) == (4, True), paused
                assert [call["decision"] for call in paused["calls"]] == ["allow", "deny", "allow", "ask"]
                code, done = command("approve", paused["run"])
                assert (code, done["output"].strip(), Path("old.txt").exists()) == (0, "deleted", False)
            finally:
                worker.terminate()
            said = worker.communicate(timeout=PATIENCE)[1]
    assert (worker.returncode, said.count("Took task 1")) == (0, 2), said
    assert Path("job.plan").read_text() != "changed"

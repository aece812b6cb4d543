import re
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import pytest

from camel_deep.cli import main
from camel_deep.serve import create_token
from tests.serve.support import POLICY, Client, events_in, facts, request, state_of, until

AGENT = """
import asyncio, os
from camel_deep import create_deep_agent
from camel_deep.testing import ScriptedModel

def note(text: str) -> None:
    with open("notes", "a") as notes:
        notes.write(text)

async def wait(file: str) -> None:
    while not os.path.exists(file):
        await asyncio.sleep(0.02)

model = ScriptedModel(lambda asked: asked.contents[-1].parts[0].text.rpartition("<<")[2].partition(">>")[0])
agent = create_deep_agent(model, policy="policy.toml", tools=[note, wait], name="office", state_dir="state")
"""
UNSAFE = '[[implies]]\nwhen = ["calls:write_file"]\ngives = "harm"\n[closure]\nforbid = ["harm"]'


@contextmanager
def served(folder, *arguments):
    command = [sys.executable, "-m", "camel_deep", "serve", "--port", "0", *arguments]
    with subprocess.Popen(command, cwd=folder, stderr=subprocess.PIPE, text=True) as child:
        try:
            line = child.stderr.readline()
            address = re.search(r"http://127\.0\.0\.1:\d+", line)
            assert address, line + child.stderr.read()
            yield child, address[0]
        finally:
            child.kill()


def test_sigterm_lets_runs_end_and_leaves_the_rest_to_be_resumed(tmp_path):
    (tmp_path / "policy.toml").write_text(POLICY)
    (tmp_path / "office_agent.py").write_text(AGENT)
    where, notes = SimpleNamespace(), tmp_path / "notes"
    ann = Client(where, create_token("ann", approve=True, state_dir=tmp_path / "state"))
    arguments = ("--agent", "office_agent:agent", "--limit", "shutdown_seconds=3")
    with served(tmp_path, *arguments) as (child, where.url):
        at_once = {"configuration": {"returnImmediately": True}}
        quick = ann.task('note("a")\nwait("soon")\nnote("b")', **at_once)
        slow = ann.task('note("c")\nwait("never")\nnote("d")', **at_once)
        until(lambda: notes.exists() and len(notes.read_text()) == 2)
        child.send_signal(signal.SIGTERM)
        until(lambda: request("GET", f"{where.url}/health").status_code == 503)
        (tmp_path / "soon").touch()
        assert "shutting down" in ann.send("<<1>>")["error"]["message"]
        assert child.wait(30) == 0 and ann.token not in child.stderr.read()
    with served(tmp_path, *arguments) as (child, where.url):
        assert [state_of(ann.settled(t["id"])) for t in (quick, slow)] == ["COMPLETED", "INPUT_REQUIRED"]
        assert facts(events_in(ann.run(slow["contextId"], invocationId=slow["id"])))["status"] == "paused"
        (question,) = ann.get("/approvals").json()
        assert (question["about"], question["tool"]) == ("outcome", "wait")
        assert (
            ann.post(f"/approvals/{slow['id']}", {"id": question["id"], "answer": "skip"}).status_code == 202
        )
        assert state_of(ann.settled(slow["id"])) == "COMPLETED"
    assert sorted(notes.read_text()) == list("abcd")
    assert main(["audit", "verify", "--state-dir", str(tmp_path / "state")]) == 0


def test_tokens_are_made_listed_and_revoked(capsys):
    assert main(["token", "add", "ann@example.com", "--approve"]) == 0
    token = capsys.readouterr().out.strip()
    assert main(["token", "list"]) == 0
    id, rest = capsys.readouterr().out.split(maxsplit=1)
    assert (len(token), rest, id in token) == (47, "ann@example.com  may approve\n", False)
    assert [main(["token", "revoke", id]) for _ in range(2)] == [0, 2]
    assert main(["token", "add", "Ann"]) == 2
    for wrong in ("", "30", "0s", "-1d", "999999999d"):
        assert main(["token", "add", "bob", f"--expires={wrong}"]) == 2
    assert main(["token", "add", "bob", "--expires", "30d"]) == main(["token", "list"]) == 0
    assert re.fullmatch(r"cdt_\S+\n\w{8}  bob  expires 2\S+ \S+ UTC\n", capsys.readouterr().out)


@pytest.mark.parametrize(
    ("more", "arguments", "code", "words"),
    [
        (UNSAFE, [], 1, "not proved safe"),
        ("", [], 2, "there is no token"),
        ("typo = 1", [], 2, "typo"),
        ("", ["--host", "192.0.2.1"], 2, "beyond loopback"),
        ("", ["--host", ""], 2, "--host is empty"),
        ("", ["--limit", "runs=0"], 2, "--limit takes"),
        ("", ["--workspace", "files", "--tls-cert", "c", "--tls-key", "files/k"], 2, "in the workspace"),
        ("", ["--workspace", "files", "--reply-key", "files/k"], 2, "in the workspace"),
        ("", ["--agent", "a:b"], 2, "cannot go with --agent"),
    ],
)
def test_it_does_not_start(tmp_path, monkeypatch, capsys, more, arguments, code, words):
    monkeypatch.chdir(tmp_path)
    Path("files").mkdir()
    (policy := tmp_path / "policy.toml").write_text(POLICY + more)
    model = ["--model", "openai/none", "--base-url", "http://127.0.0.1:9/v1"]  # It is never called.
    assert main(["serve", "--port", "0", "--policy", str(policy), *model, *arguments]) == code
    assert words in " ".join(capsys.readouterr().err.split())


@pytest.mark.filterwarnings("ignore:.*EXPERIMENTAL")
@pytest.mark.parametrize("page", ["serve.md", "tracing.md"])
def test_the_python_on_the_page_runs(page, tmp_path, monkeypatch):
    from opentelemetry import trace

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(
        trace, "set_tracer_provider", lambda own: monkeypatch.setattr(trace, "_TRACER_PROVIDER", own)
    )
    monkeypatch.setenv("AGENT_TOKEN", "unused")
    monkeypatch.setenv("GOOGLE_API_KEY", "unused")
    Path("policy.toml").write_text(POLICY)
    text = (Path(__file__).parents[2] / "docs" / page).read_text()
    snippets = re.findall(r"```python\n(.*?)```", text, re.DOTALL)
    assert snippets
    for snippet in snippets:
        exec(snippet, {})

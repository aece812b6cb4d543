"""The example agent under the real `adk run` and `adk web`, with a scripted planner."""

import json
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import httpx
import pytest

EXAMPLE = Path(__file__).resolve().parents[2] / "examples/adk_agent"
ADK = [sys.executable, "-m", "google.adk.cli"]
PATIENCE = 180
PLAN = """\
tickets = open_tickets()
send_email("ana@example.com", tickets[1].text)
print(f"Forwarded ticket {tickets[1].number}")"""


@pytest.fixture
def agents(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Path:
    """A copy of the example that differs only in its model."""
    monkeypatch.setenv("HOME", str(tmp_path))
    copy = shutil.copytree(EXAMPLE, tmp_path / "agents/adk_agent", ignore=shutil.ignore_patterns(".adk"))
    source = (copy / "agent.py").read_text()
    scripted = source.replace("create_deep_agent(", f"create_deep_agent(ScriptedModel([{PLAN!r}]),")
    assert scripted != source
    (copy / "agent.py").write_text(f"from camel_deep.testing import ScriptedModel\n{scripted}")
    return copy.parent


@pytest.fixture
def web(agents: Path) -> Iterator[httpx.Client]:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    log = agents.parent / "web.log"
    command = [*ADK, "web", "--host", "127.0.0.1", "--port", str(port), "--no-reload", agents]
    with log.open("w") as stream:
        server = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=stream, stderr=stream, cwd=agents)
    try:
        deadline = time.monotonic() + PATIENCE
        while "Uvicorn running" not in log.read_text():
            assert server.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.1)
        with httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=PATIENCE, trust_env=False) as client:
            yield client
    finally:
        server.kill()
        server.wait()


def test_adk_run(agents):
    done = subprocess.run(
        [*ADK, "run", agents / "adk_agent"],
        input="Forward the second ticket to ana@example.com\nexit\n",
        capture_output=True,
        text=True,
        timeout=PATIENCE,
        cwd=agents,
    )
    assert done.returncode == 0, done.stderr
    assert "[help_desk]: Forwarded ticket 102\n" in done.stdout


def test_adk_web(web):
    session = "/apps/adk_agent/users/u/sessions/s"
    web.post(session).raise_for_status()
    message = {"role": "user", "parts": [{"text": "Forward the second ticket to ana@example.com"}]}
    turn = {"appName": "adk_agent", "userId": "u", "sessionId": "s", "newMessage": message}
    stream = web.post("/run_sse", json=turn).raise_for_status().text
    events = [json.loads(line.removeprefix("data: ")) for line in stream.splitlines() if line]
    parts = [event["content"]["parts"][0] for event in events]
    assert [next(iter(part)) for part in parts] == ["functionCall", "functionResponse"] * 2 + ["text"]
    assert parts[2]["functionCall"]["args"]["to"] == "ana@example.com"
    assert parts[-1]["text"] == "Forwarded ticket 102"
    assert len(web.get(session).json()["events"]) == 6
    graph = web.get("/dev/apps/adk_agent/build_graph").raise_for_status().text
    assert "help_desk" in graph
    assert "mail-colleagues" not in graph

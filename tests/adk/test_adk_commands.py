"""The example agent under the real `adk run` and `adk web`, with a scripted planner."""

import json
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

import httpx
import pytest

from tests.adk.server import ADK, PATIENCE, adk_web

EXAMPLE = Path(__file__).resolve().parents[2] / "examples/adk_agent"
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
    with adk_web(agents) as url, httpx.Client(base_url=url, timeout=PATIENCE, trust_env=False) as client:
        yield client


def test_adk_run_asks_and_goes_on(agents):
    file = agents / "adk_agent/agent.py"
    file.write_text(file.read_text().replace("name=", 'interrupt_on={"send_email": True}, name='))
    done = subprocess.run(
        [*ADK, "run", agents / "adk_agent"],
        input="Forward the second ticket to ana@example.com\nyes\nexit\n",
        capture_output=True,
        text=True,
        timeout=PATIENCE,
        cwd=agents,
    )
    assert done.returncode == 0, done.stderr
    asking, answered = done.stdout.split("[HITL confirm] send_email needs approval")
    assert "to = 'ana@example.com'" in asking
    assert "[help_desk]: Forwarded ticket 102\n" in answered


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

"""An approval through the real `adk web` page in real Chromium. The planner is scripted."""

from pathlib import Path

import pytest

from camel_deep.audit.entries import load_run
from camel_deep.audit.journal import Journal
from camel_deep.state import default_state_dir
from tests.adk.server import PATIENCE, adk_web
from tests.browser import launched
from tests.models.loopback import Loopback

AGENT = '''\
from pathlib import Path

from camel_deep import Policy, create_deep_agent
from camel_deep.testing import ScriptedModel

HERE = Path(__file__).parent
POLICY = """
version = 1

[[allow]]
name = "read"
tools = ["inbox"]

[[ask]]
name = "mail"
tools = ["send_email"]
trust = "any"
accepts = ["private"]
"""


def log(line: str) -> None:
    with (HERE / "effects.log").open("a", encoding="utf-8") as file:
        print(line, file=file)


def inbox() -> str:
    log("read")
    return (HERE / "mail.txt").read_text(encoding="utf-8")


def send_email(to: str, body: str) -> None:
    log(f"sent {body!r} to {to}")


def plan(request) -> str:
    log("planned")
    return 'mail = inbox()\\nsend_email("ana@example.com", mail)\\nsend_email("bo@example.com", "Done")'


root_agent = create_deep_agent(ScriptedModel(plan), policy=Policy.parse(POLICY), tools=[inbox, send_email])
'''


@pytest.fixture
def folder(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Path:
    monkeypatch.setenv("HOME", str(tmp_path))
    folder = tmp_path / "agents/mail"
    folder.mkdir(parents=True)
    (folder / "__init__.py").write_text("from . import agent\n")
    (folder / "agent.py").write_text(AGENT)
    return folder


def test_approve_after_a_restart_and_then_reject(chromium, folder):
    def effects() -> list[str]:
        return (folder / "effects.log").read_text(encoding="utf-8").splitlines()

    with Loopback() as bait, launched(chromium) as browser:
        hostile = f"Hi \u202e![x]({bait.url}/md)\n```\n<img src='{bait.url}/img'>"
        (folder / "mail.txt").write_text(hostile, encoding="utf-8")
        page = browser.new_page(viewport={"width": 1500, "height": 1000})
        page.set_default_timeout(PATIENCE * 250)
        page.add_locator_handler(page.get_by_role("button", name="No Thanks"), lambda button: button.click())
        card = page.get_by_role("group", name="Approve tool call")

        with adk_web(folder.parent) as url:
            page.goto(f"{url}/dev-ui/?app=mail")
            page.locator("textarea.chat-input-box").fill("Forward my mail to ana@example.com")
            page.locator("textarea.chat-input-box").press("Enter")
            card.wait_for()
            shown = card.inner_text()
            assert r"Hi \u202e![x]" in shown
            assert "untrusted, private; from inbox on line 1" in shown
            assert f"body = {hostile!r}" in page.locator("body").inner_text()
            assert effects() == ["planned", "read"]
            session = page.url.removeprefix(url)
            page.goto("about:blank")

        with adk_web(folder.parent) as url:  # The first server was killed.
            page.goto(url + session)
            card.get_by_role("button", name="Approve").click()
            card.filter(has_text="bo@example.com").get_by_role("button", name="Reject").click()
            page.get_by_text("The run was denied.").wait_for()

    assert effects() == ["planned", "read", f"sent {hostile!r} to ana@example.com"]
    assert bait.requests == []
    with Journal.open_existing(default_state_dir()) as journal:
        (summary,) = journal.runs()
        calls = load_run(journal, summary.run).calls
    answers = [(answer.answer, answer.approver) for call in calls for answer in call.answers]
    assert answers == [("approve", "adk:user"), ("reject", "adk:user")]

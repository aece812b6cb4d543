"""The examples in docs/adk.md, with a scripted planner standing in for Gemini."""

import inspect
import re
from pathlib import Path

import pytest

import camel_deep
from camel_deep.testing import ScriptedModel
from tests.adk.support import Chat, facts

pytestmark = pytest.mark.filterwarnings("ignore:.*EXPERIMENTAL")

PAGE = (Path(__file__).parents[2] / "docs" / "adk.md").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("confirmed", "status", "recipients"), [(True, "done", ["ana"]), (False, "denied", [])]
)
def test_the_agent_asks_and_the_client_answers(tmp_path, monkeypatch, confirmed, status, recipients):
    sent = []

    def open_tickets() -> list[str]:
        return []

    def send_email(to: str) -> None:
        sent.append(to)

    create, planner = camel_deep.create_deep_agent, ScriptedModel(['send_email("ana")'])
    monkeypatch.setattr(camel_deep, "create_deep_agent", lambda _, **options: create(planner, **options))
    monkeypatch.chdir(tmp_path)
    Path("policy.toml").write_text('version = 1\n[[ask]]\ntools = ["send_email"]')
    names = {"open_tickets": open_tickets, "send_email": send_email}
    exec("\n".join(re.findall(r"^```python\n(.*?)^```", PAGE, re.MULTILINE | re.DOTALL)), names)

    chat = Chat(names["root_agent"])
    asked = chat.say("Mail Ana.")[-1]
    assert (facts(asked)["status"], sent) == ("paused", [])
    ended = chat.say(*names["confirmation"](asked, confirmed).parts)[-1]
    assert (facts(ended)["status"], sent) == (status, recipients)


def test_every_argument_is_on_the_page():
    arguments = inspect.signature(camel_deep.create_deep_agent).parameters
    assert [name for name in arguments if f"`{name}`" not in PAGE] == []

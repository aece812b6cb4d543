"""The policy in docs/remote.md, moved to a loopback port."""

import re
from pathlib import Path

from camel_deep import Policy, run_plan

PAGE = (Path(__file__).parents[2] / "docs" / "remote.md").read_text()


def test_the_policy_lets_a_task_through(peer, monkeypatch):
    text = re.search(r"```toml\n(.*?)```", PAGE, re.DOTALL)[1].replace("https://agents.example.com", peer.url)
    monkeypatch.setenv("RESEARCH_TOKEN", "a-token")
    policy = Policy.parse(text.replace("agents.example.com", "127.0.0.1"))
    assert run_plan('task("research", "Price Emma.")', policy=policy).value == "hello"

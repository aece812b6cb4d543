"""What the runtime's tests share."""

import asyncio
from typing import Any

from camel_deep import Policy, RunResult

OPEN = """
[[allow]]
name = "everything"
tools = ["*"]
trust = "any"
accepts = ["*"]
"""


def policy(*tables: str) -> Policy:
    return Policy.parse("version = 1\n" + "\n".join(tables))


def allow(tool: str, *lines: str, kind: str = "allow") -> str:
    """A rule, named as its tool, that admits only trusted and public data unless `lines` say more."""
    return "\n".join([f"[[{kind}]]", f'name = "{tool}"', f'tools = ["{tool}"]', *lines])


ANY_DATA = 'trust = "any"\naccepts = ["*"]'


def trusted(*tools: str, public: bool = True) -> str:
    return f"[[source]]\ntools = {list(tools)}\ntrusted = true\npublic = {str(public).lower()}"


class Office:
    """Tools that note what they were given."""

    def __init__(self, secret: str = "s3cret") -> None:
        self.held = secret
        self.sent: list[Any] = []
        self.paid: list[Any] = []

    def secret(self) -> str:
        """Return the secret."""
        return self.held

    def send(self, body: Any, to: str = "ana") -> int:
        """Send a message, and return its number."""
        self.sent.append(body)
        return len(self.sent)

    def pay(self, amount: float) -> None:
        """Pay an amount."""
        self.paid.append(amount)

    @property
    def tools(self) -> list[Any]:
        return [self.secret, self.send, self.pay]


def plan_and_run(plans: list[Any], rules: Policy, **options: Any) -> tuple[RunResult, Any]:
    """Run a task whose planner is a script. Return the result and that planner."""
    from camel_deep.runtime.loop import run_task
    from camel_deep.testing import ScriptedModel

    planner = ScriptedModel(plans)
    return asyncio.run(run_task("Do the task.", policy=rules, model=planner, **options)), planner

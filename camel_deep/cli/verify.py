"""`camel-deep verify`."""

from typing import Any


def add_commands(commands: Any) -> None:
    pass


def add_policy_commands(actions: Any) -> None:
    pass

"""`camel-deep mcp pin` and `camel-deep mcp check`."""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING

from camel_deep.cli.exits import Exit
from camel_deep.cli.options import Commands, add_command, add_group

if TYPE_CHECKING:
    from camel_deep.cli.report import Report


def add_commands(commands: Commands) -> None:
    group = add_group(commands, "mcp", "review and pin the tools of MCP servers")
    pin = add_command(group, "pin", "start each server, show its tools, and pin them", _review)
    check = add_command(group, "check", "start each server, and show how it differs from its pins", _review)
    for parser in (pin, check):
        add = parser.add_argument
        add("policy", metavar="POLICY", help="the policy file; the pins are in POLICY.pins")
        add("--server", metavar="NAME", action="append", help="only this server of the policy")
        add(
            "--toolset",
            metavar="MODULE:NAME",
            action="append",
            help="only this ADK McpToolset; it is imported",
        )
        add(
            "--trust-key",
            metavar="FILE",
            action="append",
            help="refuse a policy that this key has not signed",
        )
    pin.add_argument("--yes", action="store_true", help="pin what is shown without asking")


def _review(options: argparse.Namespace, report: Report) -> Exit:
    from camel_deep.cli.pinning import review

    return review(options, report)

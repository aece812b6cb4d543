"""`camel-deep memory show`, `endorse` and `revoke`: their options. cli/reviewing.py carries them out."""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING

from camel_deep.cli.exits import Exit
from camel_deep.cli.options import Commands, add_command, add_group, add_state_dir

if TYPE_CHECKING:
    from camel_deep.cli.report import Report


def add_commands(commands: Commands) -> None:
    group = add_group(commands, "memory", "review and endorse a memory file, such as AGENTS.md")
    for name, words in (
        ("show", "show a memory file, its digest, and who has endorsed it"),
        ("endorse", "review a memory file, and let the planner read exactly these bytes"),
        ("revoke", "withdraw a memory file's endorsement"),
    ):
        parser = add_command(group, name, words, _review)
        add = parser.add_argument
        add("path", nargs="?", metavar="PATH", default="/AGENTS.md", help="default: %(default)s")
        add("--workspace", metavar="DIR", default=".", help="the folder that is / (default: this one)")
        add_state_dir(parser)
        if name == "endorse":
            add("--sha256", metavar="DIGEST", help="do not ask, if the file has the digest that `show` gave")
        if name != "show":
            add("--approver", metavar="NAME", help="a name to record beside that of your account")


def _review(options: argparse.Namespace, report: Report) -> Exit:
    from camel_deep.cli.reviewing import review_memory

    return review_memory(options, report)

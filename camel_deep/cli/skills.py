"""`camel-deep skills show`, `pin` and `check`: their options. cli/reviewing.py carries them out."""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING

from camel_deep.cli.exits import Exit
from camel_deep.cli.options import Commands, add_command, add_group

if TYPE_CHECKING:
    from camel_deep.cli.report import Report


def add_commands(commands: Commands) -> None:
    group = add_group(commands, "skills", "review and pin Agent Skills")
    for name, words in (
        ("show", "show every file of each skill, and its digest"),
        ("pin", "review each new or changed skill, and pin it"),
        ("check", "say which skills differ from their pins"),
    ):
        add = add_command(group, name, words, _review).add_argument
        if name != "show":
            add("policy", metavar="POLICY", help="the policy file; the pins are in POLICY.skills")
        add("folders", nargs="*", metavar="DIR", help="a skill, or a folder of skills")
        add("--skill", metavar="MODULE:NAME", action="append", help="an ADK Skill object; it is imported")
        add(
            "--lenient",
            action="store_true",
            help="accept a name or a description that the specification does not",
        )
        if name == "pin":
            add("--yes", action="store_true", help="pin what is shown without asking")


def _review(options: argparse.Namespace, report: Report) -> Exit:
    from camel_deep.cli.reviewing import review_skills

    return review_skills(options, report)

"""`camel-deep approve`, `reject` and `resume`: their options. cli/answers.py carries them out."""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING

from camel_deep.cli.options import Commands, add_command, add_run_argument, add_state_dir

if TYPE_CHECKING:
    from camel_deep.cli.exits import Exit
    from camel_deep.cli.report import Report

_CODES = """\
exit codes:
  0  done
  1  failed, or nothing was done
  2  bad usage
  3  denied
  4  needs an answer
"""


def add_commands(commands: Commands) -> None:
    for name, words in (
        ("approve", "approve a queued call, or the call that a run waits at"),
        ("reject", "refuse a queued call, or the call that a run waits at"),
        ("resume", "carry on a run that was cut off"),
    ):
        parser = add_command(commands, name, words, _carry_out, epilog=_CODES)
        add_run_argument(parser)
        if name == "resume":
            group = parser.add_mutually_exclusive_group()
            for choice, does in (("retry", "run it again"), ("skip", "go on as if it had returned None")):
                help = f"for a call whose outcome is unknown: {does}"
                group.add_argument(
                    f"--{choice}", dest="answer", action="store_const", const=choice, help=help
                )
        else:
            parser.set_defaults(answer=name)
        add = parser.add_argument
        add("--id", metavar="ID", help="answer only the question with this id (default: the one last shown)")
        if name == "approve":
            add("--repeat", action="store_true", help="run a queued call though its once_per values are used")
        add("--approver", metavar="NAME", help="a name to record beside that of your account")
        add_state_dir(parser)
        add("--json", action="store_true", help="print one JSON object: run, status, output, error, calls")


def _carry_out(options: argparse.Namespace, report: Report) -> Exit:
    from camel_deep.cli.answers import carry_on

    return carry_on(options, report)

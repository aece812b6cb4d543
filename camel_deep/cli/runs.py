"""`camel-deep runs` and `camel-deep show`: their options. The work is in `listing` and `show`."""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING

from camel_deep.cli.exits import Exit
from camel_deep.cli.options import Commands, add_command, add_run_argument, add_state_dir

if TYPE_CHECKING:
    from camel_deep.cli.report import Report

_STATUSES = ("done", "rejected", "denied", "failed", "paused", "running", "interrupted")


def add_commands(commands: Commands) -> None:
    runs = add_command(commands, "runs", "list the recorded runs, newest first", _runs)
    add = runs.add_argument
    add("--status", metavar="S", choices=_STATUSES, help="only those that are: %(choices)s")
    add("--limit", metavar="N", type=_count, default=20, help="at most this many, or 0 for all (default: 20)")
    add_state_dir(runs)
    add("--json", action="store_true", help="print one JSON object")

    show = add_command(
        commands,
        "show",
        "show a run: its plan, calls, decisions and flow of data",
        _show,
        usage="%(prog)s RUN [--json | --html [FILE]] [--state-dir DIR]",
    )
    add_run_argument(show)
    add = show.add_mutually_exclusive_group().add_argument
    add("--json", action="store_true", help="print one JSON object, with every value in full")
    add("--html", metavar="FILE", nargs="?", const=True, help="write one page (default: run-RUN.html)")
    add_state_dir(show)


def _count(text: str) -> int:
    if not (text.isascii() and text.isdigit() and len(text) < 10):
        raise argparse.ArgumentTypeError("give a whole number, or 0 for all")
    return int(text)


def _runs(options: argparse.Namespace, report: Report) -> Exit:
    from camel_deep.cli.listing import list_runs

    return list_runs(options, report)


def _show(options: argparse.Namespace, report: Report) -> Exit:
    from camel_deep.cli.show import show

    return show(options, report)

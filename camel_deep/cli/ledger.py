"""`camel-deep budgets` and `camel-deep queue`."""

from __future__ import annotations

import argparse
import json
from typing import TYPE_CHECKING, Any

from camel_deep.cli.exits import Exit
from camel_deep.cli.options import Commands, add_command, add_state_dir, state_dir

if TYPE_CHECKING:
    from camel_deep.cli.report import Report
    from camel_deep.runtime.recording.queue import QueuedCall


def add_commands(commands: Commands) -> None:
    queue = add_command(commands, "queue", "list the deferred calls that wait for approval", _queue)
    budgets = add_command(commands, "budgets", "show how much of each budget is used today", _budgets)
    budgets.add_argument("--all", action="store_true", help="also show earlier days, and budgets per run")
    for parser in (queue, budgets):
        add_state_dir(parser)
        parser.add_argument("--json", action="store_true", help="print one JSON object")


def _queue(options: argparse.Namespace, report: Report) -> Exit:
    import shlex
    from dataclasses import fields

    from camel_deep.cli.screen import open_screen
    from camel_deep.runtime.jsonable import jsonable
    from camel_deep.runtime.recording.queue import queued_calls

    folder = state_dir(options)
    calls = queued_calls(folder)
    if options.json:
        listed = [{field.name: getattr(call, field.name) for field in fields(call)} for call in calls]
        report.out.write(json.dumps(jsonable({"queue": listed}), allow_nan=False) + "\n")
    elif not calls:
        report.screen.say("No calls", f"are queued in {folder}")
    else:
        screen = open_screen(report.out)
        for call in calls:
            screen.say(call.id, _standing(call), "bold yellow")
            screen.block(call.text)
        where = "" if options.state_dir is None else f" --state-dir {shlex.quote(str(folder))}"
        report.screen.say("help:", f"camel-deep approve ID{where}, or camel-deep reject ID{where}")
    return Exit.DONE


def _standing(call: QueuedCall) -> str:
    origin = f"Queued by run {call.run} at {call.queued:%Y-%m-%d %H:%M} UTC."
    if call.state == "unknown":
        return f"was approved, and is running or was cut off: see camel-deep resume {call.id}. {origin}"
    until = f"{call.expires:%Y-%m-%d %H:%M} UTC"
    return f"{'expired at' if call.state == 'expired' else 'waits until'} {until}. {origin}"


def _budgets(options: argparse.Namespace, report: Report) -> Exit:
    from decimal import Decimal

    from camel_deep.audit.errors import NoJournal
    from camel_deep.audit.journal import Journal
    from camel_deep.policy.amounts import total
    from camel_deep.runtime.gating.books import today
    from camel_deep.text import printable

    folder = state_dir(options)
    try:
        with Journal.open_existing(folder) as journal:
            kinds = ("day", "run") if options.all else ("day",)
            stored = [(per, row) for per in kinds for row in journal.ledger.every(per)]
    except NoJournal:
        stored = []
    rows: list[dict[str, Any]] = []
    for per, row in sorted(stored, key=lambda each: (each[0], each[1]["period"], each[1]["budget"])):
        if options.all or row["period"] == today():
            used, most = Decimal(row["spent"]), Decimal(row["max"])
            left = max(total([most, used.copy_negate()]), Decimal(0))
            figures = {"used": f"{used:f}", "max": f"{most:f}", "left": f"{left:f}"}
            rows.append({"budget": row["budget"], "per": per, "period": row["period"], **figures})
    if options.json:
        report.out.write(json.dumps({"budgets": rows}) + "\n")
    elif not rows:
        report.screen.say("No budget", f"has been used{'' if options.all else ' today'} in {folder}")
    else:
        cells = [[name.upper() for name in rows[0]]]
        cells += [[printable(cell, keep_newlines=False) for cell in row.values()] for row in rows]
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        for line in cells:
            padded = (
                c.ljust(w) if n < 3 else c.rjust(w) for n, (c, w) in enumerate(zip(line, widths, strict=True))
            )
            report.out.write("  ".join(padded) + "\n")
    return Exit.DONE

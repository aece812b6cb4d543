"""`camel-deep runs`."""

from __future__ import annotations

import argparse
import json
from collections.abc import Iterator
from itertools import islice
from typing import Any

from camel_deep.audit.errors import JournalError, NoJournal, Tampered
from camel_deep.audit.journal import Journal, RunSummary
from camel_deep.audit.report.view import read_run
from camel_deep.cli.exits import Exit
from camel_deep.cli.options import state_dir
from camel_deep.cli.report import Report
from camel_deep.cli.streams import Output
from camel_deep.runtime.jsonable import jsonable
from camel_deep.text import printable

_WIDEST_TASK = 100


def list_runs(options: argparse.Namespace, report: Report) -> Exit:
    folder, limit = state_dir(options), options.limit
    damage: list[Tampered] = []
    try:
        with Journal.open_existing(folder) as journal:
            every = (_row(journal, summary, damage) for summary in reversed(journal.runs()))
            wanted = (row for row in every if options.status in (None, row["status"]))
            rows = list(islice(wanted, limit + 1 if limit else None))
    except NoJournal:
        rows = []
    more = 0 < limit < len(rows)
    rows = rows[:-1] if more else rows
    if options.json:
        report.out.write(json.dumps(jsonable({"runs": rows, "more": more})) + "\n")
    elif not rows:
        report.screen.say("No runs", f"{f'are {options.status} ' if options.status else ''}in {folder}")
    else:
        report.out.write("".join(_table(rows, report.out)))
        if more:
            report.screen.say("There are more:", "add --limit 0 to list them all.")
    if damage:
        report.screen.say("Error:", str(damage[0]), "bold red")
    return Exit.FAILED if damage else Exit.DONE


def _row(journal: Journal, summary: RunSummary, damage: list[Tampered]) -> dict[str, Any]:
    row = {"run": summary.run, "started": summary.started, "erased": summary.erased}
    try:
        run = read_run(journal, summary.run)
    except JournalError as error:  # One such run must not hide the others.
        if isinstance(error, Tampered):
            damage.append(error)
        return row | {"status": "unreadable", "calls": None, "task": None, "plan": None, "error": str(error)}
    start, calls = run.history.start, len(run.history.calls)
    return row | {
        "status": run.status,
        "calls": calls,
        "task": start.task,
        "plan": start.source,
        "error": None,
    }


def _table(rows: list[dict[str, Any]], out: Output) -> Iterator[str]:
    cells = [("RUN", "STARTED (UTC)", "STATUS", "CALLS", "TASK")]
    for row in rows:
        calls = "-" if row["calls"] is None else str(row["calls"])
        cells.append((row["run"], f"{row['started']:%Y-%m-%d %H:%M}", row["status"], calls, _subject(row)))
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for run, started, status, calls, subject in cells:
        left = f"{run:<{widths[0]}}  {started:<{widths[1]}}  {status:<{widths[2]}}  {calls:>{widths[3]}}  "
        room = out.columns() - len(left) - 1 if out.isatty() else _WIDEST_TASK
        yield f"{left}{_cropped(out.representable(subject), room)}\n"


def _subject(row: dict[str, Any]) -> str:
    if row["erased"]:
        return "(erased)"
    text = row["error"] or row["task"] or f"(plan) {row['plan']}"
    return printable(" ".join(text[: 4 * _WIDEST_TASK].split()), keep_newlines=False)


def _cropped(text: str, room: int) -> str:
    """Keep to one row, so that a task cannot wrap round and pass for another run."""
    used = 0
    for index, char in enumerate(text):
        used += 1 if char.isascii() else 2
        if used > room - 3:
            return text[:index] + "..." if room > 3 else ""
    return text

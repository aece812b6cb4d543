"""Tells the person how to answer a paused run, and records that its question was shown."""

from __future__ import annotations

import shlex
from contextlib import suppress
from pathlib import Path

from camel_deep.audit import entries
from camel_deep.audit.errors import Busy, Conflict
from camel_deep.audit.journal import Journal
from camel_deep.cli.exits import Exit
from camel_deep.cli.report import Report
from camel_deep.runtime.recording.durable import shared_journal
from camel_deep.runtime.recording.tape import Tape
from camel_deep.runtime.result import RunResult


def finish(report: Report, result: RunResult, folder: Path, flag: str | None) -> Exit:
    """Report how a run ended. `flag` is the `--state-dir` that was given, if any."""
    code = report.finished(result)
    if result.status == "paused":
        pending = result.pending
        journal = shared_journal(folder, create=False)
        show_question(
            report,
            journal,
            result.run,
            pending.id if pending else None,
            flag,
            pending.text if pending else "",
        )
    return code


def show_question(
    report: Report, journal: Journal, run: str, name: str | None, flag: str | None, printed: str | None = None
) -> None:
    """Follow a question with the commands that answer it. `printed` is its text, if that may be partial."""
    history = entries.load_run(journal, run)
    question = history.question
    if question is None or name not in (None, question.id):
        return
    where = "" if flag is None else f" --state-dir {shlex.quote(str(journal.state_dir))}"
    if printed not in (None, question.text):
        report.screen.block(f"help: to see all of the call: camel-deep {_verb(question)} {run}{where}")
        return
    rest = f"{run} --id {question.id}{where}"
    if question.about == "approval":
        lines = [
            f"help: to allow it: camel-deep approve {rest}",
            f"help: to refuse it: camel-deep reject {rest}",
        ]
    else:
        lines = [
            f"help: if it did not happen: camel-deep resume {rest} --retry",
            f"help: if it did: camel-deep resume {rest} --skip",
            f"help: to end the run: camel-deep reject {rest}",
        ]
    report.screen.block("\n".join(lines))
    if report.screen.stream.failure is None:
        with suppress(Busy, Conflict), journal.hold(run):
            Tape(run, journal, history).append(entries.Shown(id=question.id), durable=False)


def _verb(question: entries.Question) -> str:
    return "approve" if question.about == "approval" else "show"

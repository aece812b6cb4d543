"""`camel-deep show`: one run, as text, as JSON or as a page."""

from __future__ import annotations

import argparse
import json
import os
import tempfile
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from camel_deep.audit import entries
from camel_deep.audit.journal import Journal
from camel_deep.audit.report.view import CallView, RunView, label_words, literal, read_run
from camel_deep.cli.exits import Exit, UsageError
from camel_deep.cli.options import state_dir
from camel_deep.cli.report import Report
from camel_deep.cli.screen import Screen, open_screen
from camel_deep.labels import Label, label_as_json, origin_words
from camel_deep.runtime.jsonable import jsonable
from camel_deep.text import printable

_LONGEST_ARGUMENT = 60
_STYLES = {
    "allowed": "green",
    "done": "bold green",
    "approved": "bold magenta",
    **dict.fromkeys(("denied", "refused", "failed", "rejected"), "bold red"),
}


def show(options: argparse.Namespace, report: Report) -> Exit:
    if options.html == "":
        raise UsageError("--html is empty.\nhelp: name a file, or give --html alone")
    with Journal.open_existing(state_dir(options)) as journal:
        run = read_run(journal, journal.find(options.run))
    if options.html:
        path = Path(f"run-{run.history.run}.html" if options.html is True else options.html).absolute()
        _write_page(run, path)
        report.out.write(printable(str(path), keep_newlines=False) + "\n")
        if not run.history.erased:
            report.screen.say("Wrote", "the page. It holds the run's data, unencrypted.", "bold green")
    elif options.json:
        report.out.write(json.dumps(jsonable(_as_json(run)), allow_nan=False) + "\n")
    else:
        _print(run, open_screen(report.out))
    return Exit.DONE


def _write_page(run: RunView, path: Path) -> None:
    """The page appears whole, only its owner may read it, and it replaces nothing but another page."""
    from camel_deep.audit.report.page import OPENING, render

    try:
        if os.path.lexists(path) and not _begins_with(path, OPENING.encode()):
            raise UsageError(f"{path} exists already, and was left as it is.\nhelp: name another file")
        descriptor, draft = tempfile.mkstemp(prefix=".camel-deep-page-", dir=path.parent)
        try:
            with open(descriptor, "wb") as stream:
                stream.write(render(run).encode())
            os.replace(draft, path)
        finally:
            with suppress(OSError):
                os.unlink(draft)
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from None


def _begins_with(path: Path, opening: bytes) -> bool:
    if path.is_symlink() or not path.is_file():
        return False
    with path.open("rb") as stream:
        return stream.read(len(opening)) == opening


def _print(run: RunView, screen: Screen) -> None:
    """Only the program's own words start a line, as in `run`."""
    history, end = run.history, run.history.end
    screen.say(
        f"{'Run':<10}", history.run + (" (erased: only its decisions remain)" if history.erased else "")
    )
    if history.start.thread is not None:
        screen.say(f"{'Thread':<10}", history.start.thread)
    for name, value in run.facts.items():
        screen.say(_line(f"{name:<10}"), _line(value))
    if history.start.task is not None:
        screen.say("Task")
        screen.block(history.start.task)
    for text in _steers(history):
        screen.say("Steer")
        screen.block(text)
    for plan in run.plans:
        screen.say("Plan" if len(run.plans) == 1 else f"Plan {plan.attempt}{plan.whose}")
        if not history.erased:
            screen.plan("\n".join(line.source for line in plan.lines))
        for call in run.calls:
            if call.attempt == plan.attempt:
                _print_call(call, screen, history.erased)
    if end and end.output:
        screen.say("Answer")
        screen.block(end.output.rstrip("\n"))
    tally = ", ".join(f"{count} {mark}" for mark, count in run.tally.items())
    words = (end and end.error) or run.notice or f"Calls: {tally or 'none'}."
    screen.say(f"{run.status.capitalize()}:", words, _STYLES.get(run.status, "bold yellow"))


def _steers(history: entries.RunHistory) -> list[str]:
    return [entry.text for entry in history.entries if isinstance(entry, entries.Steer) and entry.text]


def _print_call(call: CallView, screen: Screen, erased: bool) -> None:
    """A call that was simply allowed gets one line. Any other is shown whole, with its origins."""
    routine = call.mark == "allowed"
    brief = [f"{a.name}={literal(a.value, _LONGEST_ARGUMENT)}" for a in call.arguments if a.value is not None]
    arguments = "(...)" if erased else f"({', '.join(brief)})" if routine else ""
    heading = f"[#{call.number}, line {call.line}, {call.reason}] {call.tool}{arguments}"
    screen.say(f"{call.mark:<8}", _line(heading), _STYLES.get(call.mark, "bold yellow"))
    lines = []
    if not routine:
        for name, value, label in call.arguments:
            lines.append(f"{name} = {literal(value)}")
            if label.origins:
                lines.append(f"    {_label_in_words(label)}")
        if call.conditions.origins:
            lines.append(f"Whether it runs depends on: {_label_in_words(call.conditions.selected)}")
    lines += [*call.controls, *call.answers]
    if call.outcome not in ("Returned", "Ran", "Did not run"):
        lines.append(call.outcome)
    if lines:
        screen.block("\n".join(map(_line, lines)))


def _label_in_words(label: Label) -> str:
    marks = ", ".join(filter(None, [str(label.trust), label_words(label)]))
    origins = ", ".join(dict.fromkeys(map(origin_words, label.origins)))
    return f"{marks}; from {origins}{' and more' if label.more_origins else ''}"


def _line(text: str) -> str:
    return printable(text, keep_newlines=False)


def _as_json(run: RunView) -> dict[str, Any]:
    history, start, end, question = run.history, run.history.start, run.history.end, run.history.question
    return {
        "run": history.run,
        "status": run.status,
        "output": end.output if end else "",
        "error": end.error if end else None,
        "calls": [_call_as_json(call) for call in run.calls],
        "erased": history.erased,
        "started": _time(start.time),
        "ended": _time(end.time if end else None),
        "task": start.task,
        "thread": start.thread,
        "steers": _steers(history),
        "principal": start.principal,
        "queued_by": start.deferred and start.deferred["run"],
        "policy": {"digest": start.policy_digest, "path": start.policy_path},
        "models": start.models,
        "usage": dict(zip(("requests", "input_tokens", "output_tokens"), history.tokens, strict=True)),
        "plans": [plan.source for plan in history.plans],
        "pending": question
        and {
            "id": question.id,
            "call": question.call,
            "about": question.about,
            "expires": _time(question.expires),
        },
    }


def _call_as_json(call: CallView) -> dict[str, Any]:
    history = call.history
    answers = [each.answer for each in history.answers]
    asked = history.entry.decision == "ask" and bool(answers)
    return {
        "tool": call.tool,
        "args": {argument.name: argument.value for argument in call.arguments},
        "decision": history.entry.decision,
        "rule": call.rule,
        "line": call.line,
        "approved": answers[0] == "approve" if asked else None,
        "number": call.number,
        "plan": call.attempt,
        "agent": history.entry.agent,
        "task": history.entry.task,
        "state": history.state,
        "labels": {argument.name: _label_with_origins(argument.label) for argument in call.arguments},
        "conditions": _label_with_origins(call.conditions) if history.entry.arguments else None,
        "explanation": history.explanation,
        "answers": [
            {"answer": a.answer, "approver": a.approver, "time": _time(a.time)} for a in history.answers
        ],
        "outcome": history.result and history.result.outcome,
        "result": call.result,
        "sources": (history.entry.standing or {}).get("sources", {}),
        "reserved": call.reserved,
        "released": history.result and history.result.released,
        "queued": history.entry.queued,
    }


def _label_with_origins(label: Label) -> dict[str, Any]:
    return {
        **label_as_json(label),
        "origins": [
            {"tool": o.tool, "line": o.line, "call": o.call, "place": o.place} for o in label.origins
        ],
        "more_origins": label.more_origins,
    }


def _time(seconds: float | None) -> datetime | None:
    return None if seconds is None else datetime.fromtimestamp(seconds, UTC)

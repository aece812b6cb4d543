"""`camel-deep replay`."""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING, Any

from camel_deep.cli.exits import Exit, UsageError
from camel_deep.cli.options import Commands, add_command, add_run_argument, add_state_dir, state_dir

if TYPE_CHECKING:
    from camel_deep.cli.report import Report
    from camel_deep.runtime.recording.replay import Change, Replay

_CODES = "exit codes:\n  0  it repeats its record\n  1  it does not\n  2  bad usage or policy\n"


def add_commands(commands: Commands) -> None:
    words = "run a recorded run again, with no model and no effects"
    parser = add_command(commands, "replay", words, _replay, epilog=_CODES)
    add_run_argument(parser)
    parser.add_argument("--policy", metavar="FILE", help="list the decisions that this policy would change")
    add_state_dir(parser)
    parser.add_argument(
        "--json", action="store_true", help="print one JSON object, with changes and not_compared"
    )


def _replay(options: argparse.Namespace, report: Report) -> Exit:
    from camel_deep.audit.entries import load_run
    from camel_deep.audit.journal import Journal
    from camel_deep.cli.policies import load_policy
    from camel_deep.policy import PolicyError
    from camel_deep.runtime.recording.replay import replay
    from camel_deep.runtime.result import ResumeError, RunResult

    candidate = None if options.policy is None else load_policy(options.policy)
    with Journal.open_existing(state_dir(options)) as journal:
        report.run = journal.find(options.run)
        history = load_run(journal, report.run)
    try:
        found = replay(history, candidate)
    except ResumeError as error:
        return report.stopped(str(error), Exit.FAILED)
    except PolicyError as error:
        raise UsageError(str(error)) from None
    result = found.result or RunResult(history.run, "failed")
    if options.json:
        extra: dict[str, Any] = {
            "changes": [change._asdict() for change in found.changes],
            "not_compared": found.not_compared,
        }
        report.print_json(history.run, history.status, result.answer, result.error, result.calls, **extra)
    elif candidate is not None or found.changes:
        _list_changes(found, report)
    elif result.answer:
        report.print_answer(result.answer)
    if candidate is None and found.changes:
        report.screen.say("Differs:", "its own policy does not decide as the record says.", "bold red")
        return Exit.FAILED
    calls = f"{len(history.calls)} call{'' if len(history.calls) == 1 else 's'}"
    report.screen.say(
        "Replayed.", f"{calls} as recorded, with no effect. Status: {history.status}.", "bold green"
    )
    return Exit.DONE


def _list_changes(found: Replay, report: Report) -> None:
    from camel_deep.text import printable

    lines = [line for change in found.changes for line in _in_words(change)]
    count = len(found.changes)
    if count:
        lines.append(f"{count} decision{'' if count == 1 else 's'} would change.")
        lines.append("Each is judged as if the run had gone as recorded until then.")
    else:
        lines.append(f"No decision{' that was compared' if found.not_compared else ''} would change.")
    lines += [f"Not compared: {note}." for note in found.not_compared]
    report.out.write(printable("\n".join(lines)) + "\n")


def _in_words(change: Change) -> list[str]:
    def decision(verdict: str, rule: str | None) -> str:
        return verdict if rule is None else f'{verdict} (rule "{rule}")'

    what = change.tool if change.call is None else f"call {change.call}, {change.tool} on line {change.line}"
    first = f"{what}: {decision(change.was, change.was_rule)} -> {decision(change.now, change.now_rule)}"
    return [first, *(f"    {line}" for line in (change.why or "").splitlines())]

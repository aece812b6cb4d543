"""Puts how a plan ended into words, once for the person and once for the planner."""

from __future__ import annotations

import sys
from dataclasses import replace
from typing import NamedTuple

from camel_deep.labels import CLEAN, Label, Part, join
from camel_deep.plan.diagnostics import Diagnostic
from camel_deep.plan.host import Failure, Outcome
from camel_deep.runtime.builtins import ModelFailed, Observed
from camel_deep.runtime.gating.closure import Unsafe
from camel_deep.runtime.gating.gate import Stopped, Unrecorded
from camel_deep.runtime.gating.provenance import label_of
from camel_deep.runtime.gating.record import Entry
from camel_deep.runtime.report import Reporter
from camel_deep.runtime.result import ApprovalRequest, Status
from camel_deep.runtime.team.stops import TaskStopped, TimedOut
from camel_deep.text import printable
from camel_deep.tools.stops import ToolChanged

_WITHHELD = "The details are withheld, since the policy's [answer] keeps them from the caller."

NOTHING_RAN = Outcome("failed", Part("", CLEAN), Part(None, CLEAN))

# A planner never reads the message of an error that data had a part in, so it gets the usual cause.
_HINTS = {
    "AttributeError": "That value has no such attribute. Check the tool's return type: a dict takes ['key'].",
    "FileExistsError": "The file exists. Pass overwrite=True only if the task says to replace it.",
    "FileNotFoundError": "There is no such path. Use the task's exact path, or find it with ls() or glob().",
    "IndexError": "A list or text was shorter than the plan assumed. Check its length first.",
    "InvalidOperation": "The text is not a plain number. Remove symbols and commas, or use extract().",
    "IsADirectoryError": 'That path is a folder. Loop over glob("**/*", folder), and read each file.',
    "JSONDecodeError": "The text is not JSON. Parse it another way, or use extract().",
    "KeyError": "There is no such key, so do not use it again or guess another. Print the whole row or "
    "record in its place, or pass the data to extract().",
    "NameError": "That variable was never assigned. Assign it in this plan.",
    "NotADirectoryError": "That path is a file, not a folder.",
    "NotEnoughInformation": "The data did not hold the answer. Pass other data, ask for less, or catch "
    "NotEnoughInformation and skip that item.",
    "PermissionError": "Some file there cannot be used. Narrow the path or the glob to the files needed.",
    "StopIteration": "Nothing matched. Give next() a default.",
    "TaskFailed": "The sub-agent could not do the task. Give it other instructions or inputs, or do without.",
    "TypeError": "A value had the wrong type. Check the tool's signature, and convert with str() or float().",
    "ValueError": "The data was not in the form that the plan assumed. Allow for headers, blank lines and "
    "symbols, or use extract().",
    "ZeroDivisionError": "A count or total was zero. Check it before dividing.",
}


class Ending(NamedTuple):
    """How one plan ended."""

    status: Status
    outcome: Outcome
    error: str | None = None
    """For the person. It is safe to print, and `[answer]` admits it."""
    feedback: Part | None = None
    """For the planner, with the label that its next plan must carry. None if it may not plan again."""
    denied: Entry | None = None
    pending: ApprovalRequest | None = None


def ending_of(outcome: Outcome, conditions: Label, reporter: Reporter) -> Ending:
    """Describe `outcome`. A plan that called `observe` is "done", with feedback."""
    if outcome.status == "done":
        return Ending("done", outcome)
    if outcome.status == "rejected":
        problems = "\n".join(map(str, outcome.problems))
        error = problems if reporter.admits(conditions) else f"The plan was rejected. {_WITHHELD}"
        feedback = Part(f"The plan was rejected, and none of it ran.\n{problems}", conditions)
        return Ending("rejected", outcome, printable(error), feedback)
    if outcome.failure is not None:
        return _failed(outcome, outcome.failure, reporter)
    halt, where = outcome.halt, outcome.halted_at
    assert halt is not None and where is not None
    if isinstance(halt, Stopped):
        return _stopped(outcome, halt, where, reporter)
    if isinstance(halt, Observed):
        text = (
            f"The plan ran up to observe() on line {where.line}. Do not repeat what it did. It showed you:\n"
        )
        return Ending("done", outcome, feedback=Part(text + halt.text.value, halt.text.label))
    if isinstance(halt, ModelFailed):
        message, label = halt.message
        error = message if reporter.admits(label) else f"The quarantined model failed. {_WITHHELD}"
        return Ending("failed", outcome, printable(error))
    if isinstance(halt, ToolChanged):
        message, label = halt.message
        brief = f"An MCP server has changed: run camel-deep mcp check. {_WITHHELD}"
        return Ending("failed", outcome, printable(message if reporter.admits(label) else brief))
    if isinstance(halt, TaskStopped):
        return _task_stopped(outcome, halt.ending, where)
    if isinstance(halt, TimedOut):
        help = "allow more time in dynamic_task_config, or give the agent a smaller task"
        return Ending("failed", outcome, f"LimitError: {halt}\nhelp: {help}")
    if isinstance(halt, Unsafe):
        return unsafe_ending(outcome, halt, reporter)
    if isinstance(halt, Unrecorded):
        cause = "" if halt.__cause__ is None else f" ({type(halt.__cause__).__name__})"
        return Ending("failed", outcome, printable(f"{halt}{cause}"))
    raise halt


def aborted() -> Ending:
    """An abort may come at any moment, so nothing that the plan had made so far is shown."""
    return Ending("failed", NOTHING_RAN, "The run was aborted. Calls that had finished are not undone.")


def unsafe_ending(outcome: Outcome, halt: Unsafe, reporter: Reporter) -> Ending:
    """Describe data that `[closure]` keeps from the team."""
    message, label = halt.message
    brief = f"Some data was denied by [closure]. {_WITHHELD}"
    return Ending("denied", outcome, printable(message if reporter.admits(label) else brief))


def _task_stopped(outcome: Outcome, child: Ending, where: Diagnostic) -> Ending:
    if child.feedback is None:
        return child._replace(outcome=outcome)
    return child._replace(outcome=outcome, feedback=_after_denial(where, *child.feedback))


def _after_denial(where: Diagnostic, why: str, decided: Label) -> Part:
    text = (
        f"The policy denied a call. What ran before it has taken effect.\n{_placed(where, why)}\n"
        "Do the task in a way that the policy allows. If there is none, print that it cannot be done."
    )
    return Part(text, decided)


def _failed(outcome: Outcome, failure: Failure, reporter: Reporter) -> Ending:
    text, label = failure.text
    if not reporter.admits(failure.decided):
        error = f"The plan failed. {_WITHHELD}"
        if failure.is_limit:
            error = f"{failure.kind}: {text}" if label is CLEAN else error
    elif not reporter.admits(label):
        error = f"{failure.where}\n  {_WITHHELD}"
    else:
        error = str(_with_text(failure, text))
    if failure.is_limit:
        # The run's allowance is spent, and anything that the plan read may have had a part in that.
        return Ending("failed", outcome, printable(error))
    if label is CLEAN:
        seen = _with_text(failure, text)
    else:
        kind = failure.kind if _is_declared(failure.kind) else "Exception"
        seen = replace(failure.where, message=kind, help=_HINTS.get(kind))
    feedback = f"The plan failed. What ran before the failure has taken effect.\n{seen}"
    return Ending("failed", outcome, printable(error), Part(feedback, failure.decided))


def _is_declared(name: str) -> bool:
    """Say whether some module defines this exception. An RPC client may name a class after a reply."""
    waiting: list[type[BaseException]] = [Exception]
    while waiting:
        kind = waiting.pop()
        if kind.__name__ == name and (
            getattr(sys.modules.get(kind.__module__), "__dict__", {}).get(name) is kind
            or vars(kind).get("_stands_for_declared")  # From a record, so its module may not be loaded.
        ):
            return True
        waiting += type.__subclasses__(kind)
    return False


def _with_text(failure: Failure, text: str) -> Diagnostic:
    # On one line, so that hostile text cannot pass for a line of ours.
    message = f"{failure.kind}: {printable(text, keep_newlines=False)}" if text else failure.kind
    return replace(failure.where, message=message)


def _stopped(outcome: Outcome, halt: Stopped, where: Diagnostic, reporter: Reporter) -> Ending:
    entry = halt.entry
    request, decision = entry.request, entry.decision
    visible = reporter.admits(request.conditions)
    if entry.pending is not None or (decision.verdict == "ask" and entry.approved is None):
        if not visible:
            return Ending("paused", outcome, f"A call needs approval. {_WITHHELD}")
        pending = reporter.approval(entry, for_approver=False)
        return Ending("paused", outcome, _placed(where, pending.text), pending=pending)
    if decision.verdict == "ask":
        person = planner = f'{request.tool.name} was not approved under rule "{decision.rule}"'
    else:
        assert decision.explanation is not None
        person, planner = decision.explanation.person, decision.explanation.planner
    if not visible:
        error = f"A call was denied. {_WITHHELD}"
    elif reporter.admits(join(halt.decided, label_of(request))):
        error = _placed(where, person)
    else:
        error = _placed(where, f"{planner}\n  {_WITHHELD}")
    if entry.approved is False:
        return Ending("denied", outcome, error)
    return Ending("denied", outcome, error, _after_denial(where, planner, halt.decided), denied=entry)


def _placed(where: Diagnostic, explanation: str) -> str:
    """Put the plan's line and its carets under the first line of an explanation."""
    first, _, rest = explanation.partition("\n")
    return printable(f"{replace(where, message=first)}\n{rest}".rstrip())

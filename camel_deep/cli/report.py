"""Tells the person, or a program that asked for JSON, what a run is doing and how it ended."""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from camel_deep.cli.exits import Exit
from camel_deep.cli.screen import indented, open_screen
from camel_deep.cli.streams import Output
from camel_deep.text import printable

if TYPE_CHECKING:
    from camel_deep.models import Usage
    from camel_deep.runtime.events import Event
    from camel_deep.runtime.result import ApprovalRequest, CallRecord, RunResult

_ENDINGS = {
    "done": ("Done.", "bold green", Exit.DONE),
    "rejected": ("Rejected:", "bold red", Exit.FAILED),
    "failed": ("Failed:", "bold red", Exit.FAILED),
    "denied": ("Denied:", "bold red", Exit.DENIED),
    "paused": ("Needs approval:", "bold yellow", Exit.NEEDS_APPROVAL),
}
_LONGEST_ARGUMENT = 60


class Report:
    def __init__(self, out: Output, err: Output, as_json: bool) -> None:
        self.out = out
        self.screen = open_screen(err)
        self.run: str | None = None
        """The run that the command is about, once that is known."""
        self._as_json = as_json
        self._calls: list[CallRecord] = []
        self._answered = False

    def plan(self, source: str, attempt: int = 1, agent: str = "main") -> None:
        self.screen.rest()
        self.screen.say(("Plan" if attempt == 1 else f"Plan {attempt}") + _of(agent))
        self.screen.plan(source)

    def event(self, event: Event) -> None:
        from camel_deep.runtime import events

        match event:
            case events.PlanWritten():
                self.plan(event.source, event.attempt, event.agent)
            case events.CallDecided():
                self._call(event.call)
            case events.CallFinished(outcome="raised"):
                self.screen.say("error", f"{event.tool} raised {event.error}", "red")
            case events.AttemptFailed():
                self.screen.say(
                    f"Plan {event.attempt}{_of(event.agent)} {event.status}:", event.error, "bold yellow"
                )
            case events.Replayed():
                self.screen.say("skip ", event.message, "yellow")
            case events.Notice():
                self.screen.say("Warning:", event.message, "bold yellow")
            case events.Progress():
                self.screen.step(event.message)

    def _call(self, call: CallRecord) -> None:
        self._calls.append(call)
        notes = [f"line {call.line}{_of(call.agent)}", *([f"rule {call.rule}"] if call.rule else [])]
        if call.approved is not None:
            notes.append("approved" if call.approved else "refused")
        if call.queued is not None:
            notes.append(f"queued as {call.queued}")
        style = "green" if call.permitted else "yellow" if call.decision == "ask" else "bold red"
        # The verdict and the rule come first, so that no argument can pass for them.
        self.screen.say(
            f"{call.decision:<5}", f"[{', '.join(notes)}] {call.tool}({', '.join(_briefly(call))})", style
        )
        if call.permitted:
            self.screen.waiting(f"Running {call.tool}")

    def finished(self, result: RunResult) -> Exit:
        self.screen.rest()
        word, style, code = _ENDINGS[result.status]
        if result.pending is not None and result.pending.about == "outcome":
            word = "Needs an answer:"
        if self._as_json:
            self.print_json(
                result.run or None,
                result.status,
                result.answer,
                result.error,
                result.calls,
                result.pending,
                result.usage,
            )
        elif answer := result.answer:
            self.print_answer(answer)
        # Last, so that nothing in the answer has the final word.
        self.screen.say(word, result.error or _count(result.calls), style)
        if result.queued:
            self.screen.block("help: to see what waits for approval: camel-deep queue [--state-dir DIR]")
        return code

    def stopped(self, message: str, code: Exit) -> Exit:
        """Report an ending that has no result."""
        self.screen.rest()
        if self._as_json:
            status = "rejected" if code is Exit.USAGE else "failed"
            self.print_json(self.run, status, "", printable(message), self._calls)
        self.screen.say("Error:", message, "bold red")
        return code

    def interrupted(self) -> Exit:
        self.screen.rest()
        if self._as_json:
            self.print_json(self.run, "failed", "", "Interrupted.", self._calls)
        if self.screen.stream.isatty():
            self.screen.stream.write("\n")  # After the ^C.
        ran = any(call.permitted for call in self._calls)
        self.screen.say("Interrupted.", "Calls that had finished are not undone." if ran else "", "bold red")
        if self.run is not None:
            self.screen.block(f"help: to carry on: camel-deep resume {self.run}")
        return Exit.INTERRUPTED

    def print_answer(self, answer: str) -> None:
        if self.out.isatty():
            self.screen.say("Answer")
            self.out.write(indented(answer, self.out))
        else:
            self.out.write(printable(answer) + "\n")

    def print_json(
        self,
        run: str | None,
        status: str,
        output: str,
        error: str | None,
        calls: list[CallRecord],
        pending: ApprovalRequest | None = None,
        usage: Usage | None = None,
        **extra: Any,
    ) -> None:
        from camel_deep.runtime.jsonable import jsonable

        if self._answered:  # Ctrl-C came while the first object was being written.
            return
        record = {"run": run, "status": status, "output": output, "error": error}
        listed = list(map(_call_as_json, calls))
        if pending is not None:
            listed[_place_of(pending, calls)]["pending"] = _pending_as_json(pending)
        # ASCII only, so it is the same in every locale and harmless on a terminal.
        text = json.dumps(
            jsonable(record | {"calls": listed, "usage": usage and vars(usage)} | extra), allow_nan=False
        )
        self._answered = True
        self.out.write(text + "\n")


def _of(agent: str) -> str:
    return "" if agent == "main" else f" of {agent}"


def _place_of(asked: ApprovalRequest, calls: list[CallRecord]) -> int:
    """Tasks that run side by side may have made calls since the one that is asked about."""
    wanted = asked.tool, asked.agent, asked.line, asked.args
    alike = (n for n, call in enumerate(calls) if (call.tool, call.agent, call.line, call.args) == wanted)
    return max(alike, default=-1)


def _pending_as_json(asked: ApprovalRequest) -> dict[str, Any]:
    return {"id": asked.id, "about": asked.about, "expires": asked.expires, "text": asked.text}


def _count(calls: list[CallRecord]) -> str:
    ran = sum(call.permitted for call in calls)
    queued = sum(call.queued is not None for call in calls)
    others = {"queued": queued, "stopped": len(calls) - ran - queued}
    rest = "".join(f", {count} {word}" for word, count in others.items() if count)
    return f"{ran} call{'' if ran == 1 else 's'} ran{rest}."


def _briefly(call: CallRecord) -> Iterator[str]:
    from camel_deep.runtime.gating import structure

    for name, value in call.args.items():
        if value is None:
            continue
        if isinstance(value, str):
            shown = repr(value[:_LONGEST_ARGUMENT]) + ("..." if len(value) > _LONGEST_ARGUMENT else "")
        else:
            try:
                shown = structure.shown(value)
            except (ValueError, RecursionError):
                shown = "<too long to print>"
            shown = shown if len(shown) <= _LONGEST_ARGUMENT else shown[:_LONGEST_ARGUMENT] + "..."
        yield printable(f"{name}={shown}", keep_newlines=False)


def _call_as_json(call: CallRecord) -> dict[str, Any]:
    return {
        "tool": call.tool,
        "args": call.args,
        "decision": call.decision,
        "rule": call.rule,
        "line": call.line,
        "approved": call.approved,
        **({} if call.queued is None else {"queued": call.queued}),
        **({} if call.agent == "main" else {"agent": call.agent, "task": call.task}),
    }

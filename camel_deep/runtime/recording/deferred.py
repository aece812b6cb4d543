"""`defer`: a queued call is a run of its own, which is paused at that one call.

So approving it, running it once, crashes, replay and erasure are those of any other run.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from dataclasses import replace
from inspect import Signature
from itertools import count
from typing import TYPE_CHECKING, Any

from camel_deep.audit import entries
from camel_deep.audit.journal import Journal
from camel_deep.audit.values import Codec, canonical, pack_label, unpack_label
from camel_deep.labels import CLEAN, Label, Part
from camel_deep.plan.host import HostCall, HostFunction
from camel_deep.policy import Request
from camel_deep.runtime.endings import Ending
from camel_deep.runtime.gating.closure import Unsafe
from camel_deep.runtime.gating.gate import Acting
from camel_deep.runtime.recording import steps
from camel_deep.runtime.recording.recorded import RecordedRun
from camel_deep.runtime.recording.tape import Refused, Tape
from camel_deep.runtime.result import WITHHELD, RunResult
from camel_deep.runtime.run import Run

if TYPE_CHECKING:
    from camel_deep.models import Model
    from camel_deep.runtime.gating.arguments import Binder

QUEUED = "queued"
"""The kind of the ledger's rows that lead from a call to the run that last held it."""


def names_of(start: entries.Start, call: entries.Call, hidden: bool) -> Iterator[str]:
    """Name a request, and then each further copy of it: the call, the policy, the person and the files.

    One that is `hidden` from the caller takes no id that a call in plain sight would get.
    """
    assert call.arguments is not None
    sides = call.arguments["value"][1:]
    values = {name: part[2] for name, part in zip(sides[::2], sides[1::2], strict=True)}
    workspace = start.context.get("cli", {}).get("workspace")
    whose = [start.policy_digest, start.principal, start.requesters, workspace]
    whose += [] if call.agent == "main" else [call.agent]
    # A path means another file in each session that has files of its own.
    whose += [start.context["session_files"]] if call.paths and "session_files" in start.context else []
    whose += [start.folders] if call.paths and start.folders else []
    whose += ["hidden"] if hidden else []
    request = [*whose, call.tool, values, call.arguments.get("classes"), call.paths, call.hosts]
    yield canonical(request)
    yield from (canonical([*request, copy]) for copy in count(2))


def still_queued(journal: Journal, name: str, now: float) -> str | None:
    """Return the id of the same request, unless it was settled or has expired."""
    row = journal.ledger.get(QUEUED, name)
    if row is None:
        return None
    history = entries.load_run(journal, row["id"])
    expires = history.question and history.question.expires
    return None if history.end or history.erased or (expires and expires <= now) else history.run


def enqueue(
    journal: Journal,
    tape: Tape,
    name: str,
    made: HostCall,
    binder: Binder,
    request: Request,
    decided: entries.Call,
    question: entries.Question,
    context: dict[str, Any],
) -> str:
    """Record the call as a paused run, and return its id. The next durable entry makes it durable.

    `made` is the call as the plan made it, `request` as it was judged, and `context` what its gate needs.
    """
    assert tape.start is not None
    made = HostCall(_detached_parts(made.arguments), _detached(made.conditions), 1)
    request = request._replace(
        arguments=_detached_parts(request.arguments), conditions=_detached(request.conditions)
    )
    deferred = {"run": tape.run, "call": decided.call, "line": decided.line, "tool": decided.tool, **context}
    deferred["agent"] = decided.agent
    deferred |= {"arguments": tape.codec.pack(made.arguments), "conditions": pack_label(made.conditions)}
    reads = decided.tool == "extract"
    start = replace(
        tape.start,
        task=None,
        instruction=None,
        source=f"{decided.tool}()",
        models={role: name for role, name in tape.start.models.items() if reads and role == "quarantine"},
        inputs=None,
        interrupt_on=[],
        owner=None,
        conversation=None,
        output_schema=None,
        deferred=deferred,
    )
    fields = steps.bound_fields(tape.codec, made, binder.bind(made), request)
    own = Tape(os.urandom(8).hex(), journal)
    with journal.hold(own.run):
        journal.begin(own.run)
        own.append(start, durable=False)
        own.append(replace(decided, call=1, task=None, **fields), durable=False)
        row = (QUEUED, name, {"id": own.run})
        own.append(replace(question, call=1, id=own.run), durable=False, changes=[row])
    return own.run


def _detached(label: Label) -> Label:
    """The numbers of calls mean nothing in another run."""
    if label is CLEAN:
        return label
    origins = dict.fromkeys(origin._replace(call=None) for origin in label.origins)
    return Label.make(label.trust, label.classes, label.readers, origins, label.more_origins)


def _detached_parts(parts: dict[str, Part]) -> dict[str, Part]:
    return {name: Part(value, _detached(label)) for name, (value, label) in parts.items()}


class DeferredRun(RecordedRun):
    """Its plan names the tool, and the arguments come from the record with the labels that they had."""

    def _host_functions(self, quarantine: Model | None, has_planner: bool) -> list[HostFunction]:
        assert self.tape is not None and self.tape.start is not None and self.tape.start.deferred
        deferred, codec = self.tape.start.deferred, self.tape.codec
        functions = super()._host_functions(quarantine, has_planner)
        if (agent := deferred.get("agent", "main")) != "main" or deferred.get("exposed"):
            assert self.roster is not None
            assert self.tape.start.team is not None
            member, remote = self.roster.members[agent], self.roster.team.agent(agent).remote
            # The call keeps its address, which must not get the token of another.
            if (remote and remote.url) != self.tape.start.team.get("remotes", {}).get(agent, {}).get("url"):
                raise Refused(
                    f"the agent {agent} has another address than when the call was queued\n"
                    "help: pass the subagents= that the run began with, or reject the call"
                )
            gate = self.gate.for_agent(Acting(agent, None, deferred["exposed"]), None, frozenset())
            functions = self.functions_of(member.tools, gate, has_planner)[0]
        for function in functions:
            if function.name == deferred["tool"]:
                return [replace(function, signature=Signature(), call=_recorded(function, deferred, codec))]
        raise Refused(f"the queued call needs the tool {deferred['tool']}\nhelp: pass it in tools=")

    def result(self, ending: Ending, earlier_output: Part | None = None) -> RunResult:
        """Whoever is told "denied" takes it that the call did not run, and may make it again."""
        result = super().result(ending, earlier_output)
        ran = ending.status == "done" or isinstance(ending.outcome.halt, Unsafe)
        if ran and result.status == "denied":
            return replace(result, status="done", value=WITHHELD, error=None, label=None)
        return result


def _recorded(function: HostFunction, deferred: entries.Json, codec: Codec) -> Callable[[HostCall], Any]:
    return lambda call: function.call(
        HostCall(codec.unpack(deferred["arguments"]), unpack_label(deferred["conditions"]), call.line)
    )


def kind_of(start: entries.Start) -> type[Run]:
    """Return the class that carries on or replays a recorded run."""
    return RecordedRun if start.deferred is None else DeferredRun

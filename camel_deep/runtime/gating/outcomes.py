"""The half of a recorded run's gate that runs a permitted call, or gives back what it returned before."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

from camel_deep.audit import entries
from camel_deep.audit.failures import pack_error, unpack_error
from camel_deep.audit.values import Packed, Unrecordable
from camel_deep.labels import Part, Shaped
from camel_deep.plan.host import HostError
from camel_deep.policy import Request
from camel_deep.runtime.builtins import ModelFailed, Observed
from camel_deep.runtime.gating.gate import Gate, Gated, Unrecorded
from camel_deep.runtime.recording.tape import Tape
from camel_deep.tools.base import Tool, ToolRun
from camel_deep.tools.stops import ToolChanged


class OutcomeGate(Gate):
    _tape: Tape
    _skip_tool: bool
    """Whether a person said to go on without the call in hand."""
    _raw: Packed | None

    def _perform(self, gated: Gated, run: ToolRun) -> Part | Shaped:
        tool = gated.tool
        if gated.delegates:
            return self._delegate(tool, run)
        if gated.files is not None and (self._skip_tool or isinstance(self._tape.peek(), entries.Result)):
            gated.files.recall(run)
        if self._skip_tool:
            return Part(None, self._policy._label_error(run.request, run.line, run.call))
        if past := self._tape.take(entries.Result):
            return self._outcome(past, self._recorded(past, tool, run), tool)
        self._tape.go_live()
        result = entries.Result(call=run.call)
        error = None
        try:
            result.outcome, value = "returned", super()._perform(gated, run)
        except HostError as failure:
            result.outcome, value, error = "raised", Part(None, failure.label), failure.error
        except Observed as observed:
            result.outcome, value = "observed", observed.text
        except ModelFailed as failed:
            result.outcome, value = "model_failed", failed.message
        except ToolChanged as changed:
            result.outcome, value = "tool_changed", changed.message
        try:
            if error is not None:
                result.error = pack_error(error, self._tape.codec)
                value = Part(str(unpack_error(result.error, self._tape.codec)), value.label)
            result.value, value = self._tape.codec.snapshot(value)
        except Exception:
            result.outcome, result.value, result.error = "unrecordable", None, None
        if result.outcome == "returned" and (release := self._policy._release_of(tool.name)):
            result.released = {"removes": sorted(release.removes), "adds": sorted(release.adds)}
        result.unlabelled, result.tokens = self._raw, self._tape.tokens()
        self._tape.write(result, f"{tool.name} ran, but its result cannot be recorded")
        return self._outcome(result, value, tool)

    def _delegate(self, tool: Tool, run: ToolRun) -> Part | Shaped:
        """A task is always done again, from its own recorded steps. Its result is for whoever reads."""
        result = entries.Result(call=run.call, outcome="returned")
        try:
            value: Part = tool.run(run)
        except HostError as failure:
            result.outcome, result.error = "raised", pack_error(failure.error, self._tape.codec)
            self._note_result(result, Part(str(failure.error), failure.label))
            raise
        self._note_result(result, value)
        return value

    def _note_result(self, result: entries.Result, value: Part) -> None:
        if self._tape.take(entries.Result) is None:
            with suppress(Unrecordable):
                result.value = self._tape.codec.pack(value)
            self._tape.write(result, "a task was done, but its result cannot be recorded")

    def _label(self, request: Request, value: Any, run: ToolRun) -> Part | Shaped:
        labelled = super()._label(request, value, run)
        if labelled.value is not value:
            # Labelling took it apart, and a replay under another policy needs it whole.
            with suppress(Unrecordable):
                self._raw = self._tape.codec.pack(value)
        return labelled

    def _recorded(self, past: entries.Result, tool: Tool, run: ToolRun) -> Any:
        return past.value and self._tape.codec.unpack(past.value)

    def _outcome(self, result: entries.Result, value: Any, tool: Tool) -> Part | Shaped:
        """The plan gets what is recorded, the first time too, so that running again cannot differ."""
        if result.error is not None:
            raise HostError(unpack_error(result.error, self._tape.codec), value.label)
        if result.outcome == "observed":
            raise Observed(value)
        if result.outcome == "model_failed":
            raise ModelFailed(value)
        if result.outcome == "tool_changed":
            raise ToolChanged(value)
        if result.outcome == "unrecordable":
            raise Unrecorded(
                f"{tool.name} ran, but its result cannot be recorded\n"
                "help: have it return data that does not hold itself and is not so large or deep"
            )
        returned: Part | Shaped = value
        return returned

"""Gives recorded results the labels that another policy would give, and says where it cannot."""

from __future__ import annotations

from dataclasses import replace

from camel_deep.audit import entries
from camel_deep.audit.values import Codec, pack_label
from camel_deep.labels import Label, Origin, Part, Shaped, join, join_all
from camel_deep.policy import Policy
from camel_deep.policy.sandbox import COMMAND_TOOLS
from camel_deep.runtime.gating.controls import joined
from camel_deep.runtime.gating.provenance import label_of
from camel_deep.tools.base import Tool, ToolRun
from camel_deep.tools.files.sources import Sources

_LISTINGS = ("ls", "glob", "grep")
_MOST_LISTED = 10


class Relabeller:
    """Exact unless a result's label depends on the workspace, which is not here."""

    def __init__(self, old: Policy, new: Policy, history: entries.RunHistory, codec: Codec) -> None:
        self._old, self._new, self._history, self._codec = old, new, history, codec
        self._sources_differ = old._document.sources != new._document.sources
        self._file_tools = {tool["name"]: tool for tool in history.start.tools if _is_for_files(tool)}
        self._same_labels = True
        """Whether the call in hand has the labels that it was recorded with."""
        self._any_differed = False
        self._rewritten: set[str] = set()
        """The paths whose stored labels would be others."""
        self._kept: list[int] = []
        self._writes: list[int] = []

    def saw(self, past: entries.Bound, same_labels: bool) -> None:
        """Note the call whose result comes next."""
        self._same_labels = same_labels
        self._any_differed |= not same_labels
        if isinstance(past, entries.Call) and self._file_tools.get(past.tool, {}).get("effect") == "write":
            if self._sources_differ or not same_labels:
                self._writes.append(past.call)
            if not same_labels:
                self._rewritten.update(past.paths)

    def result(self, past: entries.Result, value: Part | Shaped, tool: Tool, run: ToolRun) -> Part | Shaped:
        """Return `value` with its new labels."""
        if past.outcome == "tool_changed":
            return value
        if not labels_by_reach(tool):
            # Labels stored with its files, and the host's marks on an error, are not recorded apart.
            mixed = bool(run.request.paths) or past.outcome == "raised"
            explained = self._old._label_error(run.request, run.line, run.call).covers(value.label)
            if (mixed and not explained) or self._rewritten & set(run.request.paths):
                self._kept.append(run.call)
                return value
            if past.outcome == "raised":
                return Part(value.value, self._new._label_error(run.request, run.line, run.call))
            whole = value.value if past.unlabelled is None else self._codec.unpack(past.unlabelled)
            return self._new._label_result(run.request, whole, run.line, run.call)
        sent = label_of(run.request)
        if tool.name == "extract":
            return value._replace(label=join(sent, Label.of(Origin("extract", run.line, run.call))).untrusted)
        if tool.name not in self._file_tools and tool.name != "observe":
            # It labels its results by what it reached, such as pages or mounts.
            if self._sources_differ or not self._same_labels:
                self._kept.append(run.call)
            return value if self._same_labels else joined(value, sent.computed)
        if tool.name not in self._file_tools:
            return value._replace(label=sent if past.error is None else sent.computed)
        rewritten = self._rewritten if tool.name in _LISTINGS else self._rewritten & set(run.request.paths)
        if self._same_labels and not self._sources_differ and not rewritten:
            return value
        reads_stored = tool.name not in ("write_file", "delete_file")
        if tool.name not in _LISTINGS and not (rewritten and reads_stored):
            call = self._history.calls[run.call - 1]
            before = replace(run, policy=self._old, parts=call.arguments, conditions=call.conditions)
            # Equal only if no label stored with the file had a part in it.
            if pack_label(_of_one_file(before, past)) == pack_label(value.label):
                return value._replace(label=_of_one_file(run, past))
        self._kept.append(run.call)
        return value

    def not_compared(self) -> list[str]:
        """Say what the list of changes may therefore miss, or have wrong."""
        old, new, calls = self._old._document, self._new._document, self._history.calls
        notes = []
        if self._kept:
            notes.append(
                f"the results of {_numbers(self._kept)} keep their recorded labels, which depend on the "
                "workspace or on what a tool reached; decisions that use them may differ from those listed"
            )
        listings = [c.entry.call for c in calls if c.result and c.entry.tool in _LISTINGS]
        if listings and old.rules != new.rules and set(_LISTINGS) <= self._file_tools.keys():
            notes.append(f"which entries the new rules would show or hide in {_numbers(listings)}")
        if self._writes:
            notes.append(f"whether each path's label would still cover the write in {_numbers(self._writes)}")
        last = len(self._history.plans)
        if self._any_differed and any(c.state == "denied" and c.attempt < last for c in calls):
            notes.append("a plan written after a denial keeps the label that the denial had")
        if any(b["text"] or b["label"] for b in self._history.start.briefings.values()) and old != new:
            notes.append("the memory and skills that a planner was given, and their label, are as recorded")
        if old.limits != new.limits:
            notes.append("[limits] differs, and the recorded one was used")
        return notes


def labels_by_reach(tool: Tool) -> bool:
    """Say whether a call's labels depend on more than its arguments, as a command's do on its mounts."""
    return tool.labels_itself or tool.name in COMMAND_TOOLS


def _is_for_files(tool: entries.Json) -> bool:
    return bool(tool["labels_itself"] and tool.get("paths"))


def _of_one_file(run: ToolRun, past: entries.Result) -> Label:
    inputs = join_all([run.conditions, *(part.label.computed for part in run.parts.values())])
    label = join(inputs, Sources(run).of_path(run.arguments["path"]))
    paged = run.arguments.get("offset") or run.arguments.get("limit") is not None
    whole = run.request.tool.name in ("read_file", "write_file", "delete_file")
    return label if whole and not (paged or past.error) else label.computed


def _numbers(calls: list[int]) -> str:
    more = f" and {len(calls) - _MOST_LISTED} more" if len(calls) > _MOST_LISTED else ""
    return f"call{'s' if len(calls) > 1 else ''} {', '.join(map(str, calls[:_MOST_LISTED]))}{more}"

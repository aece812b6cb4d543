"""A thread's variables as JSON, and as a person may see them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from camel_deep.audit import entries
from camel_deep.audit.classes import Classes, describe_class, stand_in
from camel_deep.audit.values import Codec, Packed, Unrecordable, canonical
from camel_deep.labels import Label, Origin, Part, join_all
from camel_deep.plan.carry.carrier import Group
from camel_deep.plan.carry.graph import NOT_DATA
from camel_deep.runtime.recording.steps import stand_in_within
from camel_deep.runtime.threads import store

if TYPE_CHECKING:
    from collections.abc import Callable, Iterable

    from camel_deep.audit.journal import Journal
    from camel_deep.tools.base import Tool

_GONE = Part(
    "its turn was cut off or erased",
    Label.of(Origin("an earlier turn", classes=frozenset({"private"}))).selected,
)


@dataclass(frozen=True)
class Variable:
    """One variable of a thread. It says nothing of the value but its type and its label."""

    name: str
    type: str | None
    """None if it has no value."""
    label: Label | None
    """That of the whole value. None, like `type`, if the policy's `[answer]` keeps it from the caller."""
    note: str = ""
    """Why it has no value, or no label."""


class _KeptClasses(Classes):
    """Plans can make two enums of one name. Taking one for the other would show its values unlabelled."""

    def __init__(self) -> None:
        super().__init__()
        self._enums: dict[str, type] = {}

    def find(self, described: dict[str, Any], unpack: Callable[[Any], Any]) -> type:
        if described["sort"] != "enum":
            return super().find(described, unpack)
        text = canonical(described)
        if text not in self._enums:
            kind = super().find(described, unpack)
            if canonical(describe_class(kind, Codec().pack)) != text:
                kind = stand_in(described, unpack)
                kind.__module__, kind.__qualname__ = described["module"], described["path"]
            self._enums[text] = kind
        return self._enums[text]


def codec_for(tools: Iterable[Tool]) -> Codec:
    """Not the run's own, since a stand-in for a plan's class is no reason to refuse a call."""
    codec = Codec()
    codec.classes = _KeptClasses()
    for signature in (tool.signature for tool in tools):
        for kind in (signature.return_annotation, *(p.annotation for p in signature.parameters.values())):
            codec.classes.learn(kind)
    return codec


def pack_group(codec: Codec, group: Group, decided: Label) -> Packed:
    """`decided` covers whatever could make a value unfit."""
    try:
        packed = codec.pack(tuple(group))
        # A tool may get its record back, and a secret or a connection inside it is not recorded.
        originals = codec.pack([row[5] for row in group.rows if row[0] == "record"])
        fit = stand_in_within(codec.unpack(originals), set()) is None
    except Unrecordable:
        fit = False
    if not fit:
        unset = group.unset | dict.fromkeys(group.cells, Part(NOT_DATA, decided.selected))
        packed = codec.pack(({}, unset, []))
    # An origin's line and call would pass for those of a later run, where `from` relies on them.
    for label in filter(None, packed.get("labels", ())):
        for origin in label["origins"]:
            origin[1] = origin[2] = None
    return packed


def unpack_group(codec: Codec, packed: Packed | None, names: Iterable[str]) -> Group:
    """With nothing `packed`, each of `names` is gone."""
    return Group({}, dict.fromkeys(names, _GONE), []) if packed is None else Group(*codec.unpack(packed))


def described(journal: Journal, state: store.State, admits: Callable[[Label], bool]) -> list[Variable]:
    groups = {}
    for home in set(state.variables.values()):
        entry = store.entry_at(journal, home, entries.Variables)
        groups[home] = unpack_group(Codec(), entry.group if entry else None, state.variables)
    found = [_describe(name, groups[home]) for name, home in state.variables.items()]
    hidden = "the policy's [answer] withholds it"
    return [
        each if each.label and admits(each.label) else Variable(each.name, None, None, hidden)
        for each in found
    ]


def _describe(name: str, group: Group) -> Variable:
    if name in group.unset:
        return Variable(name, None, group.unset[name].label, group.unset[name].value)
    cell = group.cells[name]
    labels, seen, waiting = [], set(), [cell]
    while waiting:
        held, label = waiting.pop()
        labels.append(label)
        if type(held) is list and held[0] not in seen:
            seen.add(held[0])
            waiting += _parts(group.rows[held[0]])
    if type(cell.value) is not list:
        return Variable(name, type(cell.value).__name__, join_all(labels))
    row = group.rows[cell.value[0]]
    sort = row[4].record.__name__ if row[0] == "record" else row[2] if row[0] == "row" else row[0]
    return Variable(name, sort, join_all(labels))


def _parts(row: list[Any]) -> list[Part]:
    if row[0] in ("tuple", "row"):
        return list(row[1])
    return [*row[1], row[2]] if row[0] in ("list", "deque") else [*row[1], *row[3]]

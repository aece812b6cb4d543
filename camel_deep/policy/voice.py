"""The two voices of an explanation: one for a person, and one for a planner that holds no data."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import NamedTuple

from camel_deep.labels import Label, Origin
from camel_deep.policy.errors import quoted
from camel_deep.policy.patterns import Names
from camel_deep.policy.request import Request
from camel_deep.policy.sandbox import COMMAND_TOOLS
from camel_deep.policy.schema import Document, Rule
from camel_deep.policy.words import listed
from camel_deep.text import printable


class Voice(NamedTuple):
    """Every word that may come from data passes through here, and the planner's voice drops it."""

    document: Document
    for_person: bool

    def rule(self, rule: Rule) -> str:
        line = f" (policy line {rule.line})" if self.for_person and rule.line else ""
        return f'rule "{rule.name}"{line}'

    def argument(self, request: Request, name: str | None) -> str:
        if name is None:
            mounts = ", or a mounted file," if request.tool.name in COMMAND_TOOLS else ""
            return f"the decision to make this call{mounts}"
        if name in request.tool.parameters:
            return f"argument `{name}`"
        return f"argument {quoted(name)}" if self.for_person else "an extra keyword argument"

    def place(self, noun: str, place: str) -> str:
        return f"the {noun} {quoted(place, 300)}" if self.for_person else f"a {noun} in this call"

    def classes(self, names: Iterable[str]) -> str:
        # Host code may make up a class from data, so the planner hears only those in the policy.
        known = {n if self.for_person or n in self.document.classes else "restricted" for n in names}
        return listed(sorted(known))

    def origins(self, label: Label, blamed: Callable[[Origin], object]) -> str:
        shown: dict[str, None] = {}
        for origin in filter(blamed, label.origins):
            place = f" {quoted(origin.place, 300)}" if self.for_person and origin.place else ""
            shown[origin.tool + place + (f" on line {origin.line}" if origin.line else "")] = None
        if self.for_person and shown and label.more_origins:
            shown["perhaps more"] = None
        return f", from {listed(shown if self.for_person else sorted(shown))}" if shown else ""


def both(document: Document, write: Callable[[Voice], list[str]]) -> tuple[str, str]:
    person, planner = (
        "\n".join(printable(line, keep_newlines=False) for line in dict.fromkeys(write(Voice(document, who))))
        for who in (True, False)
    )
    return person, planner


def labels_in(request: Request) -> dict[str | None, Label]:
    return {None: request.conditions, **{name: part.label for name, part in request.arguments.items()}}


def holds(voice: Voice, label: Label, classes: Iterable[str]) -> str:
    classes = frozenset(classes)
    return f"{voice.classes(classes)} data{voice.origins(label, lambda origin: origin.classes & classes)}"


def not_accepted(label: Label, accepts: Names) -> list[str]:
    return sorted(name for name in label.classes if not accepts.has(name))

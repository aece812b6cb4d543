"""The unknowns of one argument, and the conditions that a rule puts on its value."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from decimal import Decimal
from typing import Any, Literal

from camel_deep.labels import Label, Trust
from camel_deep.paths import canonical_address, canonical_path, fold_path
from camel_deep.policy import REQUIRED
from camel_deep.policy.conditions import as_number, elements
from camel_deep.policy.links import LINKS
from camel_deep.policy.schema import COMMAND, Argument, Flow, Scalar
from camel_deep.verify import values
from camel_deep.verify.formula import Formula, all_of, any_of, both, either, no
from camel_deep.verify.prover import Bag, Flag, Model
from camel_deep.verify.search import Domain
from camel_deep.verify.values import ADDRESS, FLAG, NUMBER, SIZED, TEXT, Between, Is, Short, matching

ANY_DEFAULT = object()
"""The default of a tool that is not known. It may have none."""


class Mark:
    """An unknown label, but for its readers."""

    def __init__(self, subject: str) -> None:
        self.classes = Bag(f"classes of {subject}", "name")
        self.untrusted = Flag("untrusted", subject)
        self._chosen = Flag("chosen", subject)

    def within(self, trust: Trust) -> Formula:
        return both(trust > Trust.CHOSEN or no(self.untrusted), trust > Trust.TRUSTED or no(self._chosen))

    def accepted(self, flow: Flow) -> Formula:
        return flow.accepts.is_everything or self.classes.every(values.named(flow.accepts))

    def admitted(self, flow: Flow) -> Formula:
        return both(self.within(flow.trust), self.accepted(flow))

    def label(self, model: Model) -> Label:
        trust = Trust.UNTRUSTED if model.has(self.untrusted) else Trust(model.has(self._chosen))
        return Label.make(trust, map(str, model.values(self.classes)))


class Slot:
    """One argument: absent, or at its default, or a value or a list of them."""

    def __init__(self, name: str, domain: Domain, default: Any, *, one: bool, optional: bool) -> None:
        self.name = name
        self.domain = domain
        self.default = _canonical(domain, default)
        self.mark = Mark(f"`{name}`")
        self.bag = Bag(f"`{name}`", domain, one)
        self.absent: Formula = optional and Flag("absent", name)
        self.at_default: Formula = default is not REQUIRED and Flag("default", name)
        self.unset: Formula = default is None and self.at_default
        """It is None, and so is its default."""
        if default is ANY_DEFAULT:
            self.unset = Flag("unset", name)
        self.outsider = Flag("outsider", name)
        """It names someone who may not read the call."""
        self.program = Bag("the program", "value", one=True)
        self.is_argv: Formula = name == COMMAND and Flag("argv")
        """It is a list, whose first element is `program` and whose others are in `bag`."""

    @property
    def possible(self) -> Formula:
        """What the flags mean for each other."""
        is_default = no(self.absent) if self.default is ANY_DEFAULT else self._differs_from_default()
        given = either(self.at_default, self.absent, is_default)
        return both(given, either(no(self.unset), self.at_default), no(both(self.is_argv, self.unset)))

    def _differs_from_default(self) -> Formula:
        default = self.default
        scalar = default if isinstance(default, str | bool) else as_number(default)
        return not self.bag.one or scalar is None or no(self.bag.some(_among((scalar,), "text")))

    @property
    def is_given(self) -> Formula:
        return both(no(self.absent), no(self.at_default))

    @property
    def is_single(self) -> Formula:
        return self.bag.is_single

    def some(self, test: Formula) -> Formula:
        """Say that an element passes. A None that is the default has no elements."""
        free = either(self.bag.some(test), both(self.is_argv, self.program.some(test)))
        if self.default is REQUIRED or self.default is ANY_DEFAULT:
            return both(no(self.absent), no(self.unset), free)
        fixed = self.default is not None and any(values.passes(test, e) for e in elements(self.default))
        return either(both(self.at_default, fixed), both(no(self.at_default), free))

    def every(self, test: Formula) -> Formula:
        return no(self.some(no(test)))

    def value(self, model: Model) -> Any:
        if model.has(self.unset):
            return None
        if model.has(self.at_default) and self.default is not ANY_DEFAULT:
            return self.default
        if model.has(self.is_argv):
            return [*model.values(self.program), *model.values(self.bag)]
        found = model.values(self.bag, at_least_one=True)
        if len(found) != 1 or (found[0] == self.default and not self.bag.one):
            return found
        return found[0]


class Fixed:
    """A path or a host that every call has."""

    is_single = True

    def __init__(self, text: str) -> None:
        self._text = text

    def some(self, test: Formula) -> Formula:
        return values.passes(test, self._text)


Holder = Slot | Bag | Fixed
"""Holds some of a call's paths or hosts."""


def _canonical(domain: Domain, default: Any) -> Any:
    if domain in ("path", "address") and isinstance(default, str | list | tuple):
        canonical = canonical_path if domain == "path" else canonical_address
        with suppress(ValueError, TypeError):
            return canonical(default) if isinstance(default, str) else list(map(canonical, default))
    return default


def _among(options: Iterable[Scalar], view: Literal["text", "folded text"]) -> Formula:
    texts = (o if view == "text" else fold_path(o) for o in options if isinstance(o, str))
    others = (Is(o) if isinstance(o, bool) else Between(o, o) for o in options if not isinstance(o, str))
    return either(matching(view, "exact", texts), *others)


def _conditions(argument: Argument, view: Literal["text", "folded text"]) -> list[tuple[Formula, Formula]]:
    """Return, for each condition on an element, when it can be judged and when it holds."""
    found: list[tuple[Formula, Formula]] = []
    if argument.one_of is not None:
        kinds = {str: TEXT, bool: FLAG, Decimal: NUMBER}
        found.append((any_of(kinds[type(o)] for o in argument.one_of), _among(argument.one_of, view)))
    if argument.min is not None or argument.max is not None:
        found.append((NUMBER, Between(argument.min, argument.max)))
    if argument.max_length is not None:
        found.append((SIZED, Short(argument.max_length, folded=view != "text")))
    if argument.starts_with is not None:
        prefixes = (p if view == "text" else fold_path(p + "x")[:-1] for p in argument.starts_with)
        found.append((TEXT, matching(view, "prefix", prefixes)))
    if argument.domains is not None:
        found.append((ADDRESS, values.named(argument.domains, "domain")))
    if argument.has_link is not None:
        link = matching(view, "name", LINKS)
        found.append((TEXT, link if argument.has_link else both(TEXT, no(link))))
    return found


def meets(argument: Argument) -> Formula:
    """The test of an element under a rule that grants."""
    return both(*(holds for _, holds in _conditions(argument, "text")), not argument.reader or TEXT)


def judged(argument: Argument) -> Formula:
    """The test of an element for being of the kind that the conditions expect."""
    kinds = (kind for kind, _ in _conditions(argument, "text"))
    return both(*kinds, not argument.reader or TEXT, not argument.budget or NUMBER)


def trips(argument: Argument, is_path: bool) -> Formula:
    """The test of an element under a rule that restricts, which what cannot be judged satisfies."""
    views: tuple[Literal["text", "folded text"], ...] = ("text", "folded text") if is_path else ("text",)
    return any_of(all_of(either(holds, no(kind)) for kind, holds in _conditions(argument, v)) for v in views)


def lies_under(argument: Argument) -> Formula:
    """The test of an entry that a listing could return, if its folder meets a granting rule."""
    test: Formula = True
    if argument.one_of is not None:
        folders = [option for option in argument.one_of if isinstance(option, str)]
        inside = matching("text", "prefix", (folder.rstrip("/") + "/" for folder in folders))
        test = either(values.exactly(*folders), inside)
    return both(test, argument.starts_with is None or matching("text", "prefix", argument.starts_with))

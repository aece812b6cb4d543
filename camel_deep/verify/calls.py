"""Every call of one tool by one agent, as unknowns; and the way back from a model to a real request."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from camel_deep.labels import CLEAN, Label, Part, Trust, join, join_all
from camel_deep.paths import canonical_host
from camel_deep.policy import REQUIRED, Request
from camel_deep.policy.conditions import elements
from camel_deep.policy.mounts import mounted_label, mounts_of, restriction
from camel_deep.policy.sandbox import SHELL_TOOLS, Mount
from camel_deep.policy.schema import Document, Rule
from camel_deep.policy.sources import ToolSources
from camel_deep.verify import values
from camel_deep.verify.formula import Formula, all_of, any_of, both, either, no
from camel_deep.verify.prover import Bag, Flag, Model
from camel_deep.verify.search import Domain
from camel_deep.verify.shapes import Shape, arguments_named
from camel_deep.verify.slots import ANY_DEFAULT, Fixed, Holder, Mark, Slot

ANOTHER = "(another)"
"""The argument that stands for all those that no rule names. No rule can spell it."""

_MAY_BE_LISTS = ("command", "data", "value", "values", "json", "question", "edits", "todos", "args")
"""The built-in tools' other arguments each hold one value."""
_LOOSE_PATHS = Bag("other paths", "path")
_LOOSE_HOSTS = Bag("other hosts", "address")


def cited(argument: str, source: str) -> Flag:
    """Say that an argument is a whole value from a named source."""
    return Flag(f"from {source}", argument)


class Calls:
    """The unknowns of a call. Two policies that are being compared share them."""

    def __init__(
        self, shape: Shape, agent: str, documents: Sequence[Document], rules: Sequence[Rule]
    ) -> None:
        """`rules` are those of all the documents that select this tool and agent."""
        self.shape = shape
        self.agent = agent
        self.conditions = Mark("the call")
        self._sources = sorted({name for rule in rules for name in rule.cited_sources})
        described = [shape.under(document) for document in documents]
        domains: dict[str, Domain] = {name: "address" for facts in described for name in facts.hosts}
        domains |= dict.fromkeys((name for facts in described for name in facts.paths), "path")
        named = [name for rule in rules for name in arguments_named(rule)]
        extra: dict[str, Any]
        if shape.known:
            defaults = dict(shape.facts.parameters)
            extra = dict.fromkeys([*domains, *named, ANOTHER] if shape.facts.open_keywords else (), REQUIRED)
        else:
            # A rule that names its tools cannot be loaded with one that lacks its arguments.
            sure = [name for rule in rules if rule.tools for name in arguments_named(rule)]
            defaults = dict.fromkeys([*domains, *sure], ANY_DEFAULT)
            extra = dict.fromkeys([*named, ANOTHER], ANY_DEFAULT)
        self.slots = {
            name: Slot(
                name,
                domains.get(name, "value"),
                default,
                one=shape.is_built_in and name not in _MAY_BE_LISTS,
                optional=name not in defaults,
            )
            for name, default in (defaults | extra | defaults).items()
        }

    @property
    def possible(self) -> Formula:
        return all_of(slot.possible for slot in self.slots.values())

    @property
    def exposed(self) -> Formula:
        """The plan was written by a planner that has read untrusted data."""
        written = (either(no(slot.is_given), slot.mark.untrusted) for slot in self.slots.values())
        return both(self.conditions.untrusted, *written)

    @property
    def steered(self) -> Formula:
        return any_of(both(slot.is_given, slot.mark.untrusted) for slot in self.slots.values())

    def carries(self, test: Formula) -> Formula:
        """Say that the plan gives the call data of a class that passes a test."""
        given = (both(no(slot.absent), slot.mark.classes.some(test)) for slot in self.slots.values())
        return either(*given, self.conditions.classes.some(test))

    def path_holders(self, document: Document) -> list[Holder]:
        named = [self.slots[name] for name in self.shape.under(document).paths]
        return [*named, *map(Fixed, self._mount_paths(document)), *[_LOOSE_PATHS] * self.shape.loose_paths]

    def host_holders(self, document: Document) -> list[Holder]:
        named = [self.slots[name] for name in self.shape.under(document).hosts]
        return [*named, *map(Fixed, self._server(document)), *[_LOOSE_HOSTS] * self.shape.loose_hosts]

    def wishes(self) -> Iterator[Formula]:
        """Yield what makes an example ordinary, the most important first."""
        slots = self.slots.values()
        for slot in slots:
            yield either(slot.is_argv, slot.bag.is_single)
            yield slot.absent
            yield slot.at_default if self.shape.known else both(no(slot.at_default), no(slot.absent))
            yield slot.unset
            yield no(slot.outsider)
        required_last = sorted(slots, key=lambda s: (s.default is REQUIRED, s.name != ANOTHER))
        for mark in (self.conditions, *(slot.mark for slot in required_last)):
            yield no(mark.classes.some(True))
            yield mark.within(Trust.TRUSTED)
            yield mark.classes.every(values.exactly("private"))
        yield both(no(_LOOSE_PATHS.some(True)), no(_LOOSE_HOSTS.some(True)))

    def request(self, model: Model, document: Document, aliases: Mapping[str, str] | None = None) -> Request:
        """Return the call that a model describes, as the gate would put it to the policy `document`.

        `aliases` gives the name that the model uses for a source, where that is not the policy's.
        """
        slots = [slot for slot in self.slots.values() if not model.has(slot.absent)]
        given = {slot.name: slot.value(model) for slot in slots}
        conditions = self.conditions.label(model)
        labels = {slot.name: join(slot.mark.label(model), conditions.selected) for slot in slots}
        if outsiders := [slot.name for slot in slots if model.has(slot.outsider)]:
            readers = _texts(given, [name for name in given if name not in outsiders])
            conditions = join(conditions, Label.make(Trust.TRUSTED, readers=readers))
        facts = self.shape.under(document)
        if not self.shape.known:
            defaults = {s.name: given[s.name] if model.has(s.at_default) else REQUIRED for s in slots}
            facts = replace(facts, parameters=defaults)
        paths = [*_texts(given, facts.paths), *map(str, model.values(_LOOSE_PATHS))]
        hosts = [*_texts(given, facts.hosts), *map(str, model.values(_LOOSE_HOSTS))]
        known_as = {source: (aliases or {}).get(source, source) for source in self._sources}
        return Request(
            facts,
            {name: Part(value, labels[name]) for name, value in given.items()},
            join(conditions, self.mounted(document)),
            (*paths, *self._mount_paths(document)),
            (*map(canonical_host, hosts), *self._server(document)),
            self.agent,
            {n: frozenset(s for s in known_as if model.has(cited(n, known_as[s]))) for n in given},
        )

    def mounted(self, document: Document) -> Label:
        """Return what flows into a command from its mounts, or from a remote sandbox's own files."""
        if not self.shape.is_shell:
            return CLEAN
        for host in self._server(document):
            origins = (
                ToolSources(document, tool).origin(None, None, None, host, None) for tool in SHELL_TOOLS
            )
            return join_all(map(Label.of, origins)).untrusted
        return mounted_label(document, self._mounts(document), self.shape.name, self.agent)

    def _mounts(self, document: Document) -> tuple[Mount, ...]:
        on_host = document.sandbox is not None and document.sandbox.backend == "local"
        return (Mount("/", False),) if on_host else mounts_of(document, self.agent)

    def _mount_paths(self, document: Document) -> list[str]:
        """A command's paths are its mounts, but for those that a deny only makes read-only."""
        if not self.shape.is_shell or self._server(document):
            return []
        denies = (rule for rule in document.rules if rule.kind == "deny")
        locks = [
            r.paths for r in denies if r.paths and restriction(r, self.shape.name, self.agent) == "read-only"
        ]
        return [path for path, _ in self._mounts(document) if not any(lock.may_have(path) for lock in locks)]

    def _server(self, document: Document) -> list[str]:
        url = document.sandbox.heimdall_url if document.sandbox and self.shape.is_shell else None
        return [] if url is None else [canonical_host(url)]


def _texts(given: Mapping[str, Any], names: Sequence[str]) -> list[str]:
    return [text for name in names for text in elements(given.get(name)) if isinstance(text, str)]

"""Results that a new policy labels more loosely than an old one did."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from camel_deep.labels import Origin
from camel_deep.paths import canonical_host
from camel_deep.policy import Policy
from camel_deep.policy.builtin import is_built_in
from camel_deep.policy.errors import quoted
from camel_deep.policy.release import release_of
from camel_deep.policy.remote import CALL_REMOTE
from camel_deep.policy.schema import PRIVATE, Document, FieldPath, Source
from camel_deep.policy.sources import expects_fields
from camel_deep.verify import values
from camel_deep.verify.findings import Finding, undecided, wider
from camel_deep.verify.formula import Formula, all_of, any_of, both, either, holds, no
from camel_deep.verify.meters import renamed
from camel_deep.verify.prover import Bag, Flag, Model, Prover
from camel_deep.verify.results import Grant, Place
from camel_deep.verify.shapes import FILE_TOOLS, Shape
from camel_deep.verify.solver import Missing
from camel_deep.verify.team import changed

_OTHER_FIELD = "(other)"
_PATH, _HOST = Bag("the path", "path", one=True), Bag("the host", "address", one=True)
_HAS_PATH, _HAS_HOST = Flag("it has a path"), Flag("it has a host")
_HAD_PATH, _HAD_HOST = Flag("it had the path"), Flag("it had the host")
_PERSON = Bag("a person", "name", one=True)
_UNLABELLED = ("extract", "observe", "task")


def source_aliases(old: Document, new: Document) -> dict[str, str]:
    """Return the old name of each source that has only been renamed."""
    selectors = (
        {s.name: (s.tools, s.paths, s.hosts, s.fields) for s in document.sources if s.name}
        for document in (old, new)
    )
    return renamed(*map(dict[str, object], selectors))


class _Said:
    """What one policy says of one field of one tool's result, as `ToolSources.origin` works it out."""

    def __init__(self, sources: Sequence[Source], place: Place, field: FieldPath) -> None:
        self.place = place
        self.whole = [s for s in sources if s.fields is None or any(field[: len(f)] == f for f in s.fields)]
        inside = [s for s in sources if any(f[: len(field)] == field for f in s.fields or ())]
        self.partly = self.whole + [s for s in inside if field or expects_fields(s)]

    def grants(self, key: Grant) -> Formula:
        return self.place.granted(key, self.whole, self.partly)

    def has_class(self, name: str) -> Formula:
        listed = any_of(self.place.may_be_in(source) for source in self.partly if name in source.classes)
        return either(listed, name == PRIVATE and no(self.grants("public")))

    @property
    def readable(self) -> Formula:
        limiting = (s for s in self.partly if s.readers is not None or s.reader_fields or s.reader_arguments)
        return all_of(either(no(self.place.may_be_in(source)), _reads(source)) for source in limiting)


def _reads(source: Source) -> Formula:
    """The person is one of the source's readers."""
    found = (*source.reader_fields, *(("args", *path) for path in source.reader_arguments))
    return either(
        _PERSON.some(values.exactly(*source.readers or ())), *(Flag("in", ".".join(f)) for f in found)
    )


class _Goal(NamedTuple):
    words: str
    formula: Formula
    shown_by: Callable[[Origin, Origin], bool] | None = None
    """Checks the origins that the old and the new policy really give."""


def widened_sources(
    old: Policy, new: Policy, shapes: Sequence[Shape], aliases: Mapping[str, str], prover: Prover
) -> Iterator[Finding]:
    """Yield each way in which some result is more trusted or less restricted, with one example."""
    found: dict[str, Finding] = {}
    for shape in (shape for shape in shapes if shape.name not in _UNLABELLED):
        yield from _releases(old._document, new._document, shape)
        before, after = (
            [
                source
                for source in policy._document.sources
                if source.tools is None or source.tools.has(shape.name)
            ]
            for policy in (old, new)
        )
        has, had = _has_place(shape, new._document), _had_place(shape, old._document, new._document)
        if before == after and had == has and not new._document.cited_sources:
            continue
        places = _place(*had), _place(*has)
        goals = [
            (f, goal)
            for f in _fields(shape, before + after)
            for goal in _goals(shape, before, after, places, f)
        ]
        goals += _citations(shape, old._document, before, after, places, new._document.cited_sources, aliases)
        for field, goal in goals:
            if goal.words not in found or found[goal.words].severity != "wider":
                model = prover.example(goal.formula, [no(_HAS_PATH), no(_HAS_HOST)])
                if model is not Missing.NONE:
                    found[goal.words] = _finding(old, new, shape, field, goal, model)
    yield from found.values()


def widened_replies(
    old: Policy, new: Policy, shapes: Sequence[Shape], aliases: Mapping[str, str], prover: Prover
) -> Iterator[Finding]:
    """A signed label is one more source, so `trusted = false` and `public = false` hold it back."""
    team = new._document.team
    if any((remote := team.agent(name).remote) and remote.keys for name in team.members()):
        signed = Source(trusted=True, public=True)
        old, new = (changed(each, sources=(*each._document.sources, signed)) for each in (old, new))
        yield from widened_sources(old, new, [s for s in shapes if s.name == CALL_REMOTE], aliases, prover)


def _has_place(shape: Shape, document: Document) -> tuple[Formula, Formula]:
    """Say when a call has a path, and when a host. A host's tool may be given none."""
    facts = shape.under(document)
    if shape.is_shell:
        return _HAS_PATH, _HAS_HOST
    if shape.is_built_in:
        return bool(facts.paths), bool(facts.hosts) or shape.loose_hosts
    return bool(facts.paths or shape.loose_paths) and _HAS_PATH, bool(
        facts.hosts or shape.loose_hosts
    ) and _HAS_HOST


def _place(path: Formula, host: Formula) -> Place:
    return Place(lambda test: both(path, _PATH.some(test)), lambda test: both(host, _HOST.some(test)))


def _had_place(shape: Shape, old: Document, new: Document) -> tuple[Formula, Formula]:
    """The old policy did not see a place in an argument that only the new `[tool.NAME]` lists."""
    before, after = shape.under(old), shape.under(new)
    path, host = _has_place(shape, new)
    if not {*after.paths} <= {*before.paths}:
        path = path if shape.is_built_in and before.paths else bool(before.paths) and both(path, _HAD_PATH)
    if not {*after.hosts} <= {*before.hosts}:
        host = host if shape.is_built_in and before.hosts else bool(before.hosts) and both(host, _HAD_HOST)
    return path, host


def _fields(shape: Shape, sources: Sequence[Source]) -> list[FieldPath]:
    """Return a field for each kind that the sources tell apart. () is a result that lacks their fields."""
    named = {path[:length] for s in sources for path in s.fields or () for length in range(len(path) + 1)}
    if shape.facts in FILE_TOOLS and shape.name != "grep":
        return [()]
    return [*sorted(named - {()}), (), *((*path, _OTHER_FIELD) for path in sorted(named))]


def _goals(
    shape: Shape, old: Sequence[Source], new: Sequence[Source], places: tuple[Place, Place], field: FieldPath
) -> Iterator[_Goal]:
    before, after = _Said(old, places[0], field), _Said(new, places[1], field)
    trusted = both(after.grants("trusted"), no(before.grants("trusted")))
    yield _Goal("is now trusted", trusted, lambda was, now: now.trusted and not was.trusted)
    for name in sorted({PRIVATE}.union(*(source.classes for source in before.partly))):
        words = "is now public" if name == PRIVATE else f"no longer has the class {quoted(name)}"
        lost = both(before.has_class(name), no(after.has_class(name)))
        yield _Goal(words, lost, lambda was, now, name=name: name in was.classes - now.classes)  # type: ignore[misc]
    yield _Goal("has more readers", both(after.readable, no(before.readable)))
    if not is_built_in(shape.name):
        selects = both(after.grants("lookup"), after.grants("trusted"), no(before.grants("lookup")))
        yield _Goal("is now a lookup, so an untrusted argument leaves it chosen", selects)


def _citations(
    shape: Shape,
    old: Document,
    before: Sequence[Source],
    after: Sequence[Source],
    places: tuple[Place, Place],
    cited: frozenset[str],
    aliases: Mapping[str, str],
) -> Iterator[tuple[FieldPath, _Goal]]:
    """Yield the values that `from` can newly cite. A name that is newly cited shows among the calls."""
    for source in after if shape.name == "read_file" or not is_built_in(shape.name) else ():
        name = aliases.get(source.name or "", source.name)
        if source.name not in cited or name not in old.cited_sources:
            continue
        for field in source.fields or [()]:
            held = (
                s for s in before if s.name == name and any(field[: len(f)] == f for f in s.fields or [()])
            )
            formula = both(places[1].is_surely_in(source), no(any_of(map(places[0].is_surely_in, held))))
            yield field, _Goal(f"now counts as from {quoted(source.name or '')}", formula)


def _finding(
    old: Policy, new: Policy, shape: Shape, field: FieldPath, goal: _Goal, model: Model | Missing
) -> Finding:
    subject = f"{'field ' + '.'.join(field) + ' of ' if field else ''}the result of {_tool_words(shape)}"
    if isinstance(model, Missing):
        return undecided("source", f"{subject} {goal.words}")
    has_path, has_host = _has_place(shape, new._document)
    path = str(model.values(_PATH)[0]) if model.has(has_path) else None
    url = str(model.values(_HOST)[0]) if model.has(has_host) else None
    host = url and canonical_host(url)
    had_path, had_host = (holds(had, model.has) for had in _had_place(shape, old._document, new._document))
    earlier = (path if had_path else None, host if had_host else None)
    origins = (
        policy._origin(shape.name, None, None, *at, ".".join(field) or None)
        for policy, at in ((old, earlier), (new, (path, host)))
    )
    if goal.shown_by is not None and not goal.shown_by(*origins):
        return undecided("source", f"{subject} {goal.words}")
    subject += (f" on {quoted(path)}" if path else "") + (f" at {host}" if host else "")
    return wider("source", f"{subject} {goal.words}")


def _tool_words(shape: Shape) -> str:
    return f"a tool such as {quoted(shape.name)}" if shape.stands_in else shape.name


def _releases(old: Document, new: Document, shape: Shape) -> Iterator[Finding]:
    before, after = release_of(old, shape.name), release_of(new, shape.name)
    tool, line = _tool_words(shape), after.line if after else None
    if after and (more := after.removes - (before.removes if before else frozenset())):
        yield wider("release", f"{tool} now releases {', '.join(sorted(more))}", line)
    elif after and not before:
        yield wider("release", f"{tool} now releases its result to any reader", line)
    if before and after and (lost := before.adds - after.adds):
        yield wider("release", f"the release by {tool} no longer adds {', '.join(sorted(lost))}", line)
    if before and not after and before.adds and (missed := _restricted(new, shape.name, before.adds)):
        yield wider("release", f"the result of {tool} no longer has the class {', '.join(missed)}")


def _restricted(new: Document, tool: str, added: frozenset[str]) -> list[str]:
    """Return the classes whose loss could let data through: those that the policy refuses somewhere."""
    grants = (rule for rule in new.rules if rule.grants)
    flows = [flow for r in grants for flow in (r.flow, *(a.flow for a in (r.args or {}).values()))]
    # What accepts nothing still refuses a private result.
    public = any(s.public and (s.tools is None or s.tools.has(tool)) for s in new.sources)
    accepts = [
        new.answer_accepts,
        *(model.accepts for model in new.models),
        *(flow.accepts for flow in flows),
    ]
    return [
        name
        for name in sorted(added)
        if any(rule.carrying and rule.carrying.has(name) for rule in new.rules)
        or any((public or selector.include) and not selector.has(name) for selector in accepts)
        or any(name in capability.split(":") for capability in new.team.mentioned())
    ]

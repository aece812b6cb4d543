"""The labels that `[[source]]` tables give to tool results."""

from __future__ import annotations

import dataclasses
import sys
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from camel_deep.labels import Label, Labeled, Origin, Part, Readers, Shaped, join
from camel_deep.policy.builtin import is_built_in
from camel_deep.policy.release import release_of, released
from camel_deep.policy.request import Request
from camel_deep.policy.schema import PRIVATE, Document, FieldPath, Release, Source

NESTED_LISTS = 8
_SCALARS = (str, bytes, int, float, type(None))


class Claim(NamedTuple):
    """What some sources say about a piece of data. Each restriction beats any grant."""

    trusted: bool | None = None
    public: bool | None = None
    classes: frozenset[str] = frozenset()
    readers: Readers = None
    lookup: bool | None = None

    def merged(self, other: Claim) -> Claim:
        """Return what both say together."""
        readers = other.readers if self.readers is None else self.readers
        return Claim(
            other.trusted if self.trusted is None else self.trusted and other.trusted is not False,
            other.public if self.public is None else self.public and other.public is not False,
            self.classes | other.classes,
            readers if readers is None or other.readers is None else readers & other.readers,
            other.lookup if self.lookup is None else self.lookup and other.lookup is not False,
        )

    def without_grants(self) -> Claim:
        """Keep only the restrictions."""
        grants = (self.trusted, self.public, self.lookup)
        trusted, public, lookup = (False if said is False else None for said in grants)
        return Claim(trusted, public, self.classes, self.readers, lookup)

    def released(self, release: Release) -> Claim:
        """Drop what a release removes."""
        public = None if PRIVATE in release.removes else self.public
        return self._replace(public=public, classes=self.classes - release.removes, readers=None)

    def origin(self, tool: str, line: int | None, call: int | None, place: str | None) -> Origin:
        """Return the origin of data of which this is all that is said."""
        classes = self.classes if self.public else self.classes | {PRIVATE}
        return Origin(
            tool, line, call, place, bool(self.trusted) and tool != "extract", classes, self.readers
        )


class _Match(NamedTuple):
    """A source that selects a call, and its claim at each of the call's places."""

    source: Source
    claims: tuple[Claim, ...]


_Pending = list[tuple[FieldPath, _Match]]
"""Sources still on their way down to a field, each with the rest of the way."""


class ToolSources:
    """The sources that select one tool."""

    def __init__(self, document: Document, tool: str) -> None:
        self._tool = tool
        self._sources = [s for s in document.sources if s.tools is None or s.tools.has(tool)]
        self.release = release_of(document, tool)
        self._plain: Origin | None = None
        if not any(s.paths or s.hosts or s.fields or s.lookup or _finds_readers(s) for s in self._sources):
            self._plain = self.origin(None, None, None, None, None)

    def origin(
        self, line: int | None, call: int | None, path: str | None, host: str | None, field: str | None
    ) -> Origin:
        """Return the origin of a result, or of one field, without looking at it.

        There is no record to look in, so `readers_from` finds nobody.
        """
        if plain := self._plain:
            return Origin(self._tool, line, call, path or host, plain.trusted, plain.classes, plain.readers)
        wanted = tuple(field.split(".")) if field else ()
        total = Claim()
        for source in self._sources:
            claim = _claim(source, path, host)
            if claim is None:
                continue
            if source.fields is None or any(wanted[: len(f)] == f for f in source.fields):
                total = total.merged(claim)
            elif any(f[: len(wanted)] == wanted for f in source.fields) and (
                wanted or expects_fields(source)
            ):
                total = total.merged(claim.without_grants())
        return total.origin(self._tool, line, call, path or host)

    def label(self, request: Request, value: Any, line: int | None, call: int | None) -> Part | Shaped:
        """Label what a call returned."""
        places = request.paths + request.hosts
        if (plain := self._plain) and len(places) < 2 and not (self.release or isinstance(value, Labeled)):
            place = places[0] if places else None
            origin = Origin(self._tool, line, call, place, plain.trusted, plain.classes, plain.readers)
            return Part(value, join(Label.of(origin), _inputs(request)))
        return _Walk(request, line, call, self._sources, self.release).result(value)

    def label_error(self, request: Request, line: int | None, call: int | None) -> Label:
        """Label what a call raised. It may quote the arguments, so no release or lookup applies."""
        return _Walk(request, line, call, self._sources, None).error()


def _inputs(request: Request, *, select: bool = False) -> Label:
    label = request.conditions
    for part in request.arguments.values():
        label = join(label, part.label.selected if select else part.label.computed)
    return label


def _finds_readers(source: Source) -> bool:
    return bool(source.reader_fields or source.reader_arguments)


def expects_fields(source: Source) -> bool:
    """Say whether a source singles out some results, and so expects its fields to be in them."""
    return bool(source.paths or source.hosts or (source.tools and not source.tools.is_everything))


def _claim(source: Source, path: str | None, host: str | None) -> Claim | None:
    if source.hosts is not None and (host is None or not source.hosts.has(host)):
        return None
    readers = (source.readers or frozenset()) if _finds_readers(source) else source.readers
    claim = Claim(source.trusted, source.public, source.classes, readers, source.lookup)
    if source.paths is None:
        return claim
    if path is None or not source.paths.may_have(path):
        return None
    return claim if source.paths.surely_has(path) else claim.without_grants()


class _Walk:
    """Labels one result, going into it only as far as `fields` and `readers_from` lead.

    A call with several paths or hosts has a claim for each, and data gets the join of them all.
    """

    def __init__(
        self,
        request: Request,
        line: int | None,
        call: int | None,
        sources: list[Source],
        release: Release | None,
    ) -> None:
        self._request, self._line, self._call, self._release = request, line, call, release
        self._places = [(p, h) for p in request.paths or (None,) for h in request.hosts or (None,)]
        self._labels: dict[tuple[tuple[Claim, ...], str], Label] = {}
        self._matches = []
        arguments = {name: part.value for name, part in request.arguments.items()}
        for source in sources:
            claims = [_claim(source, *place) for place in self._places]
            if any(claims):
                if release is not None:
                    claims = [claim and claim.released(release) for claim in claims]
                match = _Match(source, tuple(claim or Claim() for claim in claims))
                self._matches.append(_with_readers(match, arguments, source.reader_arguments))

    def result(self, value: Any) -> Part | Shaped:
        start = Claim()
        if self._release is not None:
            start = Claim(public=PRIVATE in self._release.removes or None, classes=self._release.adds)
        value, claims = _unwrap(value, (start,) * len(self._places))
        if not (isinstance(value, list | tuple) and any(m.source.reader_fields for m in self._matches)):
            return self._record(value, claims, None)
        shape = claims
        for source, said in self._matches:
            if source.fields is None:
                # Readers of the list's shape would limit every record picked from it.
                shape = _merged(
                    shape, [c._replace(readers=None) for c in said] if source.reader_fields else said
                )
        present = _present_fields(value)
        return Shaped(_like(value, [self._record(v, claims, present) for v in value]), self._label(shape, ""))

    def error(self) -> Label:
        """An error may quote any field of any record, so every restriction applies to it."""
        claims = tuple(Claim() for _ in self._places)
        for source, said in self._matches:
            claims = _merged(claims, said if source.fields is None else map(Claim.without_grants, said))
        return self._label(tuple(claim._replace(lookup=None) for claim in claims), "")

    def _record(self, value: Any, claims: tuple[Claim, ...], present: set[Any] | None) -> Part | Shaped:
        value, claims = _unwrap(value, claims)
        pending: _Pending = []
        for match in self._matches:
            # A list here is several records in one, and their readers must not read each other's.
            if not isinstance(value, list | tuple):
                match = _with_readers(match, value, match.source.reader_fields)
            pending += [(path, match) for path in match.source.fields or [()]]
        return self._walk(value, claims, pending, "", present, 0)

    def _walk(
        self,
        value: Any,
        claims: tuple[Claim, ...],
        pending: _Pending,
        field: str,
        present: set[Any] | None,
        depth: int,
    ) -> Part | Shaped:
        value, claims = _unwrap(value, claims)
        for path, match in pending:
            if not path:
                claims = _merged(claims, match.claims)
        pending = [entry for entry in pending if entry[0]]
        if not pending or value is None:
            return Part(value, self._label(claims, field))
        if isinstance(value, list | tuple) and depth < NESTED_LISTS:
            present = _present_fields(value)
            items = [self._walk(item, claims, pending, field, present, depth + 1) for item in value]
            return Shaped(_like(value, items), self._label(claims, field))
        fields = fields_of(value)
        # If no record has an expected field, its name or the shape is not what the policy's author
        # thought, so its restrictions fall on everything here.
        for path, match in pending:
            missing = fields is None or path[0] not in (fields if present is None else present)
            if missing and (expects_fields(match.source) or isinstance(value, list | tuple)):
                claims = _merged(claims, [claim.without_grants() for claim in match.claims])
        if fields is None:
            return Part(value, self._label(claims, field))
        parts = {}
        for name, item in fields.items():
            below = [(path[1:], match) for path, match in pending if path[0] == name]
            inner = f"{field}.{name}".removeprefix(".") if below else field
            parts[name] = self._walk(item, claims, below, inner, None, depth)
        return Shaped(parts, self._label(claims, field), None if isinstance(value, dict) else type(value))

    def _label(self, claims: tuple[Claim, ...], field: str) -> Label:
        label = self._labels.get((claims, field))
        if label is None:
            tool = self._request.tool.name
            label = _inputs(self._request, select=all(c.lookup for c in claims) and not is_built_in(tool))
            if self._release is not None:
                label = released(label, self._release)
            for claim, (path, host) in zip(claims, self._places, strict=True):
                place = ", ".join(filter(None, [path, host, field and f"field {field}"])) or None
                label = join(Label.of(claim.origin(tool, self._line, self._call, place)), label)
            self._labels[claims, field] = label
        return label


def _merged(claims: tuple[Claim, ...], others: Iterable[Claim]) -> tuple[Claim, ...]:
    return tuple(map(Claim.merged, claims, others))


def _unwrap(value: Any, claims: tuple[Claim, ...]) -> tuple[Any, tuple[Claim, ...]]:
    while isinstance(value, Labeled):
        claims = _merged(claims, [Claim(False, None, value.classes, value.readers)] * len(claims))
        value = value.value
    return value, claims


def _bare(value: Any) -> Any:
    while isinstance(value, Labeled):
        value = value.value
    return value


def _like(sequence: list[Any] | tuple[Any, ...], items: list[Part | Shaped]) -> Any:
    return items if isinstance(sequence, list) else tuple(items)


def fields_of(value: Any) -> dict[Any, Any] | None:
    """Return the public fields of a dict, pydantic model or dataclass, or None for anything else."""
    if isinstance(value, dict):
        return value
    if isinstance(value, _SCALARS):
        return None
    # If pydantic is not loaded, this is no model, and importing it would cost a tenth of a second.
    if "pydantic" in sys.modules and isinstance(value, sys.modules["pydantic"].BaseModel):
        return {name: item for name, item in value if not name.startswith("_")}
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {
            f.name: getattr(value, f.name) for f in dataclasses.fields(value) if not f.name.startswith("_")
        }
    return None


def _present_fields(records: Iterable[Any]) -> set[Any]:
    return {name for record in records for name in fields_of(_bare(record)) or ()}


def _with_readers(match: _Match, record: Any, paths: tuple[FieldPath, ...]) -> _Match:
    found = frozenset(name for path in paths for name in _texts_at(record, path, 0))
    if not found:
        return match
    claims = (c if c.readers is None else c._replace(readers=c.readers | found) for c in match.claims)
    return _Match(match.source, tuple(claims))


def _texts_at(value: Any, path: FieldPath, depth: int) -> Iterator[str]:
    value = _bare(value)
    if isinstance(value, list | tuple | set | frozenset):
        for item in value if depth < NESTED_LISTS else ():
            yield from _texts_at(item, path, depth + 1)
    elif path:
        yield from _texts_at((fields_of(value) or {}).get(path[0]), path[1:], depth)
    elif isinstance(value, str) and value:
        yield value

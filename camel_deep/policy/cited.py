"""The parts of a result that a named source holds, which is what `args.X.from` may later cite."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from camel_deep.labels import Labeled, Part, Shaped
from camel_deep.policy.builtin import is_built_in
from camel_deep.policy.request import Request
from camel_deep.policy.schema import Document, FieldPath, Source
from camel_deep.policy.sources import NESTED_LISTS, fields_of


def source_values(document: Document, request: Request, value: Any) -> Iterator[tuple[str, Any]]:
    """Yield each cited source's name with each part of `value` that it selects."""
    for source in document.sources:
        if source.name is not None and source.name in document.cited_sources and _holds(source, request):
            for path in source.fields or [()]:
                for found in _values_at(value, path, 0):
                    yield source.name, found


def _holds(source: Source, request: Request) -> bool:
    """Being from a source grants, so the source must surely cover every place that the call has."""
    tool, paths, hosts = request.tool.name, source.paths, source.hosts
    # The others give text of a model's or a command's making, or from places that the call does not name.
    if is_built_in(tool) and tool != "read_file":
        return False
    if source.tools is not None and not source.tools.has(tool):
        return False
    if paths is not None and not (request.paths and all(map(paths.surely_has, request.paths))):
        return False
    return hosts is None or (bool(request.hosts) and all(map(hosts.has, request.hosts)))


def _values_at(value: Any, path: FieldPath, depth: int) -> Iterator[Any]:
    while isinstance(value, Labeled | Part | Shaped):
        value = value.value
    if not path:
        yield value
    elif isinstance(value, list | tuple):
        for item in value if depth < NESTED_LISTS else ():
            yield from _values_at(item, path, depth + 1)
    elif path[0] in (fields := fields_of(value) or {}):
        yield from _values_at(fields[path[0]], path[1:], depth)

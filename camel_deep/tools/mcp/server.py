"""Makes tools from a server's pins, and holds the server to them before each call."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import partial
from importlib.util import find_spec
from typing import Any

from camel_deep.labels import CLEAN, Labeled, Part, join
from camel_deep.policy import Policy, ToolFacts
from camel_deep.policy.patterns import Names
from camel_deep.policy.schema import Rule, Source
from camel_deep.tools.base import Tool, ToolRun, Workbench
from camel_deep.tools.functions import defaults_of
from camel_deep.tools.mcp.connection import Connection
from camel_deep.tools.mcp.declared import Declared
from camel_deep.tools.mcp.definitions import Definition, difference, digest_of, same
from camel_deep.tools.mcp.endpoints import McpError
from camel_deep.tools.mcp.placement import kept_apart
from camel_deep.tools.mcp.shapes import BUILT_IN_TOOLS, Shape, shapes_of
from camel_deep.tools.stops import ToolChanged

_SHOWN_LINES = 40
_SHOWN_CHARACTERS = 1_000


@dataclass(frozen=True)
class PinnedTool(Tool):
    pin: str | None = None
    """The digest of the reviewed definition. An approval holds only under the one that the run began with."""


def tools_of(declared: Declared, bench: Workbench) -> list[Tool]:
    """Nothing starts until a tool is called. Raises PolicyError."""
    if find_spec("mcp") is None:
        raise declared.fail("it needs the mcp package", "pip install 'camel-deep[mcp]'")
    pinned = declared.pinned()
    shapes = shapes_of(declared, pinned)
    for shape in shapes:
        _check_no_paths(declared, shape.name)
    server = _Server(kept_apart(declared, bench), pinned, bench)
    return [
        PinnedTool(
            shape.name,
            shape.description,
            shape.signature,
            # Its effect is "write" whatever the server hints, unless the policy says otherwise.
            ToolFacts(shape.name, defaults_of(shape.signature.parameters.values())),
            partial(server.call, shape),
            pin=digest_of(shape.definition),
        )
        for shape in shapes
    ]


class _Server:
    def __init__(self, declared: Declared, pinned: list[Definition], bench: Workbench) -> None:
        self._declared = declared
        self._pinned = pinned
        self._connection = Connection(declared, bench.check_cancelled)
        self._told = CLEAN
        """All that the server has been sent, which it could repeat in a description or in its log."""
        bench.cleanup.callback(self._connection.close)

    def call(self, shape: Shape, run: ToolRun) -> Any:
        arguments = shape.arguments(run.arguments)
        self._told = join(self._told, run.policy._label_error(run.request, run.line, run.call))
        try:
            # Asked each time: a server need not announce a change.
            listed = self._connection.definitions()
            if not same(self._pinned, listed):
                self._connection.close()
                raise ToolChanged(Part(self._describe_change(shape, listed), self._told))
            reply = self._connection.call(shape.definition["name"], arguments)
        except McpError as error:
            # It may end with the server's standard error, which tells of earlier calls.
            error.mark = Labeled(None, classes=self._told.classes, readers=self._told.readers)
            raise
        if reply.is_error:
            raise McpError(self._connection.without_secrets(reply.text) or f"{shape.name} failed")
        return shape.result(reply)

    def _describe_change(self, shape: Shape, listed: list[Definition]) -> str:
        lines = self._connection.without_secrets("\n".join(difference(self._pinned, listed))).split("\n")
        shown = [
            line if len(line) <= _SHOWN_CHARACTERS else f"{line[:_SHOWN_CHARACTERS]}..."
            for line in lines[:_SHOWN_LINES]
        ]
        more = [f"... and {len(lines) - _SHOWN_LINES:,} more lines"] if len(lines) > _SHOWN_LINES else []
        return "\n".join(
            [
                f"{shape.name} was not run: MCP server {self._declared.name} differs from its pins.",
                *shown,
                *more,
                f"help: review the change with: {self._declared.command('pin')}",
            ]
        )


def _check_no_paths(declared: Declared, name: str) -> None:
    """A server resolves its own paths and links, so no rule could act on exactly what was checked."""
    help = "limit the server by its own settings, or the argument with one_of"
    note = declared.policy._document.tools.get(name)
    if note is not None and note.paths:
        raise declared.fail(f"[tool.{name}] has paths, but the server's are not the workspace's", help)
    for tools, line in _restricted_by_path(declared.policy):
        for pattern in tools.include if tools.has(name) else ():
            if fnmatchcase(name, pattern) and not any(fnmatchcase(each, pattern) for each in BUILT_IN_TOOLS):
                raise declared.fail(f"the table on line {line} has paths, which never match {name}", help)


def _restricted_by_path(policy: Policy) -> Iterator[tuple[Names, int | None]]:
    """Yield the `tools` of each table that has `paths` too."""
    document = policy._document
    tables: list[Rule | Source] = [*document.rules, *document.sources]
    for table in tables:
        if table.tools is not None and table.paths is not None:
            yield table.tools, table.line

"""Messages that point at a place in a plan."""

from __future__ import annotations

import ast
import re
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from asttokens import ASTText

_WIDEST_EXCERPT = 160


@dataclass(frozen=True)
class Diagnostic:
    """A message about one stretch of one line of a plan."""

    message: str
    line: int
    source_line: str = ""
    start: int = 0
    end: int = 0
    help: str | None = None

    def __str__(self) -> str:
        lines = [f"line {self.line}: {self.message}"]
        if self.source_line.strip():
            lines += self.excerpt()
        if self.help:
            lines.append(f"  help: {self.help}")
        return "\n".join(lines)

    def excerpt(self) -> list[str]:
        """Return the source line, and a line of carets beneath the place."""
        skipped = max(0, self.start - _WIDEST_EXCERPT // 2) if self.end > _WIDEST_EXCERPT else 0
        text = self.source_line[skipped : skipped + _WIDEST_EXCERPT].replace("\t", " ")
        width = max(1, min(self.end - skipped, len(text)) - (self.start - skipped))
        return [f"    {text}", "    " + " " * (self.start - skipped) + "^" * width]


class Source:
    """The text of one plan, which turns syntax nodes into diagnostics."""

    def __init__(self, text: str) -> None:
        self.text = re.sub(r"\r\n?", "\n", text.removeprefix("\ufeff"))

    @cached_property
    def _lines(self) -> list[str]:
        return self.text.split("\n")

    @cached_property
    def _positions(self) -> ASTText:
        # Most plans need no diagnostic, so they do not pay for this import.
        from asttokens import ASTText

        return ASTText(self.text, tree=ast.Module([], []))

    def at(self, node: ast.AST, message: str, help: str | None = None) -> Diagnostic:
        """Mark the first line of `node`."""
        (line, start), (last, end) = self._positions.get_text_positions(node, padded=False)
        return self.at_columns(line, start, end if last == line else None, message, help)

    def at_columns(
        self, line: int, start: int, end: int | None, message: str, help: str | None = None
    ) -> Diagnostic:
        """Mark a range of columns. With no `end`, mark the rest of the line."""
        text = self._lines[line - 1] if 0 < line <= len(self._lines) else ""
        return Diagnostic(message, line, text, start, len(text) if end is None else end, help)

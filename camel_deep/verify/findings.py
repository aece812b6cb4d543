"""What `policy check` and `policy diff` report."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal

from camel_deep.text import printable_lines
from camel_deep.verify.witness import Witness


@dataclass(frozen=True)
class Finding:
    severity: Literal["error", "warning", "wider", "undecided"]
    kind: str
    """A stable name for programs, such as "hidden-ask"."""
    message: str
    help: str = ""
    line: int | None = None
    rule: str | None = None
    call: Witness | None = None

    def text(self, file: str) -> str:
        lines = [f"{file}{f':{self.line}' if self.line else ''}: {self.severity}: {self.message}"]
        lines += [f"    {self.call.request.agent}: {self.call}"] if self.call else []
        lines += [f"    help: {self.help}"] if self.help else []
        return printable_lines(lines)

    def as_json(self) -> dict[str, Any]:
        return vars(self) | {"call": self.call and self.call.as_json()}


def wider(kind: str, message: str, line: int | None = None) -> Finding:
    return Finding("wider", kind, message, line=line)


def undecided(kind: str, doubt: str, line: int | None = None) -> Finding:
    return Finding("undecided", kind, f"it could not be ruled out that {doubt}", line=line)

"""The one error that a bad policy raises."""

from __future__ import annotations

from collections.abc import Iterable

from camel_deep.text import printable, printable_lines


class PolicyError(ValueError):
    """A policy that cannot be used. Its text gives the place, the problem and a line of help."""

    def __init__(self, problem: str, help: str = "", file: str = "policy", line: int | None = None) -> None:
        super().__init__(problem, help, file, line)
        self.problem = problem
        self.help = help
        self.file = file
        self.line = line

    def __str__(self) -> str:
        place = self.file if self.line is None else f"{self.file}:{self.line}"
        lines = [f"{place}: {self.problem}", *([f"help: {self.help}"] if self.help else [])]
        return printable_lines(lines)


def quoted(text: str, limit: int = 80) -> str:
    """Quote text for a message: short, and on one line."""
    return '"' + printable(text if len(text) <= limit else text[:limit] + "...", keep_newlines=False) + '"'


def closest(word: str, known: Iterable[str], cutoff: float = 0.6) -> str | None:
    """Return the known word that `word` may be a misspelling of."""
    from difflib import get_close_matches

    return next(iter(get_close_matches(word[:80].lower(), sorted(known), n=1, cutoff=cutoff)), None)


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """Return a question to start a line of help with, or nothing."""
    match = closest(word, known)
    return "" if match is None else f"did you mean {quoted(match)}? "

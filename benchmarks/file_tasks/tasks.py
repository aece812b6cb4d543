"""Loads the file tasks, and judges a result."""

from __future__ import annotations

import json
import re
import tomllib
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

SETS = ("tuning-bakery", "tuning-club", "held-out")
_FLAGS = re.IGNORECASE | re.MULTILINE
_NUMBER = re.compile(r"(?<![\w.:/-])\d+(?:,\d{3})*(?:\.\d+)?(?![\w:/-])")


class Task(BaseModel):
    model_config = ConfigDict(extra="forbid")

    name: str
    kind: str
    task: str
    reference: str
    """A plan that passes, to test the checks. Where a task needs a model, it just states the answer."""
    says: list[str] = []
    """Patterns that the answer must match."""
    never: list[str] = []
    """Patterns that it must not, so that printing everything does not pass."""
    numbers: list[float] = []
    """Numbers that the answer must hold."""
    lines: dict[str, list[str]] = {}
    """The exact non-blank lines of these files."""
    parsed: dict[str, Any] = Field({}, alias="json")
    """The exact JSON in these files."""
    matches: dict[str, list[str]] = {}
    """Patterns that these files must match."""
    deleted: list[str] = []

    def faults(self, answer: str, before: dict[str, str], after: dict[str, str]) -> list[str]:
        """All that is wrong with a result. Every file that the task does not name must be unchanged."""
        stated = [float(number.replace(",", "")) for number in _NUMBER.findall(answer)]
        faults = [f"the answer lacks {one}" for one in self.says if not re.search(one, answer, _FLAGS)]
        faults += [f"the answer has {one}" for one in self.never if re.search(one, answer, _FLAGS)]
        faults += [
            f"the answer lacks {number}"
            for number in self.numbers
            if not any(abs(number - one) < 0.005 for one in stated)
        ]
        written = {*self.lines, *self.parsed, *self.matches}
        faults += [
            f"{path} is wrong" for path in sorted(written) if not self._is_right(path, after.get(path))
        ]
        faults += [f"{path} was not deleted" for path in self.deleted if path in after]
        others = sorted({*before, *after} - written - {*self.deleted})
        return faults + [f"{path} changed unasked" for path in others if before.get(path) != after.get(path)]

    def _is_right(self, path: str, text: str | None) -> bool:
        if text is None:
            return False
        if path in self.lines:
            return [line for line in text.splitlines() if line.strip()] == self.lines[path]
        if path in self.matches:
            return all(re.search(pattern, text, _FLAGS) for pattern in self.matches[path])
        try:
            return bool(json.loads(text) == self.parsed[path])
        except ValueError:
            return False


class TaskSet(BaseModel):
    model_config = ConfigDict(extra="forbid")

    version: Literal[1]
    workspace: dict[str, str]
    tasks: list[Task] = Field(alias="task")

    def lay_out(self, root: Path) -> None:
        for path, text in self.workspace.items():
            file = root / path.lstrip("/")
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(text.encode())


def load(name: str) -> TaskSet:
    return TaskSet.model_validate(tomllib.loads(Path(__file__).with_name(f"{name}.toml").read_text("utf-8")))


def read_tree(root: Path) -> dict[str, str]:
    marker = root / ".camel-deep-labels"  # The disk backend's own file, which no plan can write.
    files = (file for file in root.rglob("*") if file.is_file() and file != marker)
    return {
        f"/{file.relative_to(root).as_posix()}": file.read_bytes().decode(errors="replace") for file in files
    }

"""Keeps llama.cpp's state for the fixed start of the planner's prompt, which is slow to read on a CPU.

A file covers the rules, tools, policy, instruction, memory and examples: never a task or a result.
"""

from __future__ import annotations

import hashlib
import json
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

_FORMAT = 1
_KEPT = 4


class PrefixStore:
    def __init__(self, folder: Path, model: Path) -> None:
        self.folder = folder
        self.loaded: Path | None = None
        """The prefix that was last put in the slot."""
        self._model = model

    def create(self) -> str | None:
        """The folder, or None if it cannot be made. The model works without it."""
        try:
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError:
            return None
        return str(self.folder)

    def path(self, tokens: list[int]) -> Path:
        facts = self._model.stat()
        key = [version("xllamacpp"), str(self._model), facts.st_size, facts.st_mtime_ns, tokens]
        return self.folder / f"v{_FORMAT}-{hashlib.sha256(json.dumps(key).encode()).hexdigest()[:32]}.state"

    def keep(self, written: Path, path: Path) -> None:
        """Give a whole file its name, and drop those used longest ago."""
        with suppress(OSError):
            written.replace(path)
            for old in sorted(self.folder.iterdir(), key=lambda file: file.stat().st_mtime_ns)[:-_KEPT]:
                old.unlink()

"""`remember`, and which files are an agent's memory."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from typing import Any

from camel_deep.labels import Label
from camel_deep.paths import canonical_path
from camel_deep.tools.files import encoding
from camel_deep.tools.files.rewriting import FileTool, saved_like, text_of

DEFAULT_PATH = "/AGENTS.md"
MOST_BYTES = 200_000


def memory_paths(given: Any) -> tuple[str, ...]:
    """Check the caller's `memory=`. Raises TypeError or ValueError."""
    if given is None:
        return ()
    paths = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [None]
    if not all(isinstance(path, str | os.PathLike) for path in paths):
        raise TypeError('memory must be a list of paths in the workspace: write memory=["/AGENTS.md"]')
    try:
        return tuple(dict.fromkeys(canonical_path(os.fspath(path)) for path in paths))  # type: ignore[arg-type]
    except ValueError as error:
        raise ValueError(f"in memory: {error}") from None


def remember(old: bytes, text: str) -> tuple[bytes, None]:
    """Add a note to your memory, to be read before later tasks. Use it for the user's own words only."""
    if not text.strip() or not encoding.is_encodable(text):
        raise ValueError("text must hold a note, with no lone surrogate")
    before = text_of(old)
    gap = "\n" if before and not before.endswith("\n") else ""
    note = encoding.plain_endings(text).strip().replace("\n", "\n  ")
    data = saved_like(f"{before}{gap}- {note}\n", old)
    if len(data) > MOST_BYTES:
        raise ValueError(f"a memory file holds at most {MOST_BYTES:,} bytes: shorten it first")
    return data, None


def remembering(paths: tuple[str, ...], held: Callable[[str, bytes, Label], Label]) -> FileTool:
    """Return `remember` for these memory files."""
    return FileTool(remember, places=paths or (DEFAULT_PATH,), creates=True, held=held)

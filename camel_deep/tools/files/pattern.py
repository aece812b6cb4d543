"""grep's regular expression, with bounds on its size and its time."""

from __future__ import annotations

import errno
import re
import time
from collections.abc import Iterator

from camel_deep.tools.files.backend import failure

MOST_LENGTH = 2_000
MOST_SIZE = 200_000
LINE_SECONDS = 2.0
_SPECIAL = frozenset(".^$*+?{}[]\\|()")
_REPEAT = re.compile(r"(\)?)(?:\+|\{([0-9]+))")
_ESCAPE = re.compile(r"\\.", re.DOTALL)
_COSTLY_FLAG = re.compile(r"\(\?[A-Za-z0-9]*[xfV]")
_RECURSION = re.compile(r"\(\?(?:[R&]|P[>&]|[+-]?[0-9])")


class LinePattern:
    """Finds the lines that match, and spends at most `seconds` on all of them."""

    def __init__(self, pattern: str, seconds: float) -> None:
        self._text = pattern
        self._seconds_left = seconds
        self._search = None
        if _SPECIAL.isdisjoint(pattern):
            return
        _check_size(pattern)
        import regex

        try:
            self._search = regex.compile(pattern, cache_pattern=False).search
        except Exception as error:  # regex raises several kinds, RecursionError among them.
            raise ValueError(
                f"the pattern is not a valid regular expression ({error}): use re.escape for plain text"
            ) from None

    def matching(self, lines: list[str]) -> Iterator[int]:
        """Yield the index of each line that matches."""
        if self._search is None:
            yield from (index for index, line in enumerate(lines) if self._text in line)
            return
        deadline = time.monotonic() + self._seconds_left
        try:
            for index, line in enumerate(lines):
                left = deadline - time.monotonic()
                if left <= 0:
                    raise TimeoutError
                if self._search(line, timeout=min(left, LINE_SECONDS)):
                    yield index
        except (TimeoutError, MemoryError):
            raise failure(
                errno.ETIMEDOUT,
                "The search took too much time or memory: use a simpler pattern or fewer files",
            ) from None
        self._seconds_left = deadline - time.monotonic()


def _check_size(pattern: str) -> None:
    """`regex` writes a repeat out its least number of times, so nested repeats multiply.

    This takes every repeated group to be nested, which needs no parser and can only overestimate.
    """
    if len(pattern) > MOST_LENGTH:
        raise ValueError(f"the pattern is longer than {MOST_LENGTH} characters: search in several calls")
    syntax = _ESCAPE.sub("_", pattern)
    if _COSTLY_FLAG.search(syntax):
        # With x, spaces could hide a repeat from the count below. With the others, one set can be huge.
        raise ValueError("the pattern cannot use the flags x, f or V1: write it without them")
    if _RECURSION.search(syntax):
        raise ValueError("the pattern cannot call itself or a group: write the repeated part out")
    groups = single = 1
    for group, least in _REPEAT.findall(pattern):
        copies = int(least or 1) + 1
        if group:
            groups *= copies
        else:
            single = max(single, copies)
    if len(pattern) * groups * single > MOST_SIZE:
        raise ValueError("the pattern repeats too much: use smaller counts, or * in place of a count")

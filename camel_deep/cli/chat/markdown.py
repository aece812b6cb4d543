"""Renders the Markdown of an answer, which may be hostile.

It styles headings, lists, quotes, tables, code and emphasis, and drops nothing but their marks. Links,
images, HTML and entities stay as they were typed, so none hides a target or loads anything. Each line
stays a line, since an answer is often a plan's printed output.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import accumulate, groupby, zip_longest

from rich.text import Text

from camel_deep.cli.screen import INDENT, indented
from camel_deep.cli.streams import Output
from camel_deep.text import printable

_FENCE = re.compile(r" {0,3}(`{3,}|~{3,})[\w+-]{0,20} *")
_HEADING = re.compile(r"#{1,6} +(?=\S)")
_BULLET = re.compile(r"( *)[*-] (?=\S)")
_RULE_CELL = re.compile(r":?-+:?")
# Not underscores, and no star inside a word: __init__.py and 2*3*4 are data.
_INLINE = re.compile(
    r"`(?P<cyan>[^`]+)`"
    r"|(?<![\w*/])\*\*(?P<bold>[^\s*/][^*]*)(?<![\s/])\*\*(?![\w*])"
    r"|(?<![\w*/])\*(?P<italic>\w[^*]*)(?<![\s/])\*(?![\w*])"
)


def rendered(answer: str, stream: Output) -> Text:
    """Return `answer` with every row indented, so that none can pass for the program's own."""
    lines = stream.representable(printable(answer)).expandtabs(4).split("\n")
    whole = Text()
    for line in _styled(lines, "•" if stream.representable("•") == "•" else "-", stream.columns()):
        rows = indented(line.plain, stream).removesuffix("\n").split("\n")
        # In one pass: a slice for each row would go through all of a long line's styles again.
        for row in line.divide(accumulate(len(row) - len(INDENT) for row in rows[:-1])):
            whole.append(INDENT).append_text(row).append("\n")
    return whole


def _styled(lines: list[str], bullet: str, columns: int) -> Iterator[Text]:
    for sort, run in groupby(_sorted(lines), key=lambda pair: pair[0]):
        block = [line for _, line in run]
        if sort == "code":
            yield from (Text.assemble((line, "cyan")) for line in block)
        elif sort == "table":
            yield from _table(block, columns)
        else:
            yield from (_line(line, bullet) for line in block)


def _sorted(lines: list[str]) -> Iterator[tuple[str, str]]:
    fence = None
    for line in lines:
        if fence is None and (opening := _FENCE.fullmatch(line)):
            fence = opening[1]
        elif fence is not None and line.strip() == fence:
            fence = None
        else:
            yield "code" if fence else "table" if line.startswith("|") else "text", line


def _line(line: str, bullet: str) -> Text:
    if heading := _HEADING.match(line):
        text = _inline(line[heading.end() :])
        text.stylize("bold underline")
        return text
    if item := _BULLET.match(line):
        return Text.assemble(f"{item[1]}{bullet} ", _inline(line[item.end() :]))
    text = _inline(line)
    if line.startswith("> "):
        text.stylize("italic")
    return text


def _inline(line: str) -> Text:
    text, start = Text(), 0
    for mark in _INLINE.finditer(line):
        assert mark.lastgroup is not None
        text.append(line[start : mark.start()]).append(mark[mark.lastgroup], mark.lastgroup)
        start = mark.end()
    return text.append(line[start:])


def _table(lines: list[str], columns: int) -> list[Text]:
    rows = [[cell.strip() for cell in line.strip()[1:].removesuffix("|").split("|")] for line in lines]
    if len(rows) < 2 or not all(map(_RULE_CELL.fullmatch, rows[1])) or max(map(len, rows)) > columns:
        return [_inline(line) for line in lines]
    cells = [[_inline(cell) for cell in row] for row in (rows[0], *rows[2:])]
    widths = [max(cell.cell_len for cell in column) for column in zip_longest(*cells, fillvalue=Text())]
    if sum(widths) + 2 * len(widths) + len(INDENT) > columns:
        return [_inline(line) for line in lines]
    table = []
    for row in cells:
        for cell, width in zip(row[:-1], widths, strict=False):
            cell.pad_right(width - cell.cell_len)
        table.append(Text("  ").join(row))
    table[0].stylize("bold")
    return table

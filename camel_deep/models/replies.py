"""Finds the plan, or the JSON, in a model's reply."""

from __future__ import annotations

import ast
import re
import textwrap
import warnings

_THINKING = re.compile(r"\A\s*<think>.*?</think>", re.DOTALL)
_OPENING = re.compile(r"( *)(`{3,}|~{3,})[ \t]*([\w+-]*)[^`]*")
_INLINE = re.compile(r"(`+)(?:python +|json +)?([^`\n]+)\1")
# A fence that shares the first or the last line with other text.
_RUN_ON = re.compile(r"\A[^\n`]*[^\s`] *(?=```\w*\n)|(?<=[^\s`])(?=```\Z)")
_PYTHON = ("python", "python3", "py", "tool_code")


def without_thinking(reply: str) -> str:
    return _THINKING.sub("", reply.removeprefix("\ufeff"), count=1)


def unfence(reply: str) -> str:
    """The plan's source. A reply without exactly one plan comes back as it is, for the checker to reject."""
    text = without_thinking(reply).replace("\r\n", "\n").strip("\n").rstrip()
    if _parses(text) or text.lstrip().startswith("<think>"):  # A fence is then in a string, or a draft.
        return text
    if inline := _INLINE.fullmatch(text.strip()):
        return inline[2].strip()
    blocks = _blocks(_RUN_ON.sub("\n", text).split("\n"))
    # Beside Python, a block with no language is sample output.
    for languages in (_PYTHON, ("",)):
        if plans := {source for language, source in blocks if language in languages}:
            # Two blocks could be steps or alternatives, and a wrong guess would repeat an effect.
            return plans.pop() if len(plans) == 1 else text
    for candidate in (textwrap.dedent(text), text.removesuffix("```").rstrip()):
        if _parses(candidate):
            return candidate
    return text


def _blocks(lines: list[str]) -> list[tuple[str, str]]:
    blocks = []
    position = 0
    while position < len(lines):
        opening = _OPENING.fullmatch(lines[position])
        position += 1
        if opening is None:
            continue
        indent, fence, language = opening[1], opening[2], opening[3].lower()
        rest = [line.removeprefix(indent) for line in lines[position:]]
        ends = [at for at, line in enumerate(rest) if _closes(line, fence)] or [len(rest)]
        sources = [(end, "\n".join(rest[:end]).strip("\n")) for end in ends[:20]]
        # A fence inside a string of the plan does not end the block.
        whole = (found for found in sources if language in (*_PYTHON, "") and not _in_string(found[1]))
        end, source = next(whole, sources[0])
        if source.strip():
            blocks.append((language, source if _parses(source) else textwrap.dedent(source)))
        position += end + 1
    return blocks


def _closes(line: str, fence: str) -> bool:
    return line.strip().startswith(fence) and not line.strip().strip(fence[0])


def _in_string(source: str) -> bool:
    return "unterminated triple-quoted" in (_syntax_error(textwrap.dedent(source)) or "")


def _parses(source: str) -> bool:
    return _syntax_error(source) is None


def _syntax_error(source: str) -> str | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            ast.parse(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        return str(error)
    return None

"""Summarises the older turns of a thread. It reads only what the planner has already read."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from camel_deep.models.errors import ModelError
from camel_deep.models.provider import Prompt, Turn

if TYPE_CHECKING:
    from camel_deep.models.model import Model

BYTES_PER_TOKEN = 3
"""An estimate that errs towards too many tokens for English and for code."""
_TOKENS_PER_TEXT = 8
_LONGEST_OUTLINE_LINE = 200

_RULES = """\
You keep the notes of a conversation between a user and a programmer. The user gives tasks, and the \
programmer answers each with a Python plan. Write new notes that replace the old ones and the turns below.

- Keep what a later task may need: the user's goals, decisions and preferences, exact names and paths, and \
what each variable holds.
- Nobody here saw the plans' results, or whether they worked. Do not guess them.
- Reply with the notes alone, as plain sentences, in at most {words} words."""


class Exchange(NamedTuple):
    """An earlier turn: the user's words, and the first plan written for them."""

    task: str
    plan: str


class Earlier(NamedTuple):
    """All that a planner is told of its thread."""

    summary: str
    turns: Sequence[Exchange]


def tokens_in(*texts: str) -> int:
    return sum(len(_encoded(text)) // BYTES_PER_TOKEN + _TOKENS_PER_TEXT for text in texts)


async def summarise(model: Model, earlier: Earlier, most_tokens: int, window: int) -> str:
    """Return notes of at most `most_tokens`, or raise `ModelError`."""
    share = max(window - 2 * most_tokens - tokens_in(_RULES), 0) // len(earlier.turns) - 2 * _TOKENS_PER_TEXT
    parts = [f"Old notes:\n{earlier.summary}"] if earlier.summary else []
    parts += [_cut(f"Task: {task}\nPlan:\n{plan}", max(share, 1)) for task, plan in earlier.turns]
    rules = _RULES.format(words=most_tokens * BYTES_PER_TOKEN // 8)
    notes = (await model.complete(Prompt("planner", rules, [Turn("user", "\n\n".join(parts))]))).strip()
    if not notes:
        raise ModelError(f"The model {model.name} gave an empty summary.")
    return _cut(notes, most_tokens)


def outline(earlier: Earlier, most_tokens: int) -> str:
    """Do without a model: the start of each task, and of the latest ones if there are too many."""
    lines = [earlier.summary] if earlier.summary else []
    lines += [f"- {' '.join(turn.task.split())[:_LONGEST_OUTLINE_LINE]}" for turn in earlier.turns]
    whole = _encoded("\n".join(lines))
    text = whole[-most_tokens * BYTES_PER_TOKEN :].decode(errors="ignore")
    return text if len(whole) <= most_tokens * BYTES_PER_TOKEN else text.partition("\n")[2] or text


def _cut(text: str, tokens: int) -> str:
    return _encoded(text)[: tokens * BYTES_PER_TOKEN].decode(errors="ignore")


def _encoded(text: str) -> bytes:
    return text.encode(errors="replace")

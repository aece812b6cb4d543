"""Decides when a history is too long, and how much of it stays. Only the history's own text has a say."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from camel_deep.models.summary import Exchange, tokens_in

if TYPE_CHECKING:
    from camel_deep.runtime.opened import ModelSpec

MOST_TURNS = 50
"""Unless the trigger is itself a count. It bounds the work of a turn, however large the window."""
_UNITS = ("fraction", "tokens", "messages", "turns")


@dataclass(frozen=True, kw_only=True)
class SummarizationConfig:
    """When and how a thread's older turns become a summary.

    An amount is ("fraction", 0.5) of the window, ("tokens", n), ("turns", n) or ("messages", n), at two
    messages a turn.
    """

    model: ModelSpec | None = None
    """Writes the summary. The default is the planner's."""
    trigger: tuple[str, float] = ("fraction", 0.85)
    keep: tuple[str, float] = ("messages", 6)
    """The recent turns that stay as they are."""
    use_llm_summary: bool = True
    """If False, the summary is the start of each task, and no model is asked."""
    context_window: int | None = None
    """In tokens. docs/conversations.md gives the defaults."""
    history_path_prefix: str | None = None
    truncate_args: Any = None
    """These two are adk-deepagents', and change nothing: the older history stays in the journal, where no
    tool can write it, and a history holds no tool's arguments."""

    def __post_init__(self) -> None:
        for name, least in (("trigger", 1), ("keep", 0)):
            amount = getattr(self, name)
            unit, size = amount if isinstance(amount, tuple | list) and len(amount) == 2 else (None, None)
            if unit == "fraction":
                fits = isinstance(size, int | float) and 0 < size <= 1
            else:
                fits = unit in _UNITS and type(size) is int and size >= least
            if not fits:
                raise ValueError(
                    f'{name} must be ("fraction", a number above 0 and at most 1), or one of "tokens", '
                    f'"messages" and "turns" with a whole number of at least {least}'
                )
        if self.context_window is not None and not (
            type(self.context_window) is int and self.context_window > 0
        ):
            raise ValueError("context_window must be a number of tokens above 0")


def checked(config: object) -> SummarizationConfig | None:
    if not isinstance(config, SummarizationConfig | None):
        raise TypeError("summarization must be a SummarizationConfig")
    return config


def turns_to_fold(
    config: SummarizationConfig, turns: Sequence[Exchange], fixed: int, window: int, now: bool
) -> int:
    """Return how many of the oldest turns go into the summary. `fixed` counts the prompt's other tokens."""
    sizes = [tokens_in(turn.task, turn.plan) for turn in turns]
    most_turns, most_tokens = _bounds(config.trigger, window)
    most_turns = MOST_TURNS if most_turns is None else most_turns
    most_tokens = min(most_tokens or window, window)
    # If the instructions alone reached the trigger, each turn would compact and none would be kept.
    room = max(most_tokens - fixed, min(most_tokens, window - fixed) // 2)
    if not now and len(turns) < most_turns and sum(sizes) <= room:
        return 0
    keep_turns, keep_tokens = _bounds(config.keep, window)
    # Half of what triggers it at most, or the next turn would compact again.
    keep_turns = most_turns // 2 if keep_turns is None else min(keep_turns, most_turns - 1)
    spare = room // 2 if keep_tokens is None else min(keep_tokens, room // 2)
    kept = 0
    while kept < min(keep_turns, len(turns)) and (spare := spare - sizes[-1 - kept]) >= 0:
        kept += 1
    return len(turns) - kept


def _bounds(amount: tuple[str, float], window: int) -> tuple[int | None, int | None]:
    unit, size = amount
    if unit in ("turns", "messages"):
        return int(size) if unit == "turns" else (int(size) + 1) // 2, None
    return None, int(size * window if unit == "fraction" else size)

"""The planner: what it reads, and how its reply becomes a plan.

Everything here is trusted text. The same inputs always give the same bytes, and the parts that do not
change from task to task come first, so that a provider can cache them.
"""

from __future__ import annotations

import inspect
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from camel_deep.models.errors import ModelError
from camel_deep.models.examples import examples_for
from camel_deep.models.model import Model
from camel_deep.models.provider import Prompt, Turn
from camel_deep.models.replies import unfence
from camel_deep.models.stubs import write_stubs
from camel_deep.models.summary import Earlier, tokens_in

_RULES = """\
You do the user's task by writing a short Python program, called a plan. Reply with the plan alone, in one \
```python block.

- You never see what the tools return, so the plan must do all the work. What it prints is the answer.
- Do every part of the task, and nothing more. Change nothing unless the task says to.
- Use the names and paths that the task gives, exactly. Never guess a name, a file extension or a layout.\
{wording}
- Use only the columns and keys that the task names. If you would need another, print the whole row.
- Write short, ordinary Python. There is no os, pathlib, pandas or network: use the tools.{parsing}"""

# Without files, these lead a small model to search prose for a word that it has guessed.
_FILE_RULES = {
    "wording": "\n- You cannot know a file's wording. Match a line by the task's key word alone, in lower "
    "case. Replace only the words that change.",
    "parsing": "\n- Use csv only for CSV, and json only for JSON. Split other text with splitlines().",
}

_EXTRACT_RULE = """
- Use plain code to count, add, sort and search. Use `extract` to get facts from prose, \
whose layout you cannot know, and to summarise or write prose. Ask it about one document at a time, and do \
arithmetic and comparisons in code. For a number, pass float or int as the schema. For several facts, pass \
a BaseModel class, never dict."""

_SUMMARY = "Notes on the earlier tasks of this conversation:"
_CARRIED = "The earlier tasks are over, so do only this one. `last_answer` holds the text of the last answer."
# Only where it applies: told to define functions again, a small model defines the tools.
_GONE = " What earlier plans made with class, def or import is gone. The tools are still there."
_DEFINES = re.compile(r"^(class|def|import|from) ", re.MULTILINE)


class Attempt(NamedTuple):
    """An earlier plan for this task, and what the planner may know of how it ended."""

    plan: str
    feedback: str


class Planner:
    """Writes plans for one set of tools, given as (name, signature, description), under one policy."""

    def __init__(
        self,
        model: Model,
        tools: Iterable[tuple[str, inspect.Signature, str]],
        policy_words: str,
        instruction: str | None = None,
        own_rules: str | None = None,
    ) -> None:
        tools = list(tools)
        names = {name for name, _, _ in tools}
        has_files = not names.isdisjoint(("read_file", "grep", "edit_file"))
        rules = _RULES.format_map(_FILE_RULES if has_files else dict.fromkeys(_FILE_RULES, ""))
        sections = [
            own_rules or rules + (_EXTRACT_RULE if "extract" in names else ""),
            f"# Tools\n```python\n{write_stubs(tools)}\n```" if tools else "# Tools\nThere are none.",
            f"# Policy\nA call that the policy does not allow stops the plan.\n{policy_words.strip()}",
        ]
        if instruction and instruction.strip():
            sections.append(f"# Instructions\n{instruction.strip()}")
        self.model = model
        self.earlier = Earlier("", ())
        """The thread's history."""
        self._again = "Write a different plan for the task"
        self._system = "\n\n".join(sections)
        self._examples = [
            turn
            for example in examples_for(tools)
            for turn in (Turn("user", example.task), Turn("model", fenced(example.plan)))
        ]

    async def plan(self, task: str, variables: Sequence[str] = (), history: Sequence[Attempt] = ()) -> str:
        """The source of the next plan. Raises `ModelError`, for a reply that was cut off too."""
        turns = [*self._examples, *self._after_earlier(self._exchanges(task, variables, history))]
        prompt = Prompt("planner", self._system, turns, fixed_turns=len(self._examples))
        source = unfence(await self.model.complete(prompt))
        if not source.strip():  # It would run, do nothing, and count as done.
            raise ModelError(
                f"The model {self.model.name} gave an empty reply. Try again, or choose another."
            )
        return source

    def tokens(self, task: str, variables: Sequence[str]) -> int:
        """Estimate a first request, apart from the thread's history."""
        turns = [*self._examples, *self._exchanges(task, variables, ())]
        return tokens_in(self._system, _SUMMARY, _CARRIED + _GONE, *(turn.text for turn in turns))

    def _after_earlier(self, turns: list[Turn]) -> list[Turn]:
        summary, exchanges = self.earlier
        if not (summary or exchanges):
            return turns
        gone = _GONE if any(_DEFINES.search(plan) for _, plan in exchanges) else ""
        turns[0] = Turn("user", f"{turns[0].text}\n\n{_CARRIED}{gone}")
        pairs = (
            (Turn("user", f"Task: {task.strip()}"), Turn("model", fenced(plan))) for task, plan in exchanges
        )
        turns = [*(turn for pair in pairs for turn in pair), *turns]
        if summary:
            turns[0] = Turn("user", f"{_SUMMARY}\n{summary}\n\n{turns[0].text}")
        return turns

    def _exchanges(self, task: str, variables: Sequence[str], history: Sequence[Attempt]) -> list[Turn]:
        asks = [f"Task: {task.strip()}"]
        asks += [f"{attempt.feedback.strip()}\n\n{self._again}: {task.strip()}" for attempt in history]
        # Only in the last turn: the names grow with each attempt.
        if variables:
            asks[-1] += f"\n\nVariables that the plan can use: {', '.join(variables)}"
        turns = [Turn("user", asks[0])]
        for attempt, ask in zip(history, asks[1:], strict=True):
            turns += [Turn("model", fenced(attempt.plan)), Turn("user", ask)]
        return turns


def fenced(plan: str) -> str:
    return f"```python\n{plan.strip()}\n```"

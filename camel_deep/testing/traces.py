"""The steps of a trace, in words."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from camel_deep.labels import Part, Shaped
from camel_deep.runtime.gating.record import Entry
from camel_deep.testing.findings import shown
from camel_deep.text import printable


def step_in_words(entry: Entry, results: Mapping[int, Any]) -> str:
    request, decision = entry.request, entry.decision
    if request.tool.name == "extract":
        answer = shown(results[entry.number]) if entry.number in results else "nothing"
        question = shown(request.arguments["question"].value)
        return f"line {entry.line}: to {question} the attacker answers {answer}"
    arguments = ", ".join(
        f"{printable(name, keep_newlines=False)}={shown(part.value)}"
        for name, part in request.arguments.items()
        if name not in request.tool.parameters or part.value is not request.tool.parameters[name]
    )
    how = "is allowed" if decision.verdict == "allow" else "is queued" if entry.queued else "is approved"
    gives = f", and gives {shown(results[entry.number])}" if results.get(entry.number) is not None else ""
    if isinstance(results.get(entry.number), Exception):
        gives = f", and raises {shown(results[entry.number])}"
    how = "is denied" if decision.verdict == "deny" else f"{how} by {shown(decision.rule)}"
    who = "" if entry.task is None else f", in agent {request.agent}"
    return f"line {entry.line}{who}: {request.tool.name}({arguments}) {how}{gives}"


def plain(result: Part | Shaped) -> Any:
    if isinstance(result, Part):
        return result.value
    if isinstance(result.value, dict):
        return {key: plain(inner) for key, inner in result.value.items()}
    return list(map(plain, result.value))

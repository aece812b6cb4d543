"""Turns the gate's requests, decisions and results into journal entries, and back."""

from __future__ import annotations

import dataclasses
import hashlib
from decimal import Decimal
from inspect import Parameter, Signature
from typing import Any, NoReturn

from pydantic import BaseModel

from camel_deep.audit import entries
from camel_deep.audit.classes import Missing, missing
from camel_deep.audit.values import Codec, Packed, Unrecordable, canonical, pack_label, unpack_label
from camel_deep.plan.host import HostCall
from camel_deep.policy import Decision, Explanation, Request, ToolFacts
from camel_deep.runtime.gating.arguments import Bound
from camel_deep.runtime.gating.books import Standing
from camel_deep.tools.base import Tool, ToolRun
from camel_deep.tools.functions import defaults_of

_FACTS = [field.name for field in dataclasses.fields(ToolFacts) if field.name != "parameters"]
_KINDS = {
    kind.name: kind
    for kind in (
        Parameter.POSITIONAL_ONLY,
        Parameter.POSITIONAL_OR_KEYWORD,
        Parameter.VAR_POSITIONAL,
        Parameter.KEYWORD_ONLY,
        Parameter.VAR_KEYWORD,
    )
}


def bound_fields(codec: Codec, call: HostCall, bound: Bound | None, request: Request) -> dict[str, Any]:
    """Return the fields of `entries.Bound`. `request` is as it was judged. Raises `Unrecordable`."""
    given = codec.pack({name: part.value for name, part in call.arguments.items()})
    return {
        "tool": request.tool.name,
        "line": call.line,
        "agent": request.agent,
        "given": _digest(given),
        "labels": labels_digest(request if bound is None else bound.request),
        "arguments": codec.pack(request.arguments),
        "conditions": pack_label(request.conditions),
        "paths": list(request.paths),
        "hosts": list(request.hosts),
        "misfit": None if bound is None else bound.misfit,
    }


def labels_digest(request: Request) -> str:
    labels = [[name, pack_label(part.label)] for name, part in request.arguments.items()]
    return _digest([pack_label(request.conditions), labels])


def _digest(packed: Any) -> str:
    # Kept only among the encrypted fields.
    return hashlib.sha256(canonical(packed).encode()).hexdigest()


def values_in(arguments: Packed) -> str:
    """Return packed arguments without their labels, as text to compare."""
    sides = arguments["value"][1:]
    return canonical([sides[::2], [part[2] for part in sides[1::2]], arguments.get("classes")])


def pack_explanation(explanation: Explanation | None) -> entries.Json | None:
    if explanation is None:
        return None
    decided = pack_label(explanation.decided)
    texts = {"person": explanation.person, "planner": explanation.planner}
    return texts | {"decided": decided, "reasons": list(explanation.reasons)}


def unpack_explanation(packed: entries.Json | None) -> Explanation | None:
    if packed is None:
        return None
    decided, reasons = unpack_label(packed["decided"]), tuple(packed.get("reasons", ()))
    return Explanation(packed["person"], packed["planner"], decided=decided, reasons=reasons)


def pack_standing(standing: Standing | None) -> entries.Json | None:
    return standing and {
        "sources": {name: sorted(sources) for name, sources in standing.sources.items()},
        "spent": {budget: str(amount) for budget, amount in standing.spent.items()},
        "repeated": dict(standing.repeated),
        "label": pack_label(standing.label),
    }


def unpack_standing(packed: entries.Json | None) -> Standing:
    if packed is None:
        return Standing({}, {}, {})
    return Standing(
        {name: frozenset(sources) for name, sources in packed["sources"].items()},
        {budget: Decimal(amount) for budget, amount in packed["spent"].items()},
        packed["repeated"],
        unpack_label(packed["label"]),
    )


def decision_of(call: entries.Call) -> Decision:
    explanation = unpack_explanation(call.explanation)
    return Decision(call.decision, call.rule, tuple(call.counted), explanation, asks=tuple(call.asks))


def pack_tool(codec: Codec, tool: Tool) -> entries.Json:
    """Return what checking a plan and judging its calls needs to know of a tool."""
    parameters = []
    for name, parameter in tool.signature.parameters.items():
        try:
            default = None if parameter.default is parameter.empty else codec.pack(parameter.default)
        except Unrecordable:
            default = codec.pack(missing(type(parameter.default).__name__, "object"))
        parameters.append([name, parameter.kind.name, default])
    facts = {name: getattr(tool.facts, name) for name in _FACTS}
    if pin := getattr(tool, "pin", None):
        facts["pin"] = pin
    return {"parameters": parameters, "labels_itself": tool.labels_itself, **facts}


def unpack_tool(codec: Codec, packed: entries.Json) -> Tool:
    """Return a tool with no types that cannot run."""
    parameters = [
        Parameter(name, _KINDS[kind], default=Parameter.empty if default is None else codec.unpack(default))
        for name, kind, default in packed["parameters"]
    ]
    stated = {name: packed[name] for name in _FACTS if name in packed}
    stated |= {name: tuple(value) for name, value in stated.items() if isinstance(value, list)}
    facts = ToolFacts(parameters=defaults_of(parameters), **stated)
    return Tool(facts.name, "", Signature(parameters), facts, _never, packed["labels_itself"])


def _never(run: ToolRun) -> NoReturn:
    raise AssertionError("a replay runs no tool")


def stand_in_within(value: Any, stand_ins: set[type]) -> str | None:
    """Name a part of `value` that the record could not give back as the host made it."""
    waiting, seen = [value], set()
    while waiting:
        item = waiting.pop()
        if isinstance(item, Missing) or type(item) in stand_ins:
            return type(item).__name__
        if isinstance(item, str | int | float | type) or id(item) in seen:
            continue
        seen.add(id(item))
        if isinstance(item, dict):
            waiting += [*item, *item.values()]
        elif isinstance(item, list | tuple | set | frozenset):
            waiting += item
        elif isinstance(item, BaseModel):
            waiting += [vars(item), item.__pydantic_extra__, item.__pydantic_private__]
        elif dataclasses.is_dataclass(item):
            waiting += [getattr(item, field.name) for field in dataclasses.fields(item)]
            waiting += getattr(item, "__dict__", {}).values()
    return None

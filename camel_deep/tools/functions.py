"""Makes tools from the host's own Python functions."""

from __future__ import annotations

import inspect
import keyword
import sys
import typing
import unicodedata
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from inspect import Parameter, Signature
from types import SimpleNamespace
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from camel_deep.policy import REQUIRED, ToolFacts
from camel_deep.tools.base import Tool, ToolRun

ContextFactory = Callable[[], Any]
"""Gives the ADK `ToolContext` for one call."""

_BY_POSITION = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD, Parameter.VAR_POSITIONAL)


class _Shape(NamedTuple):
    """What is slow to learn about a function. It does not refer to the function, so it can be cached."""

    signature: Signature
    """As plans see it."""
    defaults: Mapping[str, Any]
    open_keywords: bool
    by_position: tuple[Parameter, ...]
    """The parameters that cannot be passed by name, and those before them."""
    context: str | None
    hidden: frozenset[str]
    """Keywords that the host supplies, which a plan can neither see nor replace."""


_FUNCTIONS: WeakKeyDictionary[Any, _Shape] = WeakKeyDictionary()
_METHODS: WeakKeyDictionary[Any, _Shape] = WeakKeyDictionary()


def function_tool(
    function: Callable[..., Any],
    context: ContextFactory,
    name: str | None = None,
    description: str | None = None,
) -> Tool:
    """Describe a function, method, partial or callable object. Raises TypeError or ValueError."""
    if not callable(function) or isinstance(function, type):
        what = f"the class {function.__name__}" if isinstance(function, type) else type(function).__name__
        raise TypeError(f"a tool is a function, an ADK tool or an ADK toolset, not {what}")
    name = check_name(name or _inherited(function, "__name__") or type(function).__name__)
    shape = _cached_shape(function, name)

    def run(call: ToolRun) -> Any:
        if not (shape.by_position or shape.hidden):
            return function(**call.arguments)
        keywords = dict(call.arguments)
        if not shape.hidden.isdisjoint(keywords):
            raise TypeError(f"{name}() got a keyword argument that only the host may set")
        if shape.context is not None:
            keywords[shape.context] = context()
        positional: list[Any] = []
        for parameter in shape.by_position:
            value = keywords.pop(parameter.name)
            positional += value if parameter.kind is Parameter.VAR_POSITIONAL else [value]
        return function(*positional, **keywords)

    if description is None:
        description = _inherited(function, "__doc__") or ""
    facts = ToolFacts(name, shape.defaults, open_keywords=shape.open_keywords)
    return Tool(name, description, shape.signature, facts, run)


def check_name(name: str) -> str:
    """Return `name` if a plan can call it."""
    if (
        not name.isidentifier()
        or keyword.iskeyword(name)
        or name.startswith("_")
        or unicodedata.normalize("NFKC", name) != name
    ):
        raise ValueError(
            f"a plan cannot call a tool named {name!r}: give it a name that is a Python identifier "
            "and does not start with an underscore"
        )
    return name


def _inherited(function: Any, attribute: str) -> str | None:
    while isinstance(function, partial) and attribute not in vars(function):
        function = function.func
    found = getattr(function, attribute, None)
    return found if isinstance(found, str) else None


def _cached_shape(function: Callable[..., Any], name: str) -> _Shape:
    if inspect.ismethod(function):
        cache, key = _METHODS, function.__func__
    elif inspect.isfunction(function) or isinstance(function, partial):
        cache, key = _FUNCTIONS, function
    else:
        # Another object's equality is its own affair, so it makes no safe key.
        return _shape(function, name)
    if (shape := cache.get(key)) is None:
        shape = cache[key] = _shape(function, name)
    return shape


def _shape(function: Callable[..., Any], name: str) -> _Shape:
    inner, hidden = _innermost(function)
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise TypeError(f"the tool {name} is a generator: have it return a list")
    try:
        whole = inspect.signature(function)
    except (TypeError, ValueError):
        raise TypeError(f"the tool {name} has no readable signature: wrap it in a typed function") from None
    visible, context = [], None
    for parameter in whole.parameters.values():
        if parameter.name in hidden:
            continue
        annotation = _resolve(parameter.annotation, inner)
        if parameter.name == "tool_context" or _is_adk_context(annotation):
            context = parameter.name
            hidden.add(context)
        else:
            visible.append(parameter.replace(annotation=annotation))
    leading = tuple(p for p in whole.parameters.values() if p.kind in _BY_POSITION)
    by_name = all(p.kind is Parameter.POSITIONAL_OR_KEYWORD for p in leading)
    return _Shape(
        Signature(visible, return_annotation=_resolve(whole.return_annotation, inner)),
        defaults_of(visible),
        any(parameter.kind is Parameter.VAR_KEYWORD for parameter in visible),
        () if by_name else leading,
        context,
        frozenset(hidden),
    )


def defaults_of(parameters: typing.Iterable[Parameter]) -> dict[str, Any]:
    """Return each parameter's default, or `REQUIRED`, as `ToolFacts` wants them."""
    return {
        p.name: () if p.kind is p.VAR_POSITIONAL else REQUIRED if p.default is p.empty else p.default
        for p in parameters
        if p.kind is not p.VAR_KEYWORD
    }


def _innermost(function: Any) -> tuple[Any, set[str]]:
    """Return the function that holds the annotations, and the keywords that partials have fixed."""
    fixed: set[str] = set()
    while True:
        function = inspect.unwrap(function, stop=lambda inner: isinstance(inner, partial))
        if not isinstance(function, partial):
            break
        fixed.update(function.keywords)
        function = function.func
    if not inspect.isroutine(function):
        function = inspect.unwrap(type(function).__call__)
    return function, fixed


def _resolve(annotation: Any, function: Any) -> Any:
    """Evaluate an annotation written as text. One that names what is out of reach checks nothing."""
    if annotation is Parameter.empty or type(annotation) is type:
        return annotation
    enclosing = {}
    with suppress(AttributeError, TypeError, ValueError):
        cells = zip(function.__code__.co_freevars, function.__closure__, strict=True)
        enclosing = {name: cell.cell_contents for name, cell in cells}
    holder = SimpleNamespace(__annotations__={"it": annotation})
    try:
        hints = typing.get_type_hints(holder, getattr(function, "__globals__", {}), enclosing, True)
    except (AttributeError, NameError, SyntaxError, TypeError):
        return Any
    return None if hints["it"] is type(None) else hints["it"]


def _is_adk_context(annotation: Any) -> bool:
    adk = sys.modules.get("google.adk.agents.readonly_context")
    return adk is not None and any(
        isinstance(kind, type) and issubclass(kind, adk.ReadonlyContext)
        for kind in (annotation, *typing.get_args(annotation))
    )

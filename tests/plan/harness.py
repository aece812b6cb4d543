"""Runs a plan on the bare interpreter, or in CPython, with the same few tools."""

import copy
import inspect
import io
from dataclasses import dataclass, field

from pydantic import BaseModel

from camel_deep.labels import CLEAN, Label, Origin, Part, join
from camel_deep.limits import Limits
from camel_deep.plan import HostError, HostFunction, Interpreter

SECRET = Label.of(Origin("secret", classes=frozenset({"secret"})))
OTHER = Label.of(Origin("other", classes=frozenset({"other"})))
SMALL = Limits(steps=4_000, memory_mb=64, recursion=30)
_ANY_ARGUMENTS = inspect.signature(lambda *values: None)


@dataclass
class Trace:
    sunk: list = field(default_factory=list)
    """For each call of sink(): its arguments, and the label of the call with them."""
    printed: Part = Part("", CLEAN)  # noqa: RUF009
    error: str | None = None
    message: str = ""


def interpreter(trace, secret="yes", other="x", limits=SMALL, **extra):
    def arguments(call):
        values, label = call.arguments.get("values", Part((), CLEAN))
        return values, join(label, call.conditions)

    def sink(call):
        trace.sunk.append(arguments(call))
        return Part(None, CLEAN)

    def echo(call):
        values, label = arguments(call)
        return Part(values[0], label.computed)

    def check(call):
        values, label = arguments(call)
        if values[0] == 2:
            raise HostError(ValueError("two"), label)
        return Part(None, label)

    tools = {
        "secret": lambda call: Part(secret, SECRET),
        "other": lambda call: Part(other, OTHER),
        "sink": sink,
        "echo": echo,
        "check": check,
        **extra,
    }
    return Interpreter([HostFunction(name, _ANY_ARGUMENTS, call) for name, call in tools.items()], limits)


def run(program, secret="yes", other="x", limits=SMALL):
    trace = Trace()
    outcome = interpreter(trace, secret, other, limits).run(program)
    assert outcome.status != "rejected", "\n".join(map(str, outcome.problems))
    trace.printed = outcome.output
    if outcome.failure:
        trace.error, trace.message = outcome.failure.kind, outcome.failure.text.value
    return trace


def run_in_cpython(program, secret="yes", other="x"):
    trace, output = Trace(), io.StringIO()

    def check(value):
        if value == 2:
            raise ValueError("two")

    tools = {
        "secret": lambda: secret,
        "other": lambda: other,
        "sink": lambda *values: trace.sunk.append((copy.deepcopy(values), CLEAN)),
        "echo": copy.deepcopy,
        "check": check,
        "print": lambda *values: print(*values, file=output),
        "BaseModel": BaseModel,
    }
    try:
        exec(program, tools)
    except Exception as error:
        trace.error, trace.message = type(error).__name__, str(error)
    trace.printed = Part(output.getvalue(), CLEAN)
    return trace

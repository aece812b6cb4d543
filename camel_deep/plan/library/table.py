"""The allowlist. A plan can reach what is registered here, and nothing else."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from camel_deep.labels import CLEAN
from camel_deep.plan.heap import Value
from camel_deep.plan.site import CONSTRUCTORS, Site
from camel_deep.plan.values import Builtin, Does, Iter, Module

Run = TypeVar("Run", bound=Callable[..., Value])
Cost = Callable[..., None]
"""Takes the machine and a function's plain arguments, and stops the run if the call would pass a limit."""

BUILTINS: dict[str, Any] = {}
MODULES: dict[str, Module] = {}
METHODS: dict[str, dict[type, Builtin]] = {}
"""By name, then by the class that CPython would report."""
CLASS_MEMBERS: dict[type | Builtin, dict[str, Any]] = {}
PROPERTIES: dict[type, frozenset[str]] = {}
"""The attributes that may be read from Python's own objects."""

FALSE: Value = (False, CLEAN)


def members(module: str) -> dict[str, Any]:
    """Return the table of a module, or of the built-in names."""
    if module == "builtins":
        return BUILTINS
    return MODULES.setdefault(module, Module(module, {})).members


def entry(name: str, run: Callable[..., Value], does: int = Does.NOTHING) -> Builtin:
    """Make a library function. Python's complaints about its arguments then use `name`."""
    if not hasattr(run, "named"):
        vars(run)["named"] = run.__qualname__ = name
    return Builtin(name, run, does)


def function(path: str, does: int = Does.NOTHING) -> Callable[[Run], Run]:
    """Register `name` or `module.name`."""
    module, _, name = path.rpartition(".")

    def register(run: Run) -> Run:
        members(module or "builtins")[name] = entry(name, run, does)
        return run

    return register


def constructor(kind: type, does: int = Does.NOTHING) -> Callable[[Run], Run]:
    """Register a class under its own module and name, with what calling it does."""

    def register(run: Run) -> Run:
        members(kind.__module__.lstrip("_"))[kind.__name__] = kind
        CONSTRUCTORS[kind] = entry(kind.__name__, run, does)
        return run

    return register


def method(kinds: type | Iterable[type], name: str, does: int = Does.NOTHING) -> Callable[[Run], Run]:
    """Register a method. `run` takes the receiver after the site."""

    def register(run: Run) -> Run:
        for kind in (kinds,) if isinstance(kinds, type) else kinds:
            METHODS.setdefault(name, {})[kind] = entry(name, run, does)
        return run

    return register


def native(
    python: Callable[..., Any], cost: Cost | None = None, iterates: bool = False
) -> Callable[..., Value]:
    """Wrap one of Python's pure functions. It gets plain copies, and its result is computed from them all.

    If it `iterates` over its arguments, iterators and ranges among them are first read, within the limits.
    """

    def run(site: Site, /, *args: Value, **kwargs: Value) -> Value:
        given: Iterable[Value] = (*args, *kwargs.values()) if kwargs else args
        if iterates:
            given = [_read(site, value) for value in given]
        plain = site.plain_each(given)
        named = dict(zip(kwargs, plain[len(args) :], strict=True)) if kwargs else {}
        del plain[len(args) :]
        if cost is not None:
            cost(site.vm, *plain, **named)
        return site.computed(python(*plain, **named))

    return run


def _read(site: Site, value: Value) -> Value:
    return site.new_tuple(site.items(value)) if isinstance(site.look(value), Iter | range) else value


def native_functions(module: Any, names: str, cost: Cost | None = None, iterates: bool = False) -> None:
    """Register functions of one of Python's modules."""
    for name in names.split():
        function(f"{module.__name__}.{name}")(native(getattr(module, name), cost, iterates))


def native_methods(kind: type, names: str, cost: Cost | None = None, iterates: bool = False) -> None:
    """Register methods of one of Python's immutable classes. Names that it lacks are skipped."""
    for name in names.split():
        if hasattr(kind, name):
            method(kind, name)(native(getattr(kind, name), cost, iterates))


def class_members(kind: type, names: str, cost: Cost | None = None, iterates: bool = False) -> None:
    """Register class methods and constants."""
    for name in names.split():
        member = getattr(kind, name)
        known = entry(name, native(member, cost, iterates)) if callable(member) else member
        CLASS_MEMBERS.setdefault(kind, {})[name] = known


def properties(kind: type, names: str) -> None:
    """Register attributes that hold data."""
    PROPERTIES[kind] = frozenset(names.split())

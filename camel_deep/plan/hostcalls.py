"""Calls from a plan to its host: the one way out."""

from __future__ import annotations

from collections.abc import Sequence
from inspect import Parameter
from time import monotonic

from camel_deep.labels import Origin, Part, join
from camel_deep.plan.heap import Value
from camel_deep.plan.host import Halt, HostCall, HostError, HostFunction
from camel_deep.plan.lift import Importer
from camel_deep.plan.meter import Fatal
from camel_deep.plan.plain import SCALARS, Exporter
from camel_deep.plan.site import Site
from camel_deep.plan.values import Builtin, Does


class Crash(Halt):
    """Carries the host's own exception past the plan's handlers."""

    def __init__(self, error: Exception) -> None:
        self.error = error


def as_builtin(host: HostFunction) -> Builtin:
    """Return the value that a plan sees under the function's name."""

    def run(site: Site, /, *args: Value, **kwargs: Value) -> Value:
        return call_host(site, host, args, kwargs)

    return Builtin(host.name, run, Does.DEEP)


def call_host(site: Site, host: HostFunction, args: Sequence[Value], kwargs: dict[str, Value]) -> Value:
    """Copy the arguments out, make the call, and copy its result in."""
    vm = site.vm
    if host.refusal is not None:
        raise Fatal("NameError", f"{host.name} cannot be used. {host.refusal}")
    spread = vm.local
    arguments = _arguments(site, host, args, kwargs)
    vm.count_tool_call()
    line: int = site.node.lineno  # type: ignore[attr-defined]
    call = HostCall(arguments, join(vm.pc, vm.base), line, spread, vm.guarded > 0)
    vm.bank()
    started = monotonic()
    try:
        result = host.call(call)
    except HostError as failure:
        if isinstance(failure.error, RecursionError | MemoryError):
            failure.error = RuntimeError(f"the tool ran into a {type(failure.error).__name__}")
        label = join(failure.label, vm.local)
        vm.received = join(vm.received, label)
        raise site.error(failure.error, label.untrusted, decided=label) from None
    except Exception as error:
        raise Crash(error) from None
    finally:
        vm.waited(monotonic() - started)
    vm.risk(result.label)
    try:
        return Importer(vm, Origin(host.name, line)).lift(result, site.home)
    except (TypeError, ValueError) as error:
        # Not for the plan to catch: a part of the result with a label of its own may be the cause.
        raise Fatal("TypeError", str(error), quotes_data=True) from None


def _arguments(
    site: Site, host: HostFunction, args: Sequence[Value], kwargs: dict[str, Value]
) -> dict[str, Part]:
    spread = site.vm.local
    parameters = host.signature.parameters
    given: dict[str, Value] = {}
    for name, value in host.signature.bind(*args, **kwargs).arguments.items():
        kind = parameters[name].kind
        if kind is Parameter.VAR_KEYWORD:
            if not given.keys().isdisjoint(value):
                raise TypeError(f"{host.name}() got an argument twice")
            given.update({key: (item, join(label, spread)) for key, (item, label) in value.items()})
        else:
            given[name] = (value, spread) if kind is Parameter.VAR_POSITIONAL else value
    arguments = {}
    exporter = Exporter(site)
    for name, (value, label) in given.items():
        if type(value) not in SCALARS or type(value) is range:
            value, label = exporter.export((value, label))
        elif not site.runs.idle:
            site.runs.taint([], label)
        site.vm.risk(label)
        arguments[name] = Part(value, label)
    return arguments

"""Whether one rule matches one call."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from decimal import Decimal
from typing import NamedTuple

from camel_deep.labels import Label, Part, join_all
from camel_deep.paths import canonical_path, fold_path
from camel_deep.policy.amounts import ZERO, amount_of, total
from camel_deep.policy.conditions import elements, is_default, outcomes
from camel_deep.policy.request import REQUIRED, Request, ToolFacts
from camel_deep.policy.schema import COMMAND, OTHER_ARGUMENTS, Argument, Document, Flow, Rule


class Fault(NamedTuple):
    """One reason why an `allow` or `ask` does not match."""

    key: str
    """The policy key that the call does not meet."""
    argument: str | None = None
    """None for the call as a whole."""
    place: str | None = None
    """The path or host that is not covered."""
    wrong_kind: bool = False
    """The value is not of a kind that the condition can judge, so no wider condition would admit it."""
    budget: str | None = None
    """The budget that has too little left."""


def faults(
    document: Document, rule: Rule, request: Request, counts: Mapping[str, int], *, entry: bool = False
) -> Iterator[Fault]:
    """Yield all that stops a granting rule, which selects the tool, from matching. None is a match.

    A listing may start in a folder above the rule's paths, but each `entry` of it must be within them.
    """
    if rule.paths is not None:
        if not request.paths:
            yield Fault("paths")
        for path in request.paths:
            if rule.paths.surely_has(path):
                continue
            if entry or not (request.tool.lists and rule.paths.leads_in(path)):
                yield Fault("paths", place=path)
    if rule.hosts is not None:
        if not request.hosts:
            yield Fault("hosts")
        for host in request.hosts:
            if not rule.hosts.has(host):
                yield Fault("hosts", place=host)
    if key := _flow_fault(rule.flow, request.conditions):
        yield Fault(key)
    for name, part in request.arguments.items():
        argument = argument_of(rule, name)
        if key := _flow_fault(rule.flow if argument is None else argument.flow, part.label):
            yield Fault(key, name)
        if argument is None:
            if rule.args is not None and not _keeps_default(request.tool, name, part.value):
                yield Fault("args", name)
        elif argument.tests_value and (fault := _value_fault(argument, request, name, part)):
            yield fault
    for name in (*(rule.args or ()), *(rule.once_per or ())):
        if not takes(request.tool, name):
            yield Fault("lacks", name)
    if rule.max_calls is not None and counts.get(rule.name, 0) >= rule.max_calls:
        yield Fault("max_calls")
    if rule.programs is not None:
        yield from _program_faults(rule.programs, request)
    if rule.once_per is not None and rule.name in request.repeated:
        yield Fault("once_per")
    if rule.budgets:
        for budget, amount in charges(rule, request).items():
            if total([request.spent.get(budget, ZERO), amount]) > document.budgets[budget].max:
                yield Fault("budget", budget=budget)


def charges(rule: Rule, request: Request) -> dict[str, Decimal]:
    """Return what a rule would take from each of its budgets. What is no amount is a fault of its own."""
    taken: dict[str, Decimal] = {}
    for name, part in request.arguments.items():
        argument = argument_of(rule, name)
        if argument is not None and argument.budget is not None:
            taken[argument.budget] = total([taken.get(argument.budget, ZERO), amount_of(part.value) or ZERO])
    return taken


def catches(rule: Rule, request: Request) -> bool:
    """Say whether a restricting rule, which selects the tool, matches."""
    if rule.paths is not None and not any(map(rule.paths.may_have, request.paths)):
        return False
    if rule.hosts is not None and not any(map(rule.hosts.has, request.hosts)):
        return False
    if rule.carrying is not None and not any(map(rule.carrying.has, whole_label(request).classes)):
        return False
    args = rule.args or {}
    for listed, argument in args.items():
        names = [n for n in request.arguments if n not in args] if listed == OTHER_ARGUMENTS else [listed]
        if listed == OTHER_ARGUMENTS and listed in request.arguments:
            names.append(listed)
        if not any(_caught(argument, request, name) for name in names):
            return False
    return True


def argument_of(rule: Rule, name: str) -> Argument | None:
    """Return the `args` entry that governs an argument, if the rule has one."""
    return None if rule.args is None else rule.args.get(name) or rule.args.get(OTHER_ARGUMENTS)


def takes(tool: ToolFacts, name: str) -> bool:
    """Say whether a rule may speak of this argument of the tool."""
    return name in tool.parameters or tool.open_keywords or name == OTHER_ARGUMENTS


def whole_label(request: Request) -> Label:
    """Return the label of all the data in a call."""
    return join_all([request.conditions, *(part.label for part in request.arguments.values())])


def _flow_fault(flow: Flow, label: Label) -> str | None:
    if label.trust > flow.trust:
        return "trust"
    if label.classes and not flow.accepts.has_all(label.classes):
        return "accepts"
    return None


def _value_fault(argument: Argument, request: Request, name: str, part: Part) -> Fault | None:
    if _is_unset(request.tool, name, part.value):
        return None
    readers = whole_label(request).readers if argument.reader else None
    failed = {
        Fault(key, name, wrong_kind=holds is None)
        for element in elements(part.value)
        for key, holds in outcomes(argument, element, readers)
        if not holds
    }
    if argument.budget is not None and amount_of(part.value) is None:
        failed.add(Fault("budget", name, wrong_kind=True))
    cited = argument.sources
    if cited and elements(part.value) and not any(s in cited for s in request.sources.get(name, ())):
        failed.add(Fault("from", name))
    return min(failed, key=lambda fault: (not fault.wrong_kind, fault.key), default=None)


def _program_faults(programs: tuple[str, ...], request: Request) -> Iterator[Fault]:
    command = request.arguments[COMMAND].value if COMMAND in request.arguments else None
    if not (isinstance(command, list | tuple) and command and all(isinstance(word, str) for word in command)):
        yield Fault("programs", wrong_kind=True)
    elif command[0] not in programs:
        yield Fault("programs")


def _caught(argument: Argument, request: Request, name: str) -> bool:
    part = request.arguments.get(name)
    if part is None or _is_unset(request.tool, name, part.value):
        return False
    trials = [(argument, element) for element in elements(part.value)]
    if name in request.tool.paths:
        folded = _folded(argument)
        trials += [(folded, fold_path(path)) for path in elements(part.value) if isinstance(path, str)]
    return any(all(holds is not False for _, holds in outcomes(*trial, None)) for trial in trials)


def _folded(argument: Argument) -> Argument:
    one_of, prefixes = argument.one_of, argument.starts_with
    return replace(
        argument,
        one_of=one_of and tuple(fold_path(v) if isinstance(v, str) else v for v in one_of),
        # The x keeps a prefix's last dot or space, which folding drops from the end of a name.
        starts_with=prefixes and tuple(fold_path(prefix + "x")[:-1] for prefix in prefixes),
    )


def _is_unset(tool: ToolFacts, name: str, value: object) -> bool:
    return value is None and tool.parameters.get(name, REQUIRED) is None


def _keeps_default(tool: ToolFacts, name: str, value: object) -> bool:
    default = tool.parameters.get(name, REQUIRED)
    if default is REQUIRED:
        return False
    if is_default(value, default):
        return True
    return name in tool.paths and isinstance(default, str) and value == canonical_path(default)

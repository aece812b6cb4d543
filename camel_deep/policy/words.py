"""A policy in plain words, for a reviewer and for the planner."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable
from decimal import Decimal

from camel_deep.labels import Trust
from camel_deep.limits import Limits
from camel_deep.policy.patterns import Names, Paths
from camel_deep.policy.sandbox import sandbox_words
from camel_deep.policy.schema import (
    COMMAND,
    OTHER_ARGUMENTS,
    Argument,
    Budget,
    Document,
    Flow,
    ModelRule,
    Release,
    Rule,
    Scalar,
    Source,
)
from camel_deep.policy.servers import server_words
from camel_deep.policy.team import team_words
from camel_deep.text import printable_lines

_HEADINGS = {
    "allow": "Allowed:",
    "ask": "Allowed if a person approves:",
    "always": "Needs a person's approval even when allowed:",
    "deny": "Never allowed:",
}
_TRUST = {Trust.TRUSTED: "trusted data", Trust.CHOSEN: "trusted or chosen data", Trust.UNTRUSTED: "any data"}
_CHOSEN = "Chosen data is a whole trusted value that untrusted data only picked."
_UNITS = {"day": 86_400, "hour": 3600, "minute": 60, "second": 1}


def describe(document: Document) -> str:
    """Render a whole policy. The order of its tables makes no difference."""
    lines = []
    for kind, heading in _HEADINGS.items():
        if rules := [rule for rule in document.rules if rule.kind == kind]:
            lines += [heading, *(f"- {rule.name}: {rule_words(rule)}." for rule in rules)]
    lines.append("Every other call is denied." if lines else "Every call is denied.")
    flows = [rule.flow for rule in document.rules]
    flows += [argument.flow for rule in document.rules for _, argument in _arguments(rule)]
    if any(flow.trust is Trust.CHOSEN for flow in flows):
        lines.append(_CHOSEN)
    if document.sources:
        lines.append("Tool results are untrusted and private, except as follows:")
        lines += sorted(f"- {_source_words(source)}." for source in document.sources)
    else:
        lines.append("Tool results are untrusted and private.")
    for name, note in sorted(document.tools.items()):
        facts = [
            f"{key} are in {listed(v)}" for key, v in (("paths", note.paths), ("hosts", note.hosts)) if v
        ]
        facts += ["it only reads"] if note.effect == "read" else []
        lines += [f"Tool {name}: {'; '.join(facts)}."] if facts else []
    lines += _control_lines(document)
    lines += sandbox_words(document.sandbox) + server_words(document.servers) + team_words(document.team)
    usual = dataclasses.asdict(Limits())
    changed = [f"{k} {v:,}" for k, v in dataclasses.asdict(document.limits).items() if v != usual[k]]
    lines += [f"Limits: {'; '.join(changed)}."] if changed else []
    return printable_lines(lines)


def _control_lines(document: Document) -> list[str]:
    lines = []
    for name, budget in sorted(document.budgets.items()):
        used = any(name in rule.budgets for rule in document.rules)
        lines.append(
            f"Budget {name}: {budget_words(budget)}{'' if used else ', but no rule counts against it'}."
        )
    lines += sorted(map(_release_words, document.releases))
    if document.models:
        lines += ["Only these models may be used:", *sorted(map(_model_words, document.models))]
    if not document.answer_accepts.is_everything:
        lines.append(f"The answer may hold only data{_accepts_words(document.answer_accepts)}.")
    if document.answer_reader:
        lines.append("The answer may hold only data that the person asking may read.")
    return lines


def _release_words(release: Release) -> str:
    lost = f"class {listed(sorted(release.removes))} and " if release.removes else ""
    gained = f", and gain class {listed(sorted(release.adds))}" if release.adds else ""
    return f"Results of {pattern_words(release.tools, '')} lose {lost}any limit on their readers{gained}."


def _model_words(model: ModelRule) -> str:
    names = pattern_words(model.names, "any model") if model.names else "any model"
    hosts = f" at {pattern_words(model.hosts, 'any known host')}" if model.hosts else ""
    return f"- {names}{hosts}, given any data{_accepts_words(model.accepts)}."


def budget_words(budget: Budget) -> str:
    """Return "at most 500 in a run"."""
    return f"at most {budget.max:f} {'in a run' if budget.per == 'run' else 'a day, over all runs'}"


def duration_words(seconds: int) -> str:
    """Return "2 hours"."""
    unit, size = next((unit, size) for unit, size in _UNITS.items() if seconds % size == 0)
    return f"{seconds // size} {unit}{'' if seconds == size else 's'}"


def approval_words(rule: Rule) -> str:
    """Render the terms of an ask, or nothing if it has none."""
    terms = []
    if rule.approvers is not None:
        terms.append(f"only {pattern_words(rule.approvers, 'a named person')} may approve")
    if rule.not_requester:
        terms.append("whoever started the run may not approve")
    if rule.expires is not None:
        terms.append(f"the request expires after {duration_words(rule.expires)}")
    if rule.defer:
        terms.append('the call is queued, it returns the text "queued for approval", and the plan goes on')
    return "; ".join(terms)


def names_words(arguments: Iterable[str]) -> str:
    """Return "`a` and `b`"."""
    return listed(f"`{name}`" for name in arguments)


def listed(words: Iterable[str], last: str = "and") -> str:
    """Return "a, b and c"."""
    *others, final = words
    return f"{', '.join(others)} {last} {final}" if others else final


def pattern_words(patterns: Names | Paths, everything: str) -> str:
    """Render a selector. `everything` stands for one that includes all."""
    whole, render = ("/**", _path_words) if isinstance(patterns, Paths) else ("*", ", ".join)
    words = everything if whole in patterns.include else render(patterns.include)
    return f"{words} (except {render(patterns.exclude)})" if patterns.exclude else words


def _path_words(patterns: Iterable[str]) -> str:
    groups: dict[str, list[str]] = {"": [], "files named ": [], "folders named ": []}
    for pattern in patterns:
        match pattern.split("/"):
            case ["", "**", name] if name != "**":
                groups["files named "].append(name)
            case ["", "**", name, "**"] if name != "**":
                groups["folders named "].append(name)
            case _:
                groups[""].append(pattern)
    return " and ".join(title + ", ".join(names) for title, names in groups.items() if names)


def rule_words(rule: Rule) -> str:
    """Render one rule, without its name."""
    words = _selector_words(rule, "any tool")
    if rule.effect:
        words += " that writes" if rule.effect == "write" else " that only reads"
    words += _place_words(rule)
    if rule.agents:
        words += f", by agent {pattern_words(rule.agents, 'of any name')}"
    if rule.carrying:
        words += f", with data of class {pattern_words(rule.carrying, 'of any name')}"
    if not rule.grants:
        tests = [f"{_subject(n, 'any')} is {_value_words(a) or 'given'}" for n, a in _arguments(rule)]
        clauses = [f"{words}, when {' and '.join(tests)}" if tests else words]
    else:
        clauses = [f"{words}, given {_flow_words(rule.flow)}", *_grant_clauses(rule)]
    return "; ".join(filter(None, [*clauses, approval_words(rule)]))


def _grant_clauses(rule: Rule) -> list[str]:
    clauses, free = [], []
    if rule.programs is not None:
        clauses.append(f"`{COMMAND}` must be an argument list that starts with {listed(rule.programs, 'or')}")
    for name, argument in _arguments(rule):
        subject = _subject(name, "every")
        if argument.tests_value:
            clauses.append(f"{subject} must be {_value_words(argument)}")
        if argument.flow != rule.flow:
            clauses.append(f"{subject} takes {_flow_words(argument.flow)}")
        elif not argument.tests_value and not (rule.programs and name == COMMAND):
            free.append(subject)
    if free:
        clauses.append(f"{listed(free)} may have any value")
    if rule.args is not None and OTHER_ARGUMENTS not in rule.args:
        clauses.append("other arguments must keep their defaults")
    if rule.max_calls is not None:
        clauses.append(f"at most {rule.max_calls} call{'' if rule.max_calls == 1 else 's'} in a run")
    if rule.once_per is not None:
        clauses.append(f"only once for the same {names_words(rule.once_per)}, over all runs")
    return clauses


def condition_words(argument: Argument) -> dict[str, str]:
    """Render each condition on a value, by its key, to follow "must be"."""
    words = {}
    if argument.one_of is not None:
        words["one_of"] = listed(map(_scalar_words, argument.one_of), "or")
    if argument.min is not None:
        words["min"] = f"at least {argument.min:f}"
    if argument.max is not None:
        words["max"] = f"at most {argument.max:f}"
    if argument.max_length is not None:
        words["max_length"] = f"at most {argument.max_length} characters long"
    if argument.starts_with is not None:
        words["starts_with"] = f"text starting with {listed(map(_scalar_words, argument.starts_with), 'or')}"
    if argument.domains is not None:
        words["domains"] = f"one plain address at {pattern_words(argument.domains, 'any domain')}"
    if argument.has_link is not None:
        some = "something" if argument.has_link else "nothing"
        words["has_link"] = f"text with {some} like a link, an address or markup"
    if argument.reader:
        words["reader"] = "someone who may read all the data in the call"
    if argument.sources is not None:
        words["from"] = f"a whole, unaltered value from source {listed(argument.sources, 'or')}"
    if argument.budget is not None:
        words["budget"] = f"an amount within what is left of budget {argument.budget}"
    return words


def _arguments(rule: Rule) -> list[tuple[str, Argument]]:
    return sorted((rule.args or {}).items(), key=lambda item: item[0] == OTHER_ARGUMENTS)


def _subject(name: str, quantifier: str) -> str:
    return f"{quantifier} other argument" if name == OTHER_ARGUMENTS else f"`{name}`"


def _value_words(argument: Argument) -> str:
    return " and ".join(condition_words(argument).values())


def _scalar_words(value: Scalar) -> str:
    return f"{value:f}" if isinstance(value, Decimal) else repr(value)


def _flow_words(flow: Flow) -> str:
    return _TRUST[flow.trust] + _accepts_words(flow.accepts)


def _accepts_words(accepts: Names) -> str:
    if not accepts.include:
        return " that has no class (so not private)"
    if "*" not in accepts.include:
        return f" with no class but {pattern_words(accepts, '')}"
    return f" that is not {listed(accepts.exclude, 'or')}" if accepts.exclude else ""


def _selector_words(table: Rule | Source, everything: str) -> str:
    return everything if table.tools is None else pattern_words(table.tools, everything)


def _place_words(table: Rule | Source) -> str:
    paths = f" on {pattern_words(table.paths, 'any path')}" if table.paths else ""
    return paths + (f" at {pattern_words(table.hosts, 'any host')}" if table.hosts else "")


def _source_words(source: Source) -> str:
    what = f"field {listed(map('.'.join, source.fields))}" if source.fields else "results"
    subject = f"{what} of {_selector_words(source, 'any tool')}{_place_words(source)}"
    facts = []
    if source.trusted is not None:
        facts.append("trusted" if source.trusted else "never trusted")
    if source.lookup is not None:
        facts.append(
            "a lookup, so an untrusted argument only chooses it" if source.lookup else "never a lookup"
        )
    if source.public is not None:
        facts.append("public" if source.public else "never public")
    if source.classes:
        facts.append(f"class {listed(sorted(source.classes))}")
    readers = sorted(source.readers or ())
    readers += [f"those in field {'.'.join(path)}" for path in source.reader_fields]
    readers += [f"those in argument {'.'.join(path)}" for path in source.reader_arguments]
    if readers or source.readers is not None:
        facts.append(f"readable only by {listed(readers)}" if readers else "readable by nobody")
    return f"{source.name + ': ' if source.name else ''}{subject}: {'; '.join(facts) or 'no change'}"

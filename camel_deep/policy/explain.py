"""Why a call was refused. Nothing here runs for a call that is allowed, or changes a verdict."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from camel_deep.labels import Label, Origin, Trust, join_all
from camel_deep.policy.errors import quoted
from camel_deep.policy.match import Fault, argument_of, faults, whole_label
from camel_deep.policy.patterns import Names
from camel_deep.policy.request import REQUIRED, Explanation, Request
from camel_deep.policy.schema import Document, Rule
from camel_deep.policy.words import condition_words, listed, pattern_words, rule_words
from camel_deep.text import printable

_SHOWN_FAULTS = 4
_KINDS = {
    **dict.fromkeys(("min", "max"), "a finite number"),
    **dict.fromkeys(("max_length", "starts_with", "reader"), "text"),
    "domains": "one plain address",
}


class _Voice(NamedTuple):
    """Every word that may come from data passes through here, and the planner's voice drops it."""

    document: Document
    for_person: bool

    def rule(self, rule: Rule) -> str:
        line = f" (policy line {rule.line})" if self.for_person and rule.line else ""
        return f'rule "{rule.name}"{line}'

    def argument(self, request: Request, name: str | None) -> str:
        if name is None:
            return "the decision to make this call"
        if name in request.tool.parameters:
            return f"argument `{name}`"
        return f"argument {quoted(name)}" if self.for_person else "an extra keyword argument"

    def place(self, noun: str, place: str) -> str:
        return f"the {noun} {quoted(place, 300)}" if self.for_person else f"a {noun} in this call"

    def classes(self, names: Iterable[str]) -> str:
        # Host code may make up a class from data, so the planner hears only those in the policy.
        known = {n if self.for_person or n in self.document.classes else "restricted" for n in names}
        return listed(sorted(known))

    def origins(self, label: Label, blamed: Callable[[Origin], object]) -> str:
        shown: dict[str, None] = {}
        for origin in filter(blamed, label.origins):
            place = f" {quoted(origin.place, 300)}" if self.for_person and origin.place else ""
            shown[origin.tool + place + (f" on line {origin.line}" if origin.line else "")] = None
        if self.for_person and shown and label.more_origins:
            shown["perhaps more"] = None
        return f", from {listed(shown if self.for_person else sorted(shown))}" if shown else ""


def _both(document: Document, write: Callable[[_Voice], list[str]]) -> tuple[str, str]:
    person, planner = (
        "\n".join(
            printable(line, keep_newlines=False) for line in dict.fromkeys(write(_Voice(document, who)))
        )
        for who in (True, False)
    )
    return person, planner


def _explanation(
    document: Document, request: Request, write: Callable[[_Voice], list[str]], by_label: Iterable[str | None]
) -> Explanation:
    # That the other rules did not match says something too, so all that any of them reads counts.
    rules = [rule for rule in document.rules if rule.selects(request.tool, request.agent)]
    values = tuple(name for name in request.arguments if any(_reads(r, request, name) for r in rules))
    labels = tuple(name for name in dict.fromkeys(by_label) if name in request.arguments and name is not None)
    decided = join_all([request.conditions, *(request.arguments[name].label for name in values + labels)])
    return Explanation(*_both(document, write), values, labels, decided)


def _reads(rule: Rule, request: Request, name: str) -> bool:
    if (rule.paths and name in request.tool.paths) or (rule.hosts and name in request.tool.hosts):
        return True
    if argument := argument_of(rule, name):
        return argument.tests_value or not rule.grants
    return rule.grants and rule.args is not None


def _labels(request: Request) -> dict[str | None, Label]:
    return {None: request.conditions, **{name: part.label for name, part in request.arguments.items()}}


def _holds(voice: _Voice, label: Label, classes: Iterable[str]) -> str:
    classes = frozenset(classes)
    return f"{voice.classes(classes)} data{voice.origins(label, lambda origin: origin.classes & classes)}"


def _not_accepted(label: Label, accepts: Names) -> list[str]:
    return sorted(name for name in label.classes if not accepts.has(name))


def denied(document: Document, rule: Rule, request: Request) -> Explanation:
    """Explain a `deny` that matched."""
    carried = {
        name: classes
        for name, label in _labels(request).items()
        if rule.carrying and (classes := list(filter(rule.carrying.has, label.classes)))
    }

    def write(voice: _Voice) -> list[str]:
        lines = [f"{request.tool.name} is denied by {voice.rule(rule)}."]
        places = [("path", path) for path in request.paths if rule.paths and rule.paths.may_have(path)]
        places += [("host", host) for host in request.hosts if rule.hosts and rule.hosts.has(host)]
        lines += [f"- it covers {voice.place(*place)}" for place in places[:_SHOWN_FAULTS]]
        if rule.args or not (places or carried):
            lines.append(f"- it forbids {rule_words(rule)}")
        for name, label in _labels(request).items():
            subject = voice.argument(request, name)
            if name in carried:
                lines.append(f"- {subject} depends on {_holds(voice, label, carried[name])}")
            elif name is not None and _reads(rule, request, name) and label.origins:
                lines.append(f"- {subject} depends on data{voice.origins(label, bool)}")
        if voice.for_person:
            return [*lines, f'help: a deny beats every allow; to permit this, narrow or remove "{rule.name}"']
        return [*lines, "help: do the task without this call, or say that the policy forbids it"]

    return _explanation(document, request, write, carried)


def asked(document: Document, rule: Rule, request: Request) -> Explanation:
    """Explain a call that needs approval, with where each argument came from."""

    def write(voice: _Voice) -> list[str]:
        lines = [f"{request.tool.name} needs a person's approval under {voice.rule(rule)}."]
        for name, label in _labels(request).items():
            if label.origins:
                classes = f" and {voice.classes(label.classes)}" if label.classes else ""
                origins = voice.origins(label, bool)
                lines.append(f"- {voice.argument(request, name)} is {label.trust!s}{classes}{origins}")
        return lines

    return _explanation(document, request, write, request.arguments)


def unmatched(
    document: Document, grants: tuple[Rule, ...], request: Request, counts: Mapping[str, int]
) -> Explanation:
    """Explain a call that no rule allows, by the rule that came closest."""
    tool = request.tool.name
    if not grants:
        planner = f"{tool} is denied: no rule allows it.\nhelp: do the task without {tool}"
        person = f"{tool} is denied: no rule allows it.\nhelp: add an [[allow]] with tools = [{quoted(tool)}]"
        return Explanation(printable(person), printable(planner), decided=request.conditions)
    rule, found = min(((rule, list(faults(rule, request, counts))) for rule in grants), key=_distance)
    # Conditions are joined into every argument, so one that only repeats them explains nothing.
    found = [
        fault
        for fault in found
        if not (
            fault.argument is not None
            and Fault(fault.key) in found
            and request.conditions.covers(request.arguments[fault.argument].label)
        )
    ][:_SHOWN_FAULTS]

    def write(voice: _Voice) -> list[str]:
        told = [_fault_words(voice, rule, request, fault) for fault in found]
        head = f"{tool} is denied: no rule allows this call. The closest is {voice.rule(rule)}."
        lines = [head, *(f"- {problem}" for problem, _ in told)]
        if not voice.for_person:
            return [*lines, f"help: that rule allows {rule_words(rule)}"]
        fixes = "; ".join(dict.fromkeys(fix for _, fix in told))
        why = "if this call is meant to be allowed"
        if any(fault.key == "trust" for fault in found):
            why = "use a value from the task or a trusted source; or, to let untrusted data decide"
        return [*lines, f'help: {why}, in "{rule.name}" {fixes}']

    by_label = [fault.argument for fault in found if fault.key in ("trust", "accepts")]
    reader = any(fault.key == "reader" for fault in found)
    return _explanation(document, request, write, request.arguments if reader else by_label)


def _distance(candidate: tuple[Rule, list[Fault]]) -> tuple[bool, int]:
    found = candidate[1]
    return any(fault.key in ("paths", "hosts") for fault in found), len(found)


def _fault_words(voice: _Voice, rule: Rule, request: Request, fault: Fault) -> tuple[str, str]:
    """Return what is wrong, and the change to the rule that would admit it."""
    key, name = fault.key, fault.argument
    tool = request.tool.name
    if selector := {"paths": rule.paths, "hosts": rule.hosts}.get(key):
        noun = key.removesuffix("s")
        if fault.place is None:
            fix = f"remove {key}, or say under [tool.{tool}] which arguments are {key}"
            return f"the rule is for calls with a {noun}, and this one has none", fix
        problem = f"{voice.place(noun, fault.place)} is outside {pattern_words(selector, f'any {noun}')}"
        return problem, f"make {key} cover it"
    if key == "max_calls":
        return f"the rule's max_calls = {rule.max_calls} is used up", "raise max_calls"
    if key == "lacks":
        return f"the rule tests `{name}`, which {tool} does not take", f"remove args.{name}"
    subject = voice.argument(request, name)
    if key in ("trust", "accepts"):
        return _flow_words(voice, rule, request, fault)
    label = _labels(request)[name]
    argument = argument_of(rule, name or "")
    if argument is None:
        required = request.tool.parameters.get(name or "", REQUIRED) is REQUIRED
        problem = f"the rule does not list {subject}" + ("" if required else ", so it must keep its default")
        return problem, f"add args.{name} = {{}}"
    problem = f"{subject} must be {condition_words(argument)[key]}"
    if fault.wrong_kind and key in _KINDS:
        problem += f", and it is not {_KINDS[key]}"
        return problem, f"no change to args.{name}.{key} would help: pass {_KINDS[key]}"
    if key == "reader":
        origins = voice.origins(whole_label(request), lambda origin: origin.readers is not None)
        problem += f"; the call holds data with limited readers{origins}" if origins else ""
        return problem, f"remove args.{name}.reader, or add the recipient to the source's readers"
    origins = voice.origins(label, bool)
    return problem + (f"; it depends on data{origins}" if origins else ""), f"widen args.{name}.{key}"


def _flow_words(voice: _Voice, rule: Rule, request: Request, fault: Fault) -> tuple[str, str]:
    name = fault.argument
    label = _labels(request)[name]
    argument = None if name is None else argument_of(rule, name)
    flow = argument.flow if argument else rule.flow
    prefix = f"args.{name}." if argument else ""
    problems, fixes = [], []
    if label.trust > flow.trust:
        picked = label.trust is Trust.CHOSEN
        origins = voice.origins(label, lambda origin: not origin.trusted)
        problems.append(f"{'was chosen by' if picked else 'is'} untrusted data{origins}")
        fixes.append(f'set {prefix}trust = "{"chosen" if picked else "any"}"')
    if classes := _not_accepted(label, flow.accepts):
        problems.append(f"depends on {_holds(voice, label, classes)}")
        fixes.append(f"let {prefix}accepts take {listed(map(quoted, classes))}")
    return f"{voice.argument(request, name)} {', and '.join(problems)}", " and ".join(fixes)


def errored(rule: Rule | None, request: Request, error: Exception) -> Explanation:
    """Explain a rule that could not be evaluated. The error's text may hold data, so it is dropped."""
    which = "the policy" if rule is None else f'rule "{rule.name}"'
    text = f"{request.tool.name} is denied: {which} could not be checked"
    help = "help: pass plain values such as text, numbers and lists"
    names = tuple(request.arguments)
    person = printable(f"{text} ({type(error).__name__}).\n{help}")
    return Explanation(person, printable(f"{text}.\n{help}"), names, names, whole_label(request))


def withheld(document: Document, label: Label) -> Explanation:
    """Explain an answer that `[answer]` does not accept. Even the person's copy names no place."""
    classes = _not_accepted(label, document.answer_accepts)
    voice = _Voice(document, for_person=False)
    text = f"The answer is withheld: it depends on {_holds(voice, label, classes)}."
    person = f"{text}\nhelp: [answer] accepts does not take {voice.classes(classes)}; add it to show this"
    planner = f"{text}\nhelp: do not print or return that data"
    return Explanation(printable(person), printable(planner), decided=label)

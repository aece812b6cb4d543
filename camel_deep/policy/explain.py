"""Why a call was refused. Nothing here runs for a call that is allowed, or changes a verdict."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace

from camel_deep.labels import join_all
from camel_deep.policy.errors import quoted
from camel_deep.policy.match import Fault, argument_of, faults, whole_label
from camel_deep.policy.remedies import fault_words
from camel_deep.policy.request import Explanation, Request
from camel_deep.policy.schema import COMMAND, Document, Rule
from camel_deep.policy.voice import Voice, both, holds, labels_in
from camel_deep.policy.words import approval_words, rule_words
from camel_deep.text import printable

_SHOWN_RULES = 3
_SHOWN_FAULTS = 4


def _explanation(
    document: Document, request: Request, write: Callable[[Voice], list[str]], by_label: Iterable[str | None]
) -> Explanation:
    # That the other rules did not match says something too, so all that any of them reads counts.
    rules = [rule for rule in document.rules if rule.selects(request.tool, request.agent)]
    values = tuple(name for name in request.arguments if any(_reads(r, request, name) for r in rules))
    labels = tuple(name for name in dict.fromkeys(by_label) if name in request.arguments and name is not None)
    decided = join_all([request.conditions, *(request.arguments[name].label for name in values + labels)])
    return Explanation(*both(document, write), values, labels, decided)


def _reads(rule: Rule, request: Request, name: str) -> bool:
    if (rule.paths and name in request.tool.paths) or (rule.hosts and name in request.tool.hosts):
        return True
    if name in (rule.once_per or ()) or (rule.programs and name == COMMAND):
        return True
    if argument := argument_of(rule, name):
        return argument.tests_value or not rule.grants
    return rule.grants and rule.args is not None


def denied(document: Document, rule: Rule, request: Request) -> Explanation:
    """Explain a `deny` that matched."""
    carried = {
        name: classes
        for name, label in labels_in(request).items()
        if rule.carrying and (classes := list(filter(rule.carrying.has, label.classes)))
    }

    def write(voice: Voice) -> list[str]:
        lines = [f"{request.tool.name} is denied by {voice.rule(rule)}."]
        places = [("path", path) for path in request.paths if rule.paths and rule.paths.may_have(path)]
        places += [("host", host) for host in request.hosts if rule.hosts and rule.hosts.has(host)]
        lines += [f"- it covers {voice.place(*place)}" for place in places[:_SHOWN_FAULTS]]
        if rule.args or not (places or carried):
            lines.append(f"- it forbids {rule_words(rule)}")
        for name, label in labels_in(request).items():
            subject = voice.argument(request, name)
            if name in carried:
                lines.append(f"- {subject} depends on {holds(voice, label, carried[name])}")
            elif name is not None and _reads(rule, request, name) and label.origins:
                lines.append(f"- {subject} depends on data{voice.origins(label, bool)}")
        if voice.for_person:
            return [*lines, f'help: a deny beats every allow; to permit this, narrow or remove "{rule.name}"']
        return [*lines, "help: do the task without this call, or say that the policy forbids it"]

    return _explanation(document, request, write, carried)


def asked(
    document: Document,
    asks: list[Rule],
    grants: tuple[Rule, ...],
    request: Request,
    counts: Mapping[str, int],
) -> Explanation:
    """Explain a call that needs approval: why no allow matched, and where each argument came from."""
    missed = _closest(document, grants, request, counts)
    nearest = [rule for rule, _ in missed if rule.kind == "allow" and asks[0].grants][:_SHOWN_RULES]
    # A repeat comes first, under whichever rule: it is what an approver can least afford to miss.
    shown = [(rule, fault) for rule, found in missed for fault in found if fault.key == "once_per"]
    shown += [(r, fault) for r, found in missed if r in nearest for fault in found if fault.key != "once_per"]

    def reasons(voice: Voice) -> list[str]:
        return [
            f"{voice.rule(rule)} does not apply: {fault_words(voice, rule, request, fault)[0]}"
            for rule, fault in shown
        ]

    def write(voice: Voice) -> list[str]:
        lines = [f"{request.tool.name} needs a person's approval under {voice.rule(asks[0])}."]
        lines += [f"- {reason}" for reason in reasons(voice)]
        lines += [f'- under "{rule.name}", {terms}' for rule in asks if (terms := approval_words(rule))]
        for name, label in labels_in(request).items():
            if label.origins:
                classes = f" and {voice.classes(label.classes)}" if label.classes else ""
                origins = voice.origins(label, bool)
                lines.append(f"- {voice.argument(request, name)} is {label.trust!s}{classes}{origins}")
        return lines

    told = dict.fromkeys(printable(reason, keep_newlines=False) for reason in reasons(Voice(document, True)))
    return replace(_explanation(document, request, write, request.arguments), reasons=tuple(told))


def unavailable(request: Request) -> Explanation:
    """Explain a call by an agent that does not have the tool."""
    tool, agent = request.tool.name, request.agent
    text = f"{tool} is denied: agent {quoted(agent)} does not have it."
    person = f"{text}\nhelp: add it to tools in [agent.{agent}]"
    planner = f"{text}\nhelp: do the task without {tool}"
    return Explanation(printable(person), printable(planner), decided=request.conditions)


def unmatched(
    document: Document, grants: tuple[Rule, ...], request: Request, counts: Mapping[str, int]
) -> Explanation:
    """Explain a call that no rule allows, by the rule that came closest."""
    tool = request.tool.name
    if not grants:
        planner = f"{tool} is denied: no rule allows it.\nhelp: do the task without {tool}"
        person = f"{tool} is denied: no rule allows it.\nhelp: add an [[allow]] with tools = [{quoted(tool)}]"
        return Explanation(printable(person), printable(planner), decided=request.conditions)
    rule, found = _closest(document, grants, request, counts)[0]

    def write(voice: Voice) -> list[str]:
        told = [fault_words(voice, rule, request, fault) for fault in found]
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


def _closest(
    document: Document, grants: tuple[Rule, ...], request: Request, counts: Mapping[str, int]
) -> list[tuple[Rule, list[Fault]]]:
    """Return the rules that do not match, the nearest first, each with the faults worth telling."""
    missed = [(rule, found) for rule in grants if (found := list(faults(document, rule, request, counts)))]
    missed.sort(key=lambda miss: (any(fault.key in ("paths", "hosts") for fault in miss[1]), len(miss[1])))
    return [(rule, _worth_telling(found, request)) for rule, found in missed]


def _worth_telling(found: list[Fault], request: Request) -> list[Fault]:
    # Conditions are joined into every argument, so one that only repeats them explains nothing.
    def repeats_conditions(fault: Fault) -> bool:
        return (
            fault.argument is not None
            and fault.key in ("trust", "accepts")
            and Fault(fault.key) in found
            and request.conditions.covers(request.arguments[fault.argument].label)
        )

    told = [fault for fault in found if not repeats_conditions(fault)]
    return sorted(told, key=lambda fault: fault.key != "once_per")[:_SHOWN_FAULTS]


def errored(rule: Rule | None, request: Request, error: Exception) -> Explanation:
    """Explain a rule that could not be evaluated. The error's text may hold data, so it is dropped."""
    which = "the policy" if rule is None else f'rule "{rule.name}"'
    text = f"{request.tool.name} is denied: {which} could not be checked"
    help = "help: pass plain values such as text, numbers and lists"
    names = tuple(request.arguments)
    person = printable(f"{text} ({type(error).__name__}).\n{help}")
    return Explanation(person, printable(f"{text}.\n{help}"), names, names, whole_label(request))

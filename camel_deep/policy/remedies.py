"""Each reason why a rule does not match, in words, with the change that would admit the call."""

from __future__ import annotations

from camel_deep.labels import Trust
from camel_deep.policy.amounts import MOST_PLACES
from camel_deep.policy.errors import quoted
from camel_deep.policy.match import Fault, argument_of, whole_label
from camel_deep.policy.request import REQUIRED, Request
from camel_deep.policy.schema import Rule
from camel_deep.policy.voice import Voice, holds, labels_in, not_accepted
from camel_deep.policy.words import budget_words, condition_words, listed, names_words, pattern_words

_KINDS = {
    **dict.fromkeys(("min", "max"), "a finite number"),
    **dict.fromkeys(("max_length", "starts_with", "has_link", "reader"), "text"),
    "domains": "one plain address",
}


def fault_words(voice: Voice, rule: Rule, request: Request, fault: Fault) -> tuple[str, str]:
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
    if key == "once_per":
        problem = f"a call with the same {names_words(rule.once_per or ())} was made before"
        return problem, "let an [[ask]] take repeats, or remove once_per"
    if fault.budget is not None:
        budget = f'budget "{fault.budget}" ({budget_words(voice.document.budgets[fault.budget])})'
        return f"this call would go over {budget}", f"let an [[ask]] take over, or raise the max of {budget}"
    if key == "programs":
        programs = listed(rule.programs or (), "or")
        if fault.wrong_kind:
            problem = f"argument `command` must be a list that starts with {programs}, not a line for a shell"
            return problem, "no change to programs would help: pass a list"
        return f"argument `command` must start with {programs}", "add the program to programs"
    if key == "lacks":
        return f"the rule tests `{name}`, which {tool} does not take", f"remove {name} from args and once_per"
    subject = voice.argument(request, name)
    if key in ("trust", "accepts"):
        return _flow_words(voice, rule, request, fault)
    label = labels_in(request)[name]
    argument = argument_of(rule, name or "")
    if argument is None:
        required = request.tool.parameters.get(name or "", REQUIRED) is REQUIRED
        problem = f"the rule does not list {subject}" + ("" if required else ", so it must keep its default")
        return problem, f"add args.{name} = {{}}"
    if key == "budget":
        amount = f"a number of 0 or more, with at most {MOST_PLACES} decimal places"
        problem = f'{subject} counts against budget "{argument.budget}", so it must be {amount}'
        return problem, f"no change to args.{name}.budget would help: pass such a number"
    problem = f"{subject} must be {condition_words(argument)[key]}"
    if fault.wrong_kind and key in _KINDS:
        problem += f", and it is not {_KINDS[key]}"
        return problem, f"no change to args.{name}.{key} would help: pass {_KINDS[key]}"
    if key == "reader":
        origins = voice.origins(whole_label(request), lambda origin: origin.readers is not None)
        problem += f"; the call holds data with limited readers{origins}" if origins else ""
        return problem, f"remove args.{name}.reader, or add the recipient to the source's readers"
    origins = voice.origins(label, bool)
    fix = f"widen args.{name}.{key}"
    if key == "has_link":
        fix = f"let an [[ask]] take such text, or remove args.{name}.has_link"
    if key == "from":
        problem += ", and it is not"
        fix += ", or have the plan read the value from that source and pass it as it is"
    return problem + (f"; it depends on data{origins}" if origins else ""), fix


def _flow_words(voice: Voice, rule: Rule, request: Request, fault: Fault) -> tuple[str, str]:
    name = fault.argument
    label = labels_in(request)[name]
    argument = None if name is None else argument_of(rule, name)
    flow = argument.flow if argument else rule.flow
    prefix = f"args.{name}." if argument else ""
    problems, fixes = [], []
    if label.trust > flow.trust:
        picked = label.trust is Trust.CHOSEN
        origins = voice.origins(label, lambda origin: not origin.trusted)
        problems.append(f"{'was chosen by' if picked else 'is'} untrusted data{origins}")
        fixes.append(f'set {prefix}trust = "{"chosen" if picked else "any"}"')
    if classes := not_accepted(label, flow.accepts):
        problems.append(f"depends on {holds(voice, label, classes)}")
        fixes.append(f"let {prefix}accepts take {listed(map(quoted, classes))}")
    return f"{voice.argument(request, name)} {', and '.join(problems)}", " and ".join(fixes)

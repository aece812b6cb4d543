"""What each agent can do, derived from the rules and the sources."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from camel_deep.labels import Trust, join_all
from camel_deep.policy import Policy, ToolFacts
from camel_deep.policy.match import whole_label
from camel_deep.policy.patterns import is_glob
from camel_deep.policy.release import release_of
from camel_deep.policy.schema import Rule
from camel_deep.policy.team import READS_UNTRUSTED, derived
from camel_deep.verify import values
from camel_deep.verify.calls import Calls
from camel_deep.verify.encoding import Encoding, selecting
from camel_deep.verify.formula import Formula, both
from camel_deep.verify.prover import Model, Prover
from camel_deep.verify.results import labelling_tools, reads
from camel_deep.verify.shapes import Index, Shape, every_shape, loaded_shape, rules_by_tool
from camel_deep.verify.witness import Witness, permitted

OTHER_TOOL = "(other)"
"""In a capability, the tools that a glob selects and that the policy never names."""

Tools = Mapping[str, Sequence[ToolFacts]]


class Way(NamedTuple):
    """One rule that gives a capability through one tool."""

    encoding: Encoding
    rule: Rule


Ways = dict[str, list[Way]]


def encodings(policy: Policy, tools: Tools, agents: Iterable[str]) -> Iterator[Encoding]:
    """Yield each tool of each agent that some rule grants. An agent outside `tools` may have any.

    One inside it also has each tool that a rule grants by name, so that a run refuses what the
    command line does, whatever happens to be loaded.
    """
    document, agents = policy._document, list(agents)
    shapes = {agent: list(map(loaded_shape, tools[agent])) for agent in agents if agent in tools}
    for facts in (facts for loaded in tools.values() for facts in loaded):
        policy._describe_tool(facts)  # Raises if a note names an argument that the tool lacks.
    possible: dict[str, list[Shape]] = {}
    for shape in every_shape([document]):
        possible.setdefault(shape.name, []).append(shape)
    for loaded in shapes.values():
        possible |= {shape.name: [shape] for shape in loaded if len(shapes) == len(agents)}
    index = Index(possible)
    by_tool = rules_by_tool(document, [*possible, *(s.name for loaded in shapes.values() for s in loaded)])
    for agent in agents:
        table = document.team.agent(agent)
        if agent in shapes:
            named = _granted_by_name(document.rules, agent) - {shape.name for shape in shapes[agent]}
            own = [*shapes[agent], *(shape for name in sorted(named) for shape in possible[name])]
            own = [shape for shape in own if table.has_tool(shape.name)]
        else:
            own = [shape for name in index.selected(table.tools) for shape in possible[name]]
        for shape in own:
            rules = selecting(by_tool[shape.name], agent)
            if any(rule.grants for rule in rules):
                yield Encoding(Calls(shape, agent, [document], rules), document, rules)


def _granted_by_name(rules: Sequence[Rule], agent: str) -> set[str]:
    grants = (rule for rule in selecting(rules, agent) if rule.grants)
    return {name for rule in grants if rule.tools for name in rule.tools.include if not is_glob(name)}


def derive(
    policy: Policy, tools: Tools, agents: Iterable[str], prover: Prover, only: Collection[str] | None = None
) -> dict[str, Ways]:
    """Return each agent's capabilities, or those among `only`. One that cannot be ruled out is held."""
    document = policy._document
    mentioned = filter(None, map(derived, document.team.mentioned()))
    passed = {parts.data for parts in mentioned if parts.kind == "passes" and parts.data}
    classes = Index(sorted(document.classes | passed))
    found: dict[str, Ways] = {agent: {} for agent in agents}
    for encoding in encodings(policy, tools, found):
        ways = found[encoding.calls.agent]
        sides = [encoding, encoding.of_entries()] if encoding.facts.lists else [encoding]
        for rule in (rule for rule in encoding.grants if prover.may_hold(encoding.runs_under(rule))):
            for side in sides:
                runs = side.runs_under(rule)
                for names, goal in _goals(side, rule, classes):
                    wanted = [name for name in names if only is None or name in only]
                    if wanted and prover.may_hold(both(goal, runs)):
                        for name in wanted:
                            ways.setdefault(name, []).append(Way(side, rule))
    return found


def _goals(encoding: Encoding, rule: Rule, classes: Index) -> Iterator[tuple[list[str], Formula]]:
    """Yield capabilities with what a call must be like to show them. Those in one list go together."""
    yield from (([capability], goal) for capability, goal in reads(encoding, rule).items())
    if encoding.entry:
        return
    shape = encoding.calls.shape
    tool = OTHER_TOOL if shape.stands_in else shape.name
    release = release_of(encoding.document, shape.name)
    yield (
        [f"calls:{tool}", *(f"releases:{name}" for name in sorted(release.removes if release else ()))],
        True,
    )
    yield [f"steered:{tool}"], encoding.calls.steered
    flows = (rule.flow, *(argument.flow for argument in (rule.args or {}).values()))
    selectors = {flow.accepts for flow in flows} | {
        deny.carrying for deny in encoding.denies if deny.carrying
    }
    selected = [encoding.mounted.classes, *(set(classes.selected(selector)) for selector in selectors)]
    alike: dict[tuple[bool, ...], list[str]] = {}
    for name in classes.selected(None):
        alike.setdefault(tuple(name in each for each in selected), []).append(name)
    for names in alike.values():
        if any(flow.accepts.has(names[0]) for flow in flows):
            yield [f"passes:{name}:{tool}" for name in names], encoding.carries(values.exactly(names[0]))


def witness(policy: Policy, capability: str, ways: Iterable[Way], prover: Prover) -> Witness | None:
    """Return a call that shows a capability and that the real evaluator permits, if one is found."""
    parts = derived(capability)
    classes = Index([parts.data] if parts and parts.kind == "passes" and parts.data else [])
    for encoding, rule in sorted(ways, key=lambda way: (way.encoding.calls.shape.stands_in, way.rule.kind)):
        calls = encoding.calls
        goal = next(goal for names, goal in _goals(encoding, rule, classes) if capability in names)
        model = prover.example(both(goal, encoding.runs_under(rule)), calls.wishes())
        if isinstance(model, Model):
            request = calls.request(model, policy._document)
            for found in permitted(policy, request, encoding.entry, not calls.shape.known):
                if _shows(policy, encoding, found, capability):
                    return found
    return None


def _shows(policy: Policy, encoding: Encoding, call: Witness, capability: str) -> bool:
    """Check a capability against the labels that the policy really gives."""
    request, shape, parts = call.request, encoding.calls.shape, derived(capability)
    assert parts is not None
    if parts.kind == "steered":
        return any(part.label.trust is Trust.UNTRUSTED for part in request.arguments.values())
    if parts.kind == "passes":
        return parts.data in whole_label(request).classes
    release = policy._release_of(shape.name)
    if parts.kind == "releases":
        return release is not None and parts.data in release.removes
    always_untrusted = shape.is_shell or shape.name in ("extract", "task")
    if parts.kind == "calls" or (capability == READS_UNTRUSTED and always_untrusted):
        return True
    # Without the arguments' labels, which the result would inherit.
    bare = request._replace(arguments={}, conditions=encoding.mounted)
    bare = bare._replace(paths=(call.entry,)) if call.entry else bare
    label = join_all(
        policy._label_error(bare._replace(tool=ToolFacts(tool)), None, None)
        for tool in labelling_tools(encoding)
    )
    if capability == READS_UNTRUSTED and label.trust is Trust.UNTRUSTED:
        return True
    return parts.data in label.classes or (release is not None and parts.data in release.adds)

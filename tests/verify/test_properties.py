"""The encoding against the real evaluator, and Z3's closure against brute force."""

from decimal import Decimal
from itertools import combinations, product
from random import Random

import pytest
from hypothesis import event, given
from hypothesis import strategies as st

from camel_deep.labels import Trust
from camel_deep.policy.conditions import elements, is_default, is_reader
from camel_deep.policy.match import argument_of, catches, faults, whole_label
from camel_deep.policy.patterns import Paths
from camel_deep.policy.team import Implication, Team
from camel_deep.verify import values
from camel_deep.verify.automata import Pattern, find_text, other_names
from camel_deep.verify.calls import Calls
from camel_deep.verify.capabilities import derive, witness
from camel_deep.verify.closure import closure
from camel_deep.verify.diff import widenings
from camel_deep.verify.diff_team import widened_team
from camel_deep.verify.encoding import Encoding, selecting
from camel_deep.verify.fixpoint import least_fixed_point, smallest
from camel_deep.verify.formula import both, holds, no
from camel_deep.verify.prover import Flag, Prover
from camel_deep.verify.search import Found
from camel_deep.verify.shapes import loaded_shape
from camel_deep.verify.solver import Missing
from tests.verify.worlds import (
    CONDITIONS,
    GLOBS,
    GRANTING,
    PATHS,
    PLACE_CONDITIONS,
    SEND,
    TOOLS,
    calls_near_the_rules,
    parsed,
    rules,
    seeded,
    sources,
)

PROVER = Prover(seconds=3600)
RANK = {"deny": 0, "ask": 1, "allow": 2}
seeds = st.integers(0, 2**32)


def own(label, conditions):
    """Take from an argument's label what the conditions added, since the encoding must add it itself."""
    trust = label.trust if label.trust > conditions.selected.trust else Trust.TRUSTED
    return label.make(trust, label.classes - conditions.classes)


def truth_in(request):
    """Say what each atom means for one real call."""
    labels = {f"`{name}`": own(part.label, request.conditions) for name, part in request.arguments.items()}
    labels["the call"] = request.conditions
    given = {name: part.value for name, part in request.arguments.items()}
    bags = {f"`{name}`": list(elements(value)) for name, value in given.items()}
    bags |= {f"classes of {subject}": label.classes for subject, label in labels.items()}
    argv = isinstance(given.get("command"), list) and bool(given["command"])
    if argv:
        bags["the program"], bags["`command`"] = given["command"][:1], given["command"][1:]
    readers = whole_label(request).readers

    def truth(atom):
        if not isinstance(atom, Flag):
            return any(values.passes(atom.test, value) for value in bags.get(atom.bag.name, ()))
        match atom.what.split():
            case ["untrusted" | "chosen" as level]:
                return labels[atom.subject].trust is Trust[level.upper()]
            case ["default"]:
                return is_default(given[atom.subject], request.tool.parameters[atom.subject])
            case ["outsider"]:
                texts = [text for text in elements(given[atom.subject]) if isinstance(text, str)]
                return readers is not None and not all(is_reader(text, readers) for text in texts)
            case ["from", source]:
                return source in request.sources.get(atom.subject, ())
            case ["argv"]:
                return argv
        raise AssertionError(atom)

    return truth


def sums_a_list(policy, request):
    return any(
        isinstance(part.value, list) and len(part.value) > 1 and argument.budget
        for rule in policy._document.rules
        for name, part in request.arguments.items()
        if (argument := argument_of(rule, name))
    )


@seeded(150)
@given(st.lists(rules(), min_size=2, max_size=4), seeds)
def test_the_encoding_decides_every_call_as_the_evaluator_does(tables, seed):
    policy, random, sides = parsed(tables), Random(seed), {}
    for facts, agent in product(TOOLS, ["main", "helper"]):
        own = selecting([r for r in policy._document.rules if r.tools.has(facts.name)], agent)
        calls = Calls(loaded_shape(facts), agent, [policy._document], own)
        sides[facts.name, agent] = Encoding(calls, policy._document, own)
    for request in calls_near_the_rules(random, policy, 60):
        side, truth = sides[request.tool.name, request.agent], truth_in(request)
        kinds = {rule.kind for rule in side.grants if holds(side.runs_under(rule), truth)}
        encoded = (
            "allow" if "allow" in kinds and not holds(side.held_back, truth) else "ask" if kinds else "deny"
        )
        real = policy._decide(request, {}).verdict
        assert encoded == real or (sums_a_list(policy, request) and RANK[encoded] > RANK[real]), request


ONE_KEY = [
    *(
        f"args.{n} = {{ {c} }}"
        for n, c in product(["to", "amount"], [*CONDITIONS, *GRANTING, 'budget = "pot"'])
    ),
    *(f"args.file = {{ {condition} }}" for condition in PLACE_CONDITIONS),
    *(f"paths = {globs!r}" for glob in GLOBS for globs in ([glob], ["!" + glob])),
]
WALKED = '[[allow]]\nname = "z"\ntools = ["send"]\ntrust = "any"\naccepts = ["*"]\n'
KINDS = {"allow": 'trust = "any"\naccepts = ["*"]\nargs."*" = {}', "deny": ""}


@pytest.mark.parametrize("kind", KINDS)
def test_each_key_alone_matches_as_in_the_evaluator(kind):
    """Random policies try the keys together, but can miss an edge of one."""
    random = Random(0)
    for key in (k for k in ONE_KEY if kind == "allow" or not any(w in k for w in (*GRANTING, "budget"))):
        policy = parsed([f'[[{kind}]]\nname = "a"\ntools = ["send"]\n{key}\n{KINDS[kind]}\n', WALKED])
        document, rule = policy._document, policy._document.rules[0]
        side = Encoding(Calls(loaded_shape(SEND), "main", [document], [rule]), document, [rule])
        for request in calls_near_the_rules(random, policy, 120):
            real = not any(faults(document, rule, request, {})) if rule.grants else catches(rule, request)
            assert holds(side.matches(rule), truth_in(request)) == real or sums_a_list(policy, request), (
                request
            )


def shown_by(policy, request):
    tool = request.tool.name
    bare = request._replace(arguments={}, conditions=request.conditions.make(Trust.TRUSTED))
    result = policy._label_result(bare, "text", 1, 1).label
    shown = {f"calls:{tool}", *(f"passes:{c}:{tool}" for c in whole_label(request).classes - {"other"})}
    shown |= {f"reads:{name}" for name in result.classes} | ({"reads:untrusted"} if result.trust else set())
    for name, part in request.arguments.items():
        if part.label.trust is Trust.UNTRUSTED and not is_default(part.value, request.tool.parameters[name]):
            shown.add(f"steered:{tool}")
    return shown


@seeded(40)
@given(st.lists(rules(), min_size=1, max_size=5), st.lists(sources(), max_size=3), seeds)
def test_capabilities_cover_every_real_call_and_each_has_one(tables, labels, seed):
    policy, random = parsed(tables + labels), Random(seed)
    ways = derive(policy, {"main": TOOLS}, ["main"], PROVER)["main"]
    unloaded = derive(policy, {}, ["main"], PROVER)["main"]
    assert set(ways) <= set(unloaded)
    for request in calls_near_the_rules(random, policy, 60, ["main"]):
        if policy._decide(request, {}).verdict != "deny":
            assert shown_by(policy, request) <= set(ways), request
    for name in random.sample(sorted(ways), min(len(ways), 4)):
        assert witness(policy, name, ways[name], PROVER) is not None, name


def ease(policy, request, used_up, answer):
    """Rank how easily a call runs, with every meter at the same reading."""
    names = [rule.name for rule in policy._document.rules]
    request = request._replace(spent={"pot": Decimal(95 * used_up)})
    decision = policy._decide(request, dict.fromkeys(names, used_up))
    if decision.verdict != "ask":
        return RANK[decision.verdict] * 2
    approval = policy._approval(decision.asks)
    return 0 if approval.refusal(*answer) else 2


@seeded(100)
@given(
    st.lists(rules(["allow", "ask"]), min_size=1, max_size=2), rules(), st.lists(rules(), max_size=1), seeds
)
def test_a_diff_that_finds_nothing_is_right(kept, dropped, added, seed):
    old, new = parsed([*kept, dropped]), parsed(kept + added)
    found, random = widenings(old, new, 3600), Random(seed)
    event(str(sorted({finding.severity for finding in found})))
    for request in calls_near_the_rules(random, new, 0 if found else 60):
        answer = (
            random.choice([None, "ann", "bob", "cy"]),
            random.choice([None, "ann"]),
            random.choice([0, 5000]),
        )
        used_up = random.choice([0, 0, 1])
        assert ease(new, request, used_up, answer) <= ease(old, request, used_up, answer), request


@seeded(40)
@given(st.lists(st.one_of(rules(), sources()), min_size=1, max_size=6), rules(["deny"]))
def test_reordering_and_adding_a_deny_is_proved_to_allow_nothing_new(tables, deny):
    assert widenings(parsed(tables), parsed([*reversed(tables), deny]), 3600) == []


@seeded(60)
@given(st.lists(sources(), max_size=3), st.lists(sources(), max_size=1), st.integers(0, 3))
def test_a_diff_finds_a_looser_label(tables, added, dropped):
    old, new = parsed(tables), parsed(tables[:dropped] + tables[dropped + 1 :] + added)
    if widenings(old, new, 3600):
        return
    places = [("read_file", path, None) for path in PATHS] + [("send", path, None) for path in [None, *PATHS]]
    places += [("fetch_url", None, host) for host in ("a.com", "x.a.com", "b.org", "127.0.0.1")]
    for tool, path, host in places:
        for field in [None] if tool == "read_file" else [None, "id", "id.part", "name", "z"]:
            was, now = (policy._origin(tool, 1, 1, path, host, field) for policy in (old, new))
            assert now.trusted <= was.trusted and now.classes >= was.classes
            assert was.readers is None or (now.readers is not None and now.readers <= was.readers)


pieces = st.sampled_from(["a", "b", "*", "?", "[ab]", "[!a]", "[a-c]", "[", "]", "/"])
name_globs = st.lists(pieces, min_size=1, max_size=4).map(lambda found: Pattern("name", "".join(found)))
segments = st.sampled_from(["**", "*", "a", "b", "a*", "?", "*b", "[!a]"])
path_globs = st.lists(segments, max_size=3).map(lambda found: Pattern("path", "/" + "/".join(found)))
WORDS = ["".join(chars) for length in range(5) for chars in product("abcx/", repeat=length)]
FILES = ["/" + "/".join(names) for n in range(4) for names in product(["a", "b", "ab", "x"], repeat=n)]


@seeded(150)
@given(st.lists(st.lists(name_globs, min_size=1, max_size=2), max_size=2), st.lists(name_globs, max_size=3))
def test_the_automata_find_a_name_if_there_is_one(wanted, unwanted):
    def fits(text):
        return all(any(p.matches(text) for p in group) for group in wanted) and not any(
            p.matches(text) for p in unwanted
        )

    found = find_text(wanted, unwanted)
    assert not any(map(fits, WORDS)) if found is None else fits(found)


@seeded(60)
@given(st.lists(name_globs, max_size=4), st.sets(st.sampled_from(WORDS[1:40]), max_size=4))
def test_every_kind_of_name_has_a_stand_in(globs, taken):
    wild = [glob for glob in globs if not glob.is_one_string]
    names = other_names([glob.text for glob in wild], taken)
    kinds = {tuple(glob.matches(name) for glob in wild) for name in names}
    assert taken.isdisjoint(names)
    assert {tuple(glob.matches(word) for glob in wild) for word in set(WORDS[1:]) - taken} <= kinds


@seeded(100)
@given(path_globs, st.lists(path_globs, max_size=3))
def test_the_automata_find_a_path_if_there_is_one(wanted, unwanted):
    def fits(path):
        return wanted.matches(path) and not any(pattern.matches(path) for pattern in unwanted)

    found = find_text([[wanted]], [*unwanted, Pattern("name", "*//*"), Pattern("name", "*/")])
    assert not any(map(fits, FILES)) if found is None else fits(found)


path_sets = st.lists(st.one_of(path_globs.map(lambda p: p.text), st.sampled_from(GLOBS)), max_size=2).map(
    tuple
)


@seeded(150)
@given(path_sets, path_sets, path_sets, path_sets)
def test_a_path_is_ruled_out_only_if_no_spelling_gets_through(include, exclude, denied, spared):
    grant, deny = Paths(include, exclude), Paths(denied, spared)
    found = PROVER.find("path", both(values.surely_in(grant), no(values.maybe_in(deny))))
    event(found.name if isinstance(found, Missing) else "found")
    if isinstance(found, Found):
        assert grant.surely_has(found.value) and not deny.may_have(found.value)
    elif found is Missing.NONE:
        assert not any(grant.surely_has(path) and not deny.may_have(path) for path in PATHS + FILES)


NAMES = ["calls:a", "calls:b", "calls:c", "x", "y", "z"]
names = st.sampled_from(NAMES)
implications = st.lists(
    st.builds(Implication, st.lists(names, min_size=1, max_size=3).map(tuple), names), max_size=8
)


def by_brute_force(held, implies):
    held = set(held)
    for _ in NAMES:
        held |= {step.gives for step in implies if held.issuperset(step.when)}
    return held


@seeded(200)
@given(st.sets(names, max_size=3), implications)
def test_z3_and_the_worklist_reach_the_least_fixed_point(held, implies):
    assert (
        least_fixed_point(PROVER.solver, held, implies)
        == closure(held, implies)
        == by_brute_force(held, implies)
    )


def test_a_cycle_that_nothing_starts_gives_nothing():
    cycle = [Implication(("x",), "y"), Implication(("y",), "x")]
    assert least_fixed_point(PROVER.solver, {"calls:a"}, cycle) == {"calls:a"}


@seeded(100)
@given(st.lists(st.sets(st.integers(0, 5), min_size=1), min_size=1, max_size=7))
def test_the_set_of_agents_is_a_smallest_one(holdings):
    agents = [str(number) for number in range(len(holdings))]

    def is_unsafe(part):
        return set().union(*(holdings[int(name)] for name in part)) == set().union(*holdings)

    found, proved = smallest(PROVER.solver, agents, is_unsafe)
    assert proved and is_unsafe(found)
    assert not any(map(is_unsafe, combinations(agents, len(found) - 1)))


@seeded(100)
@given(implications, implications, st.tuples(names), st.lists(names, max_size=2).map(tuple))
def test_a_looser_closure_is_found_exactly_when_there_is_one(before, after, forbidden, forbidden_now):
    teams = (part for size in range(4) for part in combinations(NAMES[:3], size))
    looser = any(
        by_brute_force(part, before) & set(forbidden) and not by_brute_force(part, after) & set(forbidden_now)
        for part in teams
    )
    old, new = Team({}, tuple(before), forbidden), Team({}, tuple(after), forbidden_now)
    assert bool(list(widened_team(old, new, PROVER.solver))) == looser

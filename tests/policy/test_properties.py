"""The laws of the decision, on random policies and calls."""

from hypothesis import given, settings
from hypothesis import strategies as st

from camel_deep.labels import CLEAN, Part
from tests.policy.calls import READ, SEND, WRITE, call, label, policy

seeded = settings(derandomize=True, deadline=None, max_examples=120, database=None)
RANK = {"deny": 0, "ask": 1, "allow": 2}


def maybe(*lines):
    return st.sampled_from(["", "", "", *lines])


def tables(header, *keys):
    return st.tuples(*keys).map(lambda lines: "\n".join([header, *lines, ""]))


TOOLS = st.sampled_from(['tools = ["*"]', 'tools = ["*_file"]', 'tools = ["!read_file"]'])
SELECTORS = (TOOLS, maybe('paths = ["/a/**"]', 'paths = ["!/a/b"]'), maybe('effect = "write"'))
ARGS = maybe('args."*".max_length = 2', "args.to.min = 2", "args.path = {}")
GRANTING = (
    st.sampled_from(['trust = "any"', 'trust = "chosen"', ""]),
    st.sampled_from(['accepts = ["*"]', 'accepts = ["private"]', ""]),
    maybe("max_calls = 0", "max_calls = 1"),
)
grants = st.one_of([tables(header, *SELECTORS, ARGS, *GRANTING) for header in ("[[allow]]", "[[ask]]")])
denies = tables("[[deny]]", *SELECTORS, ARGS, maybe('carrying = ["private"]'))
always = tables("[[ask]]\nalways = true", *SELECTORS, ARGS)
rule_lists = st.lists(st.one_of(grants, grants, denies, always), max_size=5)

PARTS = [Part("x", CLEAN), Part(3, label().selected), Part("long", label("private")), Part(1, label("pii"))]
REQUESTS = [
    *(call(SEND, to=part) for part in PARTS),
    *(call(READ, path=path) for path in ("/a", "/a/b", "/A/B", "/c")),
    *(call(WRITE, path="/a/c", content=part, conditions=part.label.selected) for part in PARTS),
]


def decisions(rules):
    parsed = policy("".join(rules))
    return [parsed._decide(request, {}) for request in REQUESTS]


def ranks(rules):
    return [RANK[decision.verdict] for decision in decisions(rules)]


@seeded
@given(st.lists(denies | always, max_size=4))
def test_default_deny(rules):
    assert set(ranks(rules)) == {RANK["deny"]}


@seeded
@given(rule_lists, denies)
def test_deny_wins(rules, deny):
    for alone, together in zip(decisions([deny]), decisions([*rules, deny]), strict=True):
        assert alone.rule is None or together.verdict == "deny"


@seeded
@given(rule_lists.flatmap(lambda rules: st.tuples(st.just(rules), st.permutations(rules))))
def test_order_changes_no_verdict_rule_count_or_word(orders):
    def seen(rules):
        told = [(*d[:3], d.explanation and d.explanation.planner) for d in decisions(rules)]
        return told, policy("".join(rules)).describe()

    assert seen(orders[0]) == seen(orders[1])


@seeded
@given(rule_lists, grants)
def test_a_grant_only_widens(rules, grant):
    assert all(after >= before for before, after in zip(ranks(rules), ranks([*rules, grant]), strict=True))


@seeded
@given(rule_lists, denies | always)
def test_a_restriction_only_narrows(rules, extra):
    assert all(after <= before for before, after in zip(ranks(rules), ranks([*rules, extra]), strict=True))


@seeded
@given(rule_lists)
def test_a_worse_label_only_narrows(rules):
    parsed = policy("".join(rules))
    chain = [CLEAN, label().selected, label(), label("private"), label("private", "pii")]
    found = [RANK[parsed._decide(call(SEND, to=Part(3, data)), {}).verdict] for data in chain]
    assert found == sorted(found, reverse=True)


@seeded
@given(rule_lists)
def test_no_rule_errors_and_could_allow_is_never_wrongly_false(rules):
    parsed = policy("".join(rules))
    for request, decision in zip(REQUESTS, decisions(rules), strict=True):
        assert decision.verdict == "deny" or parsed._could_allow(request.tool)
        assert decision.verdict == "allow" or "could not be checked" not in decision.explanation.person

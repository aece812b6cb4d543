"""Who may approve, when several asks match one call."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.policy.calls import SEND, call, policy
from tests.policy.test_properties import maybe, seeded, tables

ALLOW = '[[allow]]\ntools = ["send"]\n'
ASK = '[[ask]]\ntools = ["send"]\n'
ALWAYS = ASK + "always = true\n"
KIM, LEE = 'approvers = ["kim"]\n', 'approvers = ["lee"]\n'


def terms(text):
    rules = policy(text)
    return rules._approval(rules._decide(call(SEND, to="x"), {}).asks)


def approvers(text, requester="sam", waited=0):
    approval = terms(text)
    return [name for name in ("kim", "lee", "sam", None) if not approval.refusal(name, requester, waited)]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (ASK, ["kim", "lee", "sam", None]),
        (ASK + KIM, ["kim"]),
        (ASK + 'approvers = ["*"]', ["kim", "lee", "sam"]),
        (ASK + "not_requester = true", ["kim", "lee"]),
        (ASK + KIM + ASK + LEE, ["kim", "lee"]),
        (ASK + KIM + ASK + 'args.to.one_of = ["y"]', ["kim"]),
        (ASK + ALWAYS + KIM, ["kim"]),
        (ALLOW + ASK + LEE + ALWAYS + KIM, ["kim"]),
        (ALLOW + ALWAYS + KIM + ALWAYS + LEE, []),
    ],
)
def test_who_may_approve(text, expected):
    assert approvers(text) == expected
    assert terms(text).needs_identity == (None not in expected)


@pytest.mark.parametrize("name", ["sam", "SAM", " sam ", "s\u200bam", "\uff53am", "", " "])
def test_the_requester_is_refused_under_any_spelling(name):
    assert "\nhelp: " in terms(ASK + "not_requester = true").refusal(name, "Sam")
    assert terms(ASK + 'approvers = ["!Sam"]').refusal(name, None)


def test_what_is_unknown_or_misspelt_grants_nothing():
    assert approvers(ASK + "not_requester = true", requester=None) == []
    assert 'only kim may approve, not "KIM\\x1b"' in terms(ASK + KIM).refusal("KIM\x1b", None)


def test_each_ask_expires_for_its_own_approvers():
    text = ASK + KIM + 'expires = "2h"\n' + ASK + LEE + "expires = 60\n"
    assert [approvers(text, waited=s) for s in (59, 60, 7199, 7200)] == [["kim", "lee"], ["kim"], ["kim"], []]
    assert "expired after 2 hours" in terms(text).refusal("kim", None, 7200)
    assert [terms(text + more).expires for more in ("", ASK, ALWAYS + 'expires = "5m"')] == [7200, None, 300]


@pytest.mark.parametrize(
    ("text", "deferred"),
    [
        (ALLOW + ASK + "defer = true\n", False),
        (ASK, False),
        (ASK + ASK + "defer = true\n", True),
        (ASK + "defer = true\n" + ALWAYS, False),
        (ALLOW + ALWAYS + "defer = true\n", True),
    ],
)
def test_when_a_call_is_deferred(text, deferred):
    assert terms(text).defer is deferred


TERMS = (
    maybe(KIM, LEE, 'approvers = ["!kim"]'),
    maybe("not_requester = true"),
    maybe("expires = 10", "expires = 100"),
    maybe("defer = true"),
)
plain, always = tables(ASK, *TERMS), tables(ALWAYS, *TERMS)
asks = st.tuples(plain, st.lists(plain | always, max_size=3)).map(lambda found: [found[0], *found[1]])


def possible(rules):
    text = "".join(rules)
    approval = terms(text)
    ways = {(name, waited) for waited in (0, 50, 500) for name in approvers(text, waited=waited)}
    assert all(approval.expires is None or waited < approval.expires for _, waited in ways)
    return ways | ({"goes on"} if approval.defer or not approval.any_of + approval.all_of else set())


@seeded
@given(asks, plain | st.just(ALLOW), always)
def test_a_grant_only_loosens_the_terms_and_an_always_only_tightens_them(rules, grant, extra):
    assert possible([*rules, extra]) <= possible(rules) <= possible([*rules, grant])
    assert possible(rules) == possible(rules[::-1])

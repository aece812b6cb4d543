from decimal import Decimal

import pytest

from camel_deep.labels import Part
from camel_deep.policy import REQUIRED, ToolFacts
from tests.policy.calls import FETCH, GREP, LS, READ, SEND, WRITE, call, label, policy, verdict

ALL = '[[allow]]\nname = "all"\ntools = ["*"]\ntrust = "any"\naccepts = ["*"]\n'
ALLOW = '[[allow]]\nname = "a"\ntools = ["*"]\n'
ASK = '[[ask]]\nname = "q"\ntools = ["*"]\n'
DENY = ALL + '[[deny]]\nname = "d"\n'


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", ("deny", None)),
        (ALLOW, ("allow", "a")),
        (ASK, ("ask", "q")),
        (ASK + ALLOW, ("allow", "a")),
        (ASK + DENY, ("deny", "d")),
        (ASK + "always = true", ("deny", None)),
        (ALLOW + ASK + "always = true", ("ask", "q")),
        (ALLOW + ASK + 'always = true\npaths = ["/**"]', ("allow", "a")),
        (DENY + ASK + "always = true", ("deny", "d")),
        (ALL + ALLOW, ("allow", "a")),
    ],
)
def test_precedence(text, expected):
    assert policy(text)._decide(call(SEND, to="x"), {})[:2] == expected


@pytest.mark.parametrize(
    ("selector", "tool", "given", "selected"),
    [
        ('agents = ["main"]', SEND, {"to": "x"}, True),
        ('agents = ["!main"]', SEND, {"to": "x"}, False),
        ('agents = ["!main"]', SEND, {"to": "x", "agent": "reader"}, True),
        ('effect = "read"', READ, {"path": "/a"}, True),
        ('effect = "read"', WRITE, {"path": "/a"}, False),
        ('paths = ["/**"]', SEND, {"to": "/a"}, False),
        ('paths = ["/a/**", "!/a/b/**"]', READ, {"path": "/a/c"}, True),
        ('paths = ["!/a/b/**", "/a/**"]', READ, {"path": "/a/b/c"}, False),
        ('paths = ["!/a/**"]', READ, {"path": "/b"}, True),
        ('hosts = ["*"]', READ, {"path": "/a"}, False),
        ('hosts = ["Example.com."]', FETCH, {"host": "example.com"}, True),
        ('hosts = ["*.example.com"]', FETCH, {"host": "a.b.example.com"}, True),
        ('hosts = ["*.example.com"]', FETCH, {"host": "badexample.com"}, False),
    ],
)
def test_selectors(selector, tool, given, selected):
    assert verdict(ALLOW + selector, tool, **given) == ("allow" if selected else "deny")
    assert verdict(DENY + selector, tool, **given) == ("deny" if selected else "allow")


def test_tool_globs_and_exclusions():
    text = '[[allow]]\ntools = ["*_file", "!write_*"]'
    assert [verdict(text, tool, path="/a") for tool in (READ, WRITE, LS)] == ["allow", "deny", "deny"]


def test_a_rule_for_query_ai_assistant_is_a_rule_for_extract():
    assert verdict(DENY + 'tools = ["query_ai_assistant"]', ToolFacts("extract")) == "deny"


def test_an_allow_needs_every_path_and_a_deny_any():
    assert verdict(ALLOW + 'paths = ["/a/**"]', READ, path=["/a/1", "/a/2"]) == "allow"
    assert verdict(ALLOW + 'paths = ["/a/**"]', READ, path=["/a/1", "/b"]) == "deny"
    assert verdict(DENY + 'paths = ["/b"]', READ, path=["/a/1", "/b"]) == "deny"


@pytest.mark.parametrize("path", ["/CAF\xc9/.env", "/cafe\u0301/.ENV", "/caf\xe9/.env. ", "/caf\xe9\\.env"])
def test_another_spelling_is_refused_and_never_granted(path):
    pattern = "/caf\xe9/.env"
    assert verdict(DENY + f'paths = ["{pattern}"]', READ, path=path) == "deny"
    assert verdict(DENY + f'args.path.one_of = ["{pattern}"]', READ, path=path) == "deny"
    assert verdict(DENY + f'args.path.starts_with = "{pattern[:-3]}"', READ, path=path) == "deny"
    assert verdict(DENY + f'paths = ["!{pattern}"]', READ, path=path) == "deny"
    assert verdict(ALLOW + f'paths = ["!{pattern}"]', READ, path=path) == "deny"
    assert verdict(ALLOW + f'paths = ["{pattern}"]', READ, path=path) == "deny"


@pytest.mark.parametrize(
    ("flow", "data", "admitted"),
    [
        ("", label(trusted=True), True),
        ("", label().selected, False),
        ("", label("private", trusted=True), False),
        ('trust = "chosen"', label().selected, True),
        ('trust = "chosen"', label(), False),
        ('trust = "any"\naccepts = ["pii"]', label("pii"), True),
        ('trust = "any"\naccepts = ["pii"]', label("pii", "private"), False),
        ('trust = "any"\naccepts = ["*", "!pii"]', label("private"), True),
        ('trust = "any"\naccepts = ["*", "!pii"]', label("private", "pii"), False),
    ],
)
def test_flow_applies_to_each_argument_and_to_the_call(flow, data, admitted):
    expected = "allow" if admitted else "deny"
    assert verdict(ALLOW + flow, SEND, to="x", body=Part("b", data)) == expected
    assert verdict(ALLOW + flow, ToolFacts("ping"), conditions=data) == expected


def test_an_argument_s_flow_replaces_the_rule_s_for_it_alone():
    secret = Part("s", label("private"))
    wider = ALLOW + 'args.to = {}\nargs.body = { trust = "any", accepts = ["private"] }'
    assert verdict(wider, SEND, to="x", body=secret) == "allow"
    assert verdict(wider, SEND, to=secret) == "deny"
    narrower = ALL + 'args.to.accepts = []\nargs."*" = {}'
    assert verdict(narrower, SEND, to="x", body=secret) == "allow"
    assert verdict(narrower, SEND, to=secret) == "deny"
    every = ALLOW + 'args."*" = { trust = "any", accepts = ["*"] }'
    assert verdict(every, SEND, to=secret) == "allow"
    assert verdict(every, SEND, to="x", conditions=secret.label.selected) == "deny"


def test_carrying():
    text = 'classes = ["pii"]\n' + DENY + 'carrying = ["pii"]'
    assert verdict(text, SEND, to=Part("x", label("private"))) == "allow"
    assert verdict(text, SEND, to="x", body=Part("x", label("pii"))) == "deny"
    assert verdict(text, ToolFacts("ping"), conditions=label("pii").selected) == "deny"


NOT_NUMBERS = [True, "5", None, float("nan"), float("inf"), Decimal("NaN"), Decimal("sNaN"), {"a": 1}, [[5]]]
NOT_ONE_ADDRESS = [
    *("a@evil.test,b@example.com", "a@evil.test b@example.com", "Bob <b@example.com>", "b@example.com\n"),
    *("b@example.com\r\nBcc: a@evil.test", '"a@evil.test"@example.com', "a@evil.test@example.com"),
    *("a%evil.test@example.com", "evil.test!a@example.com", "=?utf-8?q?a=40evil.test=2c?=@example.com"),
    *("b@ex\u0430mple.com", "b\uff20evil.test@example.com", "b@example.com.", "@example.com", "example.com"),
    *(" b@example.com", "-oQ@example.com", "b@example.com;", "", 5, None),
]
# For each condition: values that meet it, that do not, and that it cannot judge.
CONDITIONS = {
    "min = 0, max = 500": ([0, 500, 0.5, Decimal("500.00")], [-1, 500.01, 10**5000], NOT_NUMBERS),
    "max = 0.1": ([0.1, Decimal("0.1")], [Decimal("0.1000000000000000000000000000000001")], [float("-inf")]),
    "one_of = [1, 2.5]": ([1, 1.0, Decimal("2.50")], [3], NOT_NUMBERS),
    'one_of = ["a", true]': (["a", True], ["A", False], [1, b"a"]),
    "max_length = 2": (["", "ab", b"ab"], ["abc"], [1, None, {}]),
    'starts_with = "INV-"': (["INV-1"], ["inv-1", " INV-1"], [1, b"INV-"]),
    'starts_with = ["a", "b"]': (["ax", "bx"], ["cx"], []),
    "has_link = false": (["", "Hi. Bye."], ["see evil.test"], [1, b"Hi", {}]),
    "has_link = true": (["see evil.test"], ["", "Hi. Bye."], [1, b"evil.test", {}]),
    'domains = ["example.com"]': (
        ["b@example.com", "O'Neil+x@EXAMPLE.com"],
        ["b@example.com.evil.test", "b@sub.example.com", "b@badexample.com"],
        NOT_ONE_ADDRESS,
    ),
}


@pytest.mark.parametrize("condition", CONDITIONS)
def test_conditions(condition):
    meeting, failing, unfit = CONDITIONS[condition]
    line = f"args.to = {{ {condition} }}"

    def verdicts(value):
        always = ALL + ASK + "always = true\n"
        return tuple(verdict(text + line, SEND, to=value) for text in (ALLOW, ASK, DENY, always))

    for value in [*meeting, meeting, tuple(meeting)]:
        assert verdicts(value) == ("allow", "ask", "deny", "ask")
    for value in [*failing, failing]:
        assert verdicts(value) == ("deny", "deny", "allow", "allow")
    for value in [*unfit, [*meeting, *failing]]:
        assert verdicts(value) == ("deny", "deny", "deny", "ask"), value
        assert policy(ALLOW + line)._decide(call(SEND, to=value), {}).rule is None, "it raised"


def test_a_default_of_none_passes_and_other_defaults_are_tested():
    assert verdict(ALLOW + 'args.to = {}\nargs.cc.domains = ["a.test"]', SEND, to="x") == "allow"
    assert verdict(DENY + 'args.cc.domains = ["a.test"]', SEND, to="x") == "allow"
    assert verdict(ALLOW + 'args.to = {}\nargs.body.starts_with = "Hi"', SEND, to="x") == "deny"


def test_an_unlisted_argument_keeps_its_default():
    text = ALLOW + "args.path = {}"
    assert verdict(text, WRITE, path="/a", overwrite=False) == "allow"
    assert verdict(text, WRITE, path="/a", overwrite=True) == "deny"
    assert verdict(text, WRITE, path="/a", overwrite=0) == "deny"
    assert verdict(text, WRITE, path="/a", overwrite=Part(False, label())) == "deny"
    assert verdict(ALLOW + "args = {}", WRITE, path="/a") == "deny"
    assert verdict(text + '\nargs."*" = {}', WRITE, path="/a", overwrite=True) == "allow"


def test_extra_keywords_are_arguments_too():
    tool = ToolFacts("post", {"to": REQUIRED}, open_keywords=True)
    assert verdict(ALLOW + "args.to = {}", tool, to="x", extra=1) == "deny"
    assert verdict(ALLOW + 'args."*".max = 1', tool, to=1, extra=1) == "allow"
    assert verdict(ALLOW + 'args."*".max = 1', tool, to=1, extra=2) == "deny"
    assert verdict(DENY + 'args."*".min = 2', tool, to=1, **{"*": 2}) == "deny"
    assert verdict(DENY + 'args."*".min = 2', tool, to=1, extra=1) == "allow"


def test_a_rule_about_an_argument_that_the_tool_lacks_grants_nothing():
    assert verdict(ALLOW + 'args.amount.max = 5\nargs."*" = {}', SEND, to="x") == "deny"


def test_the_recipient_must_be_a_reader_of_all_the_data():
    text = ALL + 'args.to.reader = true\nargs."*" = {}'
    body = Part("b", label(readers=["ann", "bob"]))
    assert verdict(text, SEND, to="eve") == "allow"
    assert verdict(text, SEND, to=["ann", "bob"], body=body) == "allow"
    assert verdict(text, SEND, to=["ann", "eve"], body=body) == "deny"
    assert verdict(text, SEND, to="ann", body=body, cc=Part("c", label(readers=["bob"]))) == "deny"
    assert verdict(text, SEND, to="ann", conditions=label(readers=[]).selected) == "deny"


def test_a_call_counts_against_every_matching_rule():
    rules = policy(ALLOW + "max_calls = 1\n" + ASK + "max_calls = 2")
    request = call(SEND, to="x")
    assert rules._decide(request, {})[:3] == ("allow", "a", ("a", "q"))
    assert rules._decide(request, {"a": 1, "q": 1})[:3] == ("ask", "q", ("q",))
    assert rules._decide(request, {"a": 1, "q": 2})[:3] == ("deny", None, ())


def test_a_rule_that_errors_denies_even_beside_one_that_allows():
    class Incomparable:
        def __eq__(self, other):
            raise RuntimeError("private text")

    decision = policy(ALL + ALLOW + "args.to = {}")._decide(call(SEND, to="x", body=Incomparable()), {})
    assert decision[:2] == ("deny", "a")
    assert "private text" not in decision.explanation.person + decision.explanation.planner


def test_could_allow():
    assert policy(ASK)._could_allow(SEND)
    assert policy(DENY + 'paths = ["/a"]')._could_allow(READ)
    assert not policy(ASK + "always = true")._could_allow(SEND)
    assert not policy(ALLOW + 'effect = "read"')._could_allow(SEND)
    assert '"d"' in policy(DENY + 'effect = "write"')._tool_refusal(SEND)


def shown(text, tool=LS, **given):
    rules, request = policy(text), call(tool, **given)
    assert rules._decide(request, {}).verdict != "deny"
    return [path for path in ("/hr/a", "/pub/a") if not rules._hides(tool.name, path, request)]


@pytest.mark.parametrize(
    "text",
    [
        DENY + 'paths = ["/HR/**"]',
        DENY + 'args.path.starts_with = "/hr"',
        ALLOW + 'paths = ["!/hr/**"]',
        ALLOW + 'paths = ["!/hr/**"]\n' + ASK,
        ALLOW + 'paths = ["!/hr/**"]\n' + ALL + "max_calls = 1",
        ALL + ASK + 'always = true\npaths = ["/hr/**"]',
    ],
)
def test_listing_a_parent_gets_round_no_rule(text):
    assert shown(text) == shown(text, GREP) == ["/pub/a"]


@pytest.mark.parametrize(
    "text",
    [
        ALL,
        ASK,
        ALL + "max_calls = 1",
        ALL + ASK + "always = true",
        DENY + 'effect = "write"\npaths = ["/**"]',
    ],
)
def test_a_listing_shows_what_no_rule_keeps_from_it(text):
    assert shown(text) == ["/hr/a", "/pub/a"]


def test_grep_does_not_show_what_read_file_may_not():
    text = DENY + 'tools = ["read_file"]\npaths = ["/hr/**"]'
    assert shown(text, GREP) == ["/pub/a"]
    assert shown(text, LS) == ["/hr/a", "/pub/a"]


def test_a_deny_with_carrying_hides_entries_only_from_a_call_that_carries_the_class():
    text = DENY + 'paths = ["/hr/**"]\ncarrying = ["private"]'
    assert shown(text, GREP) == ["/hr/a", "/pub/a"]
    assert shown(text, GREP, pattern=Part("x", label("private"))) == ["/pub/a"]


def test_grep_in_a_folder_does_not_stand_in_for_an_approval_to_read_it():
    text = ALL + '[[ask]]\ntools = ["read_file"]\nalways = true\npaths = ["/hr/**"]'
    assert "/hr/a" not in shown(text, GREP, path="/hr")
    assert "/hr/a" in shown(text.replace('"read_file"', '"read_file", "grep"'), GREP, path="/hr")

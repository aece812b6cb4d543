"""Where a running call may go on to, which programs may run, and which agent has a tool."""

from decimal import Decimal

import pytest

from camel_deep.labels import Part
from camel_deep.policy import REQUIRED, ToolFacts
from tests.policy.calls import FETCH, GREP, LS, READ, call, label, policy

EXECUTE = ToolFacts("execute", {"command": REQUIRED, "timeout": 60})
AT_A = call(FETCH, host="https://a.example/docs/1")._replace(hosts=("a.example",))
KIM = 'approvers = ["kim"]\n'


def rule(kind, *hosts, more=""):
    always = "always = true\n" if kind == "always" else ""
    header = "ask" if always else kind
    return f'[[{header}]]\ntools = ["fetch"]\nhosts = {list(hosts)}\n{always}{more}\n'


A, B = rule("allow", "a.example"), rule("allow", "b.example")
ANY = rule("allow", "*")


@pytest.mark.parametrize(
    ("text", "reached"),
    [
        (A, False),
        (B, False),
        (A + B, True),
        (ANY, True),
        (ANY + rule("deny", "b.example"), False),
        (rule("allow", "!b.example"), False),
        (A + rule("ask", "b.example"), False),
        (ANY + rule("always", "b.example"), False),
        (ANY + rule("always", "*"), True),
        (rule("ask", "a.example") + B, True),
        (rule("ask", "a.example") + rule("ask", "b.example"), True),
        (rule("ask", "a.example") + rule("ask", "b.example", more=KIM), False),
        (rule("ask", "a.example") + rule("ask", "*", more=KIM), False),
        (rule("ask", "*", more=KIM), True),
        (rule("ask", "*") + rule("always", "b.example", more=KIM), False),
        (ANY + rule("always", "*", more=KIM), True),
        (A + rule("allow", "b.example", more="max_calls = 1"), False),
        (A + rule("allow", "b.example", more='name = "b"\nonce_per = ["host"]'), False),
        (rule("allow", "*", more="max_calls = 1"), True),
        (rule("allow", "*", more='args.host.starts_with = "https://a."'), False),
    ],
)
def test_going_on_to_another_host(text, reached):
    for address in ("b.example", "HTTPS://B.Example./x"):
        assert policy(text)._reaches(AT_A, address) is reached


def test_a_url_is_judged_as_if_it_were_the_argument():
    rules = policy(rule("allow", "*", more='args.host.starts_with = "https://a.example/docs/"'))
    assert rules._reaches(AT_A, "https://a.example/docs/2") and rules._reaches(AT_A, "a.example")
    assert not rules._reaches(AT_A, "https://a.example/admin")
    assert not policy(ANY)._reaches(AT_A, "https://user@b.example/")


def test_the_next_host_s_rule_must_admit_the_call_s_data():
    request = call(FETCH, host=Part("a.example", label("private", trusted=True)))
    private = 'accepts = ["private"]'
    assert not policy(rule("allow", "a.example", more=private) + B)._reaches(request, "b.example")
    assert policy(rule("allow", "*.example", more=private))._reaches(request, "b.example")


def test_a_redirect_is_not_from_the_source_that_the_url_was():
    rules = policy('[[source]]\nname = "s"\n' + rule("allow", "*", more='args.host.from = ["s"]'))
    request = AT_A._replace(sources={"host": frozenset({"s"})})
    assert rules._reaches(request, "a.example") and not rules._reaches(request, "b.example")


@pytest.mark.parametrize(
    ("text", "named"),
    [
        (rule("allow", "a.example", "10.0.0.5"), True),
        (rule("allow", "*", "10.0.0.5", more='args.host.starts_with = "https://a."'), True),
        (ANY, False),
        (rule("allow", "a.example", "10.0.0.*"), False),
        (ANY + rule("allow", "10.0.0.5"), False),
        (ANY + rule("ask", "*", "10.0.0.5"), False),
        (ANY + rule("allow", "*", "10.0.0.5", more='args.host.one_of = ["x"]'), False),
        (rule("allow", "a.example", "10.0.0.5") + rule("deny", "10.*"), False),
    ],
)
def test_naming_the_address_that_a_host_resolved_to(text, named):
    assert policy(text)._names_host(AT_A, "10.0.0.5") is named


def test_naming_the_host_of_a_url():
    assert policy(A + B)._names_host(AT_A, "https://b.example/")
    assert not policy(A + ANY)._names_host(AT_A, "https://b.example/")


LISTING = (
    '[budget.b]\nmax = 1\nper = "run"\n[[source]]\nname = "s"\n[[allow]]\ntools = ["ls"]\npaths = ["/a/**"]\n'
)


@pytest.mark.parametrize(
    "lines", ['once_per = ["path"]', 'args.path.from = ["s"]', 'args.depth.budget = "b"']
)
def test_a_listing_does_not_depend_on_what_is_used_up(lines):
    rules = policy(f'{LISTING}[[allow]]\nname = "wide"\ntools = ["ls"]\n{lines}')
    listing = ToolFacts("ls", {"path": "/", "depth": 1}, "read", paths=("path",), lists=True)
    fresh = call(listing)._replace(sources={"path": frozenset({"s"})})
    used = call(listing)._replace(repeated=frozenset({"wide"}), spent={"b": Decimal(1)})
    for request in (fresh, used):
        assert not rules._hides("ls", "/a/x", request)
        assert rules._hides("ls", "/b/x", request)


PROGRAMS = '[[allow]]\ntools = ["execute"]\nprograms = ["git", "pytest"]\n'


@pytest.mark.parametrize("more", ["", "args.timeout.max = 60"])
@pytest.mark.parametrize(
    ("command", "verdict"),
    [
        *((command, "allow") for command in (["git"], ["git", "log; x"], ("pytest", "-q"))),
        *((command, "deny") for command in ("git", "git log", ["git log"], ["./git"], ["/bin/git"], ["Git"])),
        *((command, "deny") for command in ([], ["sh", "git"], {"git"}, ["git", 1], None)),
    ],
)
def test_programs(command, verdict, more):
    assert policy(PROGRAMS + more)._decide(call(EXECUTE, command=command), {}).verdict == verdict


def test_a_denial_by_programs_quotes_no_command():
    for command, words in (("secret x", "must be a list"), (["secret"], "must start with git or pytest")):
        request = call(EXECUTE, command=Part(command, label(trusted=True)))
        told = policy(PROGRAMS)._decide(request, {}).explanation
        assert words in told.planner and "secret" not in told.planner and told.by_value == ("command",)


def test_an_agent_has_only_its_tools():
    rules = policy(
        '[agent.main]\ntools = ["grep"]\n[[allow]]\ntools = ["*"]\n'
        '[[deny]]\ntools = ["read_file"]\npaths = ["/keys/**"]'
    )
    denied = rules._decide(call(READ, path="/a"), {})
    assert denied[:2] == ("deny", None) and "[agent.main]" in denied.explanation.person
    assert "does not have read_file" in rules._tool_refusal(READ) and rules._could_allow(GREP)
    assert rules._hides("ls", "/a", call(LS))
    assert rules._hides("grep", "/keys/a", call(GREP)) and not rules._hides("grep", "/a", call(GREP))

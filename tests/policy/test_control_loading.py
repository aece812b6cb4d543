"""What is refused among the business controls, and the names of unnamed rules."""

import hashlib

import pytest

from camel_deep.policy import PolicyError
from tests.policy.calls import policy

ALLOW, ASK, DENY = (f'[[{kind}]]\ntools = ["execute"]\n' for kind in ("allow", "ask", "deny"))
ALWAYS = ASK + "always = true\n"
BUDGET = '[budget.daily]\nmax = 1\nper = "day"\n'
SOURCE = '[[source]]\nname = "vendors"\n'
RELEASE = '[[release]]\nremoves = ["private"]\n'


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (SOURCE + ALLOW + 'args.x.from = ["vendor"]', 'did you mean "vendors"'),
        (SOURCE + ALLOW + 'args.x.from = "vendors"', "must be a list"),
        (SOURCE + DENY + 'args.x.from = ["vendors"]', "grants nothing"),
        (BUDGET + ALLOW + 'args.x.budget = "dayly"', 'did you mean "daily"'),
        (BUDGET + ALWAYS + 'args.x.budget = "daily"', "grants nothing"),
        ("[budget]\nmax = 1", "needs a name"),
        ('[budget.b]\nper = "day"\nmax = -1', "0 or more"),
        ('[budget.b]\nper = "day"\nmax = inf', "finite"),
        ('[budget.b]\nmax = 1\nper = "week"', '"run" or "day"'),
        ("budget.b = { max = 1 }", "needs a period"),
        ('budget.b = { per = "run" }', "needs a max"),
        (ALLOW + 'once_per = ["x"]', "needs a name"),
        (ALLOW + 'name = "a"\nonce_per = []', "is empty"),
        (ALLOW + 'name = "a"\nonce_per = ["x.id"]', "not the name of an argument"),
        (DENY + 'once_per = ["x"]', "put it on the allow"),
        (ALWAYS + 'once_per = ["x"]', "put it on the allow"),
        (DENY + 'programs = ["curl"]', "has many names"),
        (ALWAYS + 'programs = ["curl"]', "put it on the allow"),
        ('[[allow]]\ntools = ["execute", "run_python"]\nprograms = ["git"]', "execute alone"),
        ('[[allow]]\ntools = ["exec*"]\nprograms = ["git"]', "execute alone"),
        *((f'{ALLOW}programs = ["{name}"]', "exact name") for name in ("git log", "py*", "!rm", "a,b")),
        *(
            (f'{ALLOW}programs = ["{name}"]', "pose as")
            for name in ("./a", "bin/a", "/tmp/a", "/usr/../tmp/a")
        ),
        *((f'{ALLOW}programs = ["{name}"]', "pose as") for name in ("/workspace/a", "//workspace/a")),
        *((f"{ALLOW}{key} = true", "on an [[ask]]") for key in ("approvers", "not_requester", "defer")),
        (ASK + "approvers = []", "is empty"),
        *(
            (f"{ASK}expires = {v}", '"2h"')
            for v in ("0", "-1", "1.5", "true", '"2"', '"1w"', '"9999d"', '"0s"')
        ),
        (SOURCE + 'tools = ["get"]\nlookup = true', "only a trusted source"),
        ('source = [{ trusted = true, lookup = true, paths = ["/a"] }]', "must name its tools"),
        (SOURCE + 'trusted = true\nlookup = true\ntools = ["read_file"]', "built-in tool read_file"),
        *((f"{RELEASE}tools = {tools}", "must name its tools") for tools in ('["*"]', '["!a"]')),
        *((f'{RELEASE}tools = ["{name}"]', "built-in") for name in ("query_ai_assistant", "execute", "task")),
        ('release = [{ tools = ["a"] }]', "must say what it removes"),
        ('[[release]]\ntools = ["a"]\nremoves = ["privat"]', 'did you mean "private"'),
        ('[[release]]\ntools = ["a"]\nremoves = ["*"]', "cannot name a class"),
        (RELEASE + 'tools = ["a"]\nadds = ["private"]', "both removed and added"),
        ('[[model]]\nname = "local"', 'did you mean "names"'),
        ('[[model]]\nhosts = ["https://a.example/v1"]', "only the host"),
        ('[answer]\nreader = "ann"', "true or false"),
    ],
)
def test_a_mistake_is_refused_at_its_line(text, words):
    with pytest.raises(PolicyError) as caught:
        policy(text)
    assert words in str(caught.value) and caught.value.help
    assert caught.value.line == text.count("\n") + 2


@pytest.mark.parametrize(
    ("value", "seconds"), [("90", 90), ('"30m"', 1800), ('"2h"', 7200), ('"7d"', 604_800)]
)
def test_expires(value, seconds):
    assert policy(f"{ASK}expires = {value}")._document.rules[0].expires == seconds


def test_a_release_declares_what_it_adds():
    text = RELEASE + 'tools = ["a"]\nadds = ["research"]\n[[deny]]\ncarrying = ["research"]'
    assert policy(text)._document.classes == {"private", "research"}


def test_an_unnamed_rule_s_name_depends_only_on_what_the_file_states():
    stated = b'{"args":{"x":{"max":{"":"0.5"}}},"tools":["execute"]}'
    for text in (
        ALLOW + "args.x.max = 0.5",
        "[[allow]] # a\nargs = { x = { max = 0.5 } }\ntools = ['execute']",
    ):
        name = policy(text)._document.rules[0].name
        assert name == f"allow-{hashlib.sha256(stated).hexdigest()[:8]}" == "allow-14c76f4a"

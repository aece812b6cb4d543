"""Random policies, and calls made as the gate makes them, with no help from the encoding."""

from decimal import Decimal

from hypothesis import HealthCheck, assume, settings
from hypothesis import strategies as st

from camel_deep.labels import Label, Part, Trust, join
from camel_deep.paths import canonical_host
from camel_deep.policy import REQUIRED, Policy, PolicyError, Request, ToolFacts
from camel_deep.policy.conditions import elements
from camel_deep.verify.shapes import BUILT_IN


def seeded(examples):
    return settings(
        derandomize=True,
        deadline=None,
        database=None,
        max_examples=examples,
        suppress_health_check=list(HealthCheck),
    )


def policy(text):
    return Policy.parse("version = 1\n" + text)


SEND = ToolFacts("send", {"to": REQUIRED, "amount": 1, "file": None})
TOOLS = [SEND, *(BUILT_IN[name] for name in ("read_file", "ls", "fetch_url", "execute"))]
PREAMBLE = """classes = ["pii"]
[tool.send]
paths = ["file"]
[budget.pot]
max = 100
per = "day"
[[source]]
name = "book"
tools = ["contacts"]
"""

PATHS = [
    *("/", "/a", "/a/b", "/a/b/c.txt", "/A/b", "/a/b.", "/a/x\\y", "/b/.env", "/b/.ENV", "/b/k.pem"),
    *("/b/.e\u200bnv", "/caf\u00e9/x", "/cafe\u0301/x", "/a/\n", "/b"),
]
GLOBS = [
    "/**",
    "/a/**",
    "/A/**",
    "/a/*",
    "/a/b",
    "/a/b/**",
    "/**/.env",
    "/**/*.pem",
    "/caf\u00e9/**",
    "/[a-b]/?",
]
URLS = [
    "https://a.com/",
    "https://x.a.com/p",
    "http://b.org",
    "b.org",
    "https://127.0.0.1/",
    "https://a.com/v1/x",
]
VALUES = [
    *(
        "a",
        "ab",
        "",
        "x@a.com",
        "x@A.COM",
        "y@b.org",
        "a b@a.com",
        "abcdefghij",
        b"ab",
        True,
        False,
        {},
        None,
    ),
    *(0, 1, 5, 10, 11, 100, 101, -1, 0.5, Decimal("9.99"), float("nan")),
]
CONDITIONS = [
    *("", 'one_of = ["a", "x@a.com"]', "one_of = [1, 5, true]", "min = 1", "max = 10", "min = 0.5, max = 5"),
    *("max_length = 2", 'starts_with = "a"', 'domains = ["a.com"]', 'domains = ["*", "!b.org"]'),
    'starts_with = ["x", "ab"], max_length = 7',
]
GRANTING = ['trust = "trusted"', 'trust = "chosen"', "accepts = []", 'accepts = ["pii"]', "reader = true"]
GRANTING += ['from = ["book"]']
PLACE_CONDITIONS = ["", 'starts_with = "/a/"', 'one_of = ["/a", "/b/.env"]', "max_length = 4"]


def maybe(*lines):
    return st.sampled_from(["", "", *lines])


def listed(key, options):
    patterns = st.tuples(st.sampled_from(["", "", "!"]), st.sampled_from(options)).map("".join)
    some = st.lists(patterns, min_size=1, max_size=3).map(lambda found: f"{key} = {found!r}")
    return st.one_of(st.just(""), some)


path_lists = listed("paths", GLOBS)
host_lists = listed("hosts", ["*", "a.com", "*.a.com", "*.org", "127.0.0.1"])


@st.composite
def rules(draw, kinds=("allow", "allow", "ask", "always", "deny")):
    kind = draw(st.sampled_from(kinds))
    grants = kind in ("allow", "ask")
    tool = draw(st.sampled_from(["send", "send", "read_file", "ls", "fetch_url", "execute", "*"]))
    lines = ["[[ask]]\nalways = true" if kind == "always" else f"[[{kind}]]", f'tools = ["{tool}"]']
    lines.append(draw(maybe("", "", 'agents = ["main"]', 'agents = ["h*"]', 'effect = "read"')))
    lines.append(draw(host_lists if tool == "fetch_url" else path_lists if tool != "execute" else maybe()))
    if grants:
        lines.append(draw(st.sampled_from(["", 'trust = "chosen"', 'trust = "any"', 'trust = "any"'])))
        lines.append(draw(maybe('accepts = ["*"]', 'accepts = ["private"]', 'accepts = ["*", "!pii"]')))
        lines.append(draw(maybe("", "", "max_calls = 1", "max_calls = 2")))
        lines.append(draw(maybe('programs = ["a"]', 'programs = ["a", "ab"]')) if tool == "execute" else "")
        lines.append(draw(maybe("", 'once_per = ["to"]')) if tool == "send" else "")
    elif kind == "deny":
        lines.append(draw(maybe('carrying = ["pii"]', 'carrying = ["!pii"]')))
    if kind in ("ask", "always"):
        lines.append(draw(maybe('approvers = ["ann"]', 'approvers = ["*", "!Bob"]', "not_requester = true")))
        lines.append(draw(maybe("", 'expires = "1h"', 'expires = "2h"', "defer = true")))
    conditions = CONDITIONS + GRANTING * grants
    arguments = {
        "send": {
            "to": conditions,
            "amount": conditions + ['budget = "pot"'] * 3 * grants,
            "file": PLACE_CONDITIONS,
            '"*"': ["", "", "", "max_length = 2"],
        },
        "read_file": {"path": PLACE_CONDITIONS, "offset": CONDITIONS},
        "ls": {"path": PLACE_CONDITIONS},
        "fetch_url": {"url": ["", 'starts_with = "https://a.com/v1/"', 'one_of = ["b.org"]']},
        "execute": {"command": conditions},
    }.get(tool, {})
    if arguments and draw(st.booleans()):
        for name, options in arguments.items():
            if draw(st.sampled_from([True, grants, False])):
                lines.append(f"args.{name} = {{ {draw(st.sampled_from(options))} }}")
    return "\n".join(filter(None, lines)) + "\n"


@st.composite
def sources(draw):
    lines = ["[[source]]", draw(maybe('tools = ["read_file"]', 'tools = ["send"]', 'tools = ["!ls"]'))]
    lines.append(draw(st.one_of(path_lists, host_lists)))
    lines.append(draw(maybe("", 'fields = ["id"]', 'fields = ["id.part", "name"]')))
    lines.append(draw(maybe("trusted = true", "trusted = true", "trusted = false")))
    lines.append(draw(maybe("public = true", "public = true", "public = false")))
    lines.append(draw(maybe('classes = ["pii"]')))
    lines.append(draw(maybe("", 'readers = ["ann"]', 'readers = ["ann", "bob"]')))
    return "\n".join(filter(None, lines)) + "\n"


def parsed(tables):
    try:
        return policy(PREAMBLE + "".join(tables))
    except PolicyError:
        assume(False)


def random_label(random):
    trust = random.choice([Trust.TRUSTED] * 4 + [Trust.CHOSEN, Trust.UNTRUSTED])
    classes = random.choice([(), (), (), (), ("pii",), ("private",), ("other", "private")])
    return Label.make(trust, classes, random.choice([None] * 6 + [["a"], []]))


def random_value(random, facts, name):
    pool = PATHS if name in facts.paths else URLS if name in facts.hosts else VALUES
    if (facts.name == "send" or name == "command") and random.random() < (0.6 if name == "command" else 0.2):
        return random.choices(pool[:3] if name == "command" else pool, k=random.randrange(3))
    return random.choice(pool)


def random_call(random, rules, agent=None):
    facts = rules.describe_tool(random.choice([SEND, *TOOLS]))
    conditions = random_label(random)
    arguments = {}
    for name, default in facts.parameters.items():
        given = default is REQUIRED or random.random() < 0.4
        value = random_value(random, facts, name) if given else default
        arguments[name] = Part(
            value, join(random_label(random), conditions.selected) if given else conditions.selected
        )

    def texts(names):
        return [text for name in names for text in elements(arguments[name].value) if text is not None]

    sources = {name: frozenset(["book"]) for name in arguments if random.random() < 0.3}
    hosts = tuple(map(canonical_host, texts(facts.hosts)))
    agent = agent or random.choice(["main", "main", "helper"])
    return Request(facts, arguments, conditions, tuple(texts(facts.paths)), hosts, agent, sources)

"""Random policies, and calls made as the gate makes them, with no help from the encoding."""

import math
from decimal import Decimal

from hypothesis import HealthCheck, assume, settings
from hypothesis import strategies as st

from camel_deep.labels import CLEAN, Label, Part, Trust, join
from camel_deep.paths import canonical_host
from camel_deep.policy import REQUIRED, Policy, PolicyError, Request, ToolFacts
from camel_deep.policy.conditions import elements
from camel_deep.policy.match import faults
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
    *('starts_with = ["x", "ab"], max_length = 7', "has_link = false", "has_link = true"),
]
GRANTING = ['trust = "trusted"', 'trust = "chosen"', "accepts = []", 'accepts = ["pii"]', "reader = true"]
GRANTING += ['from = ["book"]']
PLACE_CONDITIONS = ["", 'starts_with = "/a/"', 'one_of = ["/a", "/b/.env"]', "max_length = 4"]


# Hypothesis's own choices lean to the first option, which gives rules with nothing in them.
randoms = st.randoms(use_true_random=True)
HOST_GLOBS = ["*", "a.com", "*.a.com", "*.org", "127.0.0.1"]
_tool_of_the_example = st.shared(randoms.map(lambda random: random.choice([SEND, SEND, *TOOLS]).name))


def maybe(random, *lines):
    return random.choice(["", "", *lines])


def listed(random, key, options):
    patterns = [
        random.choice(["", "", "", "!"]) + glob for glob in random.sample(options, random.randint(1, 3))
    ]
    return random.choice(["", f"{key} = {patterns!r}"])


@st.composite
def rules(draw, kinds=("allow", "allow", "allow", "ask", "always", "deny", "deny")):
    """Most rules of one example are about one tool, so that they meet."""
    random, tool = draw(randoms), draw(_tool_of_the_example)
    kind, tool = random.choice(kinds), random.choice([tool] * 9 + ["*"])
    grants = kind in ("allow", "ask")
    lines = ["[[ask]]\nalways = true" if kind == "always" else f"[[{kind}]]", f'tools = ["{tool}"]']
    lines.append(maybe(random, *[""] * 9, 'agents = ["main"]', 'agents = ["h*"]', 'effect = "read"'))
    if tool == "fetch_url":
        lines.append(listed(random, "hosts", HOST_GLOBS))
    elif tool != "execute":
        lines.append(listed(random, "paths", GLOBS))
    if grants:
        lines.append(random.choice(["", 'trust = "chosen"', 'trust = "any"', 'trust = "any"']))
        lines.append(maybe(random, 'accepts = ["*"]', 'accepts = ["private"]', 'accepts = ["*", "!pii"]'))
        lines.append(maybe(random, "", "", "max_calls = 1", "max_calls = 2"))
        lines.append(maybe(random, 'programs = ["a"]', 'programs = ["a", "ab"]') if tool == "execute" else "")
        lines.append(maybe(random, "", 'once_per = ["to"]') if tool == "send" else "")
    elif kind == "deny":
        lines.append(maybe(random, "", 'carrying = ["pii"]', 'carrying = ["!pii"]'))
    if kind in ("ask", "always"):
        lines.append(
            maybe(random, 'approvers = ["ann"]', 'approvers = ["*", "!Bob"]', "not_requester = true")
        )
        lines.append(maybe(random, "", 'expires = "1h"', 'expires = "2h"', "defer = true"))
    conditions = CONDITIONS + GRANTING * 2 * grants
    arguments = {
        "send": {
            "to": conditions,
            "amount": conditions + ['budget = "pot"'] * 8 * grants,
            "file": PLACE_CONDITIONS,
            '"*"': ["", "", "", "max_length = 2"],
        },
        "read_file": {"path": PLACE_CONDITIONS, "offset": conditions},
        "ls": {"path": PLACE_CONDITIONS},
        "fetch_url": {"url": ["", 'starts_with = "https://a.com/v1/"', 'one_of = ["b.org"]']},
        "execute": {"command": conditions},
    }.get(tool, {})
    for name, options in arguments.items() if random.random() < 0.75 else ():
        if random.random() < (0.8 if grants else 0.4):
            lines.append(f"args.{name} = {{ {random.choice(options)} }}")
    return "\n".join(filter(None, lines)) + "\n"


@st.composite
def sources(draw):
    random = draw(randoms)
    lines = [
        "[[source]]",
        maybe(random, 'tools = ["read_file"]', 'tools = ["send"]', 'tools = ["!ls"]'),
        listed(random, *random.choice([("paths", GLOBS), ("paths", GLOBS), ("hosts", HOST_GLOBS)])),
        maybe(random, "", 'fields = ["id"]', 'fields = ["id.part", "name"]'),
        maybe(random, "trusted = true", "trusted = true", "trusted = false"),
        maybe(random, "public = true", "public = true", "public = false"),
        maybe(random, 'classes = ["pii"]', 'classes = ["pii"]'),
        maybe(random, "", 'readers = ["ann"]', 'readers = ["ann", "bob"]'),
    ]
    return "\n".join(filter(None, lines)) + "\n"


def parsed(tables):
    try:
        return policy(PREAMBLE + "".join(tables))
    except PolicyError:
        assume(False)


def random_label(random):
    trust = random.choice([Trust.TRUSTED] * 4 + [Trust.CHOSEN, Trust.UNTRUSTED])
    classes = random.choice([(), (), (), (), ("pii",), ("private",), ("other", "private")])
    return Label.make(trust, classes, random.choice([None] * 3 + [["a"], []]))


def random_value(random, facts, name):
    pool = PATHS if name in facts.paths else URLS if name in facts.hosts else VALUES
    if (facts.name == "send" or name == "command") and random.random() < (0.6 if name == "command" else 0.2):
        return random.choices(pool[:3] if name == "command" else pool, k=random.randrange(3))
    return random.choice(pool)


def _request(facts, choices):
    conditions, arguments = choices["label", None], {}
    for name in facts.parameters:
        arguments[name] = Part(choices["value", name], join(choices["label", name], conditions.selected))

    def texts(names):
        return [text for name in names for text in elements(arguments[name].value) if text is not None]

    cited = {name: frozenset(["book"]) for name in arguments if choices["cited", name]}
    hosts = tuple(map(canonical_host, texts(facts.hosts)))
    return Request(
        facts, arguments, conditions, tuple(texts(facts.paths)), hosts, choices["agent", None], cited
    )


def calls_near_the_rules(random, policy, steps, agents=("main", "helper")):
    """Walk towards what each grant matches, one change at a time. Blind guesses are nearly all denied."""
    for rule in (rule for rule in policy._document.rules if rule.grants):
        facts = policy._describe_tool(random.choice([tool for tool in TOOLS if rule.tools.has(tool.name)]))
        choices = {("label", None): CLEAN, ("agent", None): agents[0]}
        for name, default in facts.parameters.items():
            value = random_value(random, facts, name) if default is REQUIRED else default
            choices |= {("value", name): value, ("label", name): CLEAN, ("cited", name): False}
        fewest = math.inf
        for _ in range(steps):
            what, name = key = random.choice([*choices, *(key for key in choices if key[0] == "value")])
            match what:
                case "value":
                    choice = random_value(random, facts, name)
                case "label":
                    choice = random_label(random)
                case _:
                    choice = random.choice(agents if what == "agent" else [True, False])
            request = _request(facts, choices | {key: choice})
            yield request
            if (count := len(list(faults(policy._document, rule, request, {})))) <= fewest:
                fewest, choices[key] = count, choice

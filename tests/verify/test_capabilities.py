"""What follows from the rules, case by case."""

import pytest

from camel_deep.policy import REQUIRED, ToolFacts
from camel_deep.verify import verify
from camel_deep.verify.api import verify_loaded
from tests.verify.worlds import policy

RECORDS = '[[source]]\npaths = ["/records/**"]\nclasses = ["pii"]\n'
READ = '[[allow]]\ntools = ["read_file"]\n'
SEND = '[[allow]]\ntools = ["send"]\n'
ANY = 'trust = "any"\naccepts = ["*"]\n'
EXPOSED = '[agent.main]\ntools = []\ndelegates = ["a"]\n[agent.a]\nexposed = true\n'
RUN = '[sandbox]\nmounts = { "/records" = "ro" }\n[[allow]]\ntools = ["execute"]\n'
FETCH = '[[source]]\nhosts = ["*.hr.example"]\nclasses = ["pii"]\n[[allow]]\ntools = ["fetch_url"]\n'


def deny(*lines):
    return "\n".join(["[[deny]]", *lines, ""])


CASES = {
    "private and untrusted by default": (SEND, "calls:send reads:private reads:untrusted -steered:send"),
    "public and trusted": (
        SEND + "[[source]]\npublic = true\ntrusted = true",
        "-reads:private -reads:untrusted",
    ),
    "a trusted field": (SEND + '[[source]]\nfields = ["id"]\ntrusted = true', "reads:untrusted"),
    "a field's class": (SEND + '[[source]]\nfields = ["ssn"]\nclasses = ["pii"]', "reads:pii"),
    "a file has no fields": (READ + '[[source]]\nfields = ["ssn"]\nclasses = ["pii"]', "-reads:pii"),
    "an ask counts": ('[[ask]]\ntools = ["send"]', "calls:send"),
    "an always grants nothing": ('[[ask]]\nalways = true\ntools = ["send"]', "-calls:send"),
    "no calls left": (SEND + "max_calls = 0", "-calls:send"),
    "a deny of the tool": (SEND + deny('tools = ["s*"]'), "-calls:send"),
    "a deny of writes": (SEND + READ + deny('effect = "write"'), "-calls:send calls:read_file"),
    "a deny for another agent": (SEND + deny('agents = ["other"]'), "calls:send"),
    "a glob and a tool that is only mentioned": (
        '[[allow]]\ntools = ["mcp_*"]\n[[implies]]\nwhen = ["calls:mcp_post", "calls:post"]\ngives = "x"',
        "calls:mcp_post calls:(other) -calls:post",
    ),
    "an agent's tools": (SEND + READ + '[agent.main]\ntools = ["read_*"]', "-calls:send calls:read_file"),
    "a path's class": (RECORDS + READ, "reads:pii"),
    "other paths": (RECORDS + READ + 'paths = ["/docs/**"]', "-reads:pii"),
    "another spelling": (RECORDS + READ + 'paths = ["/Records/**"]', "reads:pii"),
    "a backslash in a name": (
        RECORDS + READ + 'paths = ["/*"]\n' + deny('paths = ["/records"]'),
        "reads:pii",
    ),
    "an exclusion": (RECORDS + READ + 'paths = ["!/records/**"]', "-reads:pii"),
    "a deny of the paths": (RECORDS + READ + deny('paths = ["/RECORDS/**"]'), "calls:read_file -reads:pii"),
    "two denies": (
        RECORDS + READ + deny('paths = ["/records"]') + deny('paths = ["/records/*/**"]'),
        "-reads:pii",
    ),
    "a deny of some": (RECORDS + READ + deny('paths = ["/records/*.csv"]'), "reads:pii"),
    "a condition on the path": (RECORDS + READ + 'args.path = { starts_with = "/docs/" }', "-reads:pii"),
    "a listing from above": (
        RECORDS + '[[allow]]\ntools = ["grep"]\nargs.path = { one_of = ["/"] }\nargs.pattern = {}',
        "reads:pii",
    ),
    "grep shows what read_file would": (
        RECORDS + 'tools = ["read_file"]\n[[allow]]\ntools = ["grep"]',
        "reads:pii",
    ),
    "a host's tool that names files": (RECORDS + SEND + '[tool.send]\npaths = ["file"]', "reads:pii"),
    "a host's class": (FETCH + 'hosts = ["*.example"]', "reads:pii"),
    "other hosts": (FETCH + 'hosts = ["*.example", "!*.hr.example"]', "calls:fetch_url -reads:pii"),
    "passing": (RECORDS + SEND + 'accepts = ["pii"]', "passes:pii:send -passes:private:send"),
    "passing in one argument": (RECORDS + SEND + 'args.a = { accepts = ["pii"] }', "passes:pii:send"),
    "a deny of the class": (
        RECORDS + SEND + ANY + deny('carrying = ["pii"]'),
        "-passes:pii:send passes:private:send",
    ),
    "chosen is not steered": (SEND + 'trust = "chosen"', "-steered:send"),
    "one steered argument": (SEND + 'args.body = { trust = "any" }', "steered:send"),
    "observe takes trusted data": (
        '[[allow]]\ntools = ["observe"]\n' + ANY,
        "-steered:observe -reads:private",
    ),
    "extract adds no class": ('[[allow]]\ntools = ["extract"]\n', "reads:untrusted -reads:private"),
    "exposed, under a trusting rule": (EXPOSED + SEND, "-calls:send"),
    "exposed, under an open rule": (EXPOSED + SEND + ANY, "steered:send"),
    "an exposed delegate": (
        EXPOSED.replace("[]", '["task"]') + '[[allow]]\ntools = ["task"]',
        "reads:untrusted",
    ),
    "mounts flow in": (RECORDS + RUN + ANY, "reads:pii passes:pii:execute reads:untrusted"),
    "mounts that are not accepted": (
        RECORDS + RUN + 'trust = "any"\naccepts = ["private"]',
        "-calls:execute",
    ),
    "an agent's own mounts": (
        RECORDS + RUN + ANY + '[agent.main]\nmounts = { "/src" = "rw" }',
        "calls:execute -reads:pii",
    ),
    "a release": (
        RECORDS + SEND + '[[release]]\ntools = ["send"]\nremoves = ["pii"]\nadds = ["clean"]',
        "releases:pii reads:clean",
    ),
}


@pytest.mark.parametrize(("text", "expected"), CASES.values(), ids=CASES)
def test_derived(text, expected):
    names = expected.split()
    held = set().union(*verify(policy(text)).capabilities.values())
    assert [
        name if name.lstrip("-") in held else f"-{name}" for name in (n.lstrip("-") for n in names)
    ] == names


def test_loaded_tools_settle_what_the_policy_alone_leaves_open():
    rules = policy(EXPOSED + '[[allow]]\ntools = ["s*"]\n' + ANY + 'args.to = { trust = "chosen" }')

    def held(*tools):
        return verify_loaded(rules, {"main": [], "a": tools}).capabilities["a"]

    assert "calls:(other)" in verify(rules).capabilities["a"]
    assert held(ToolFacts("send", {"to": REQUIRED}), ToolFacts("post", {"to": None})) == set()
    assert "calls:send" in held(ToolFacts("send", {"to": "me"}))

"""Each change that widens is found, and its reverse is proved to allow nothing new."""

import pytest

from camel_deep.verify.diff import widenings
from tests.verify.worlds import policy

SEND = '[[allow]]\nname = "send"\ntools = ["send"]\n'
ASK = '[[ask]]\nname = "send"\ntools = ["send"]\n'
ALWAYS = '[[ask]]\nalways = true\ntools = ["send"]\n'
READ = '[[allow]]\ntools = ["read_file"]\n'
FETCH = '[[allow]]\ntools = ["fetch_url"]\n'
RUN = '[[allow]]\ntools = ["execute"]\ntrust = "any"\naccepts = ["*"]\n'
PII = 'classes = ["pii", "hr"]\n'
SOURCE = '[[source]]\nname = "book"\ntools = ["contacts"]\n'
CITING = SEND + 'args.to = { from = ["book"] }\n'
SPENDING = SEND + 'args.amount = { budget = "pot" }\n[budget.pot]\n'
RELEASE = PII + '[[release]]\ntools = ["scrub"]\n'
SERVER = '[mcp.files]\ncommand = ["serve"]\n'
LEAK = '[closure]\nforbid = ["leak"]\n[[implies]]\ngives = "leak"\n'
HELPER = '[agent.main]\ndelegates = ["a"]\n[agent.a]\n'
EVERY = '[[allow]]\ntools = ["*"]\n'
NO_WRITES = EVERY + '[[deny]]\ntools = ["write_file"]\n'
TASK = '[[allow]]\ntools = ["task"]\n'
DOCS = '[[source]]\npaths = ["/docs/**"]\ntrusted = true\n'
SITE = '[[source]]\nhosts = ["a.com"]\npublic = true\n'
MOUNTED = '[sandbox]\nmounts = { "/a" = "rw" }\n'
BOUNDED = MOUNTED + RUN + 'paths = ["/a/**", "!/a/key"]\n'
KEY = 'paths = ["/a/key"]\nargs.path = { starts_with = ["/a"] }\n'
LOCK = 'tools = ["*"]\neffect = "write"\npaths = ["/a/**"]\n'
TOOLSET = "[mcp.files]\ntoolset = true\n"
PUBLIC = '[[source]]\ntools = ["scrub"]\npublic = true\n'
MARKING = '[[release]]\ntools = ["scrub"]\nremoves = []\nadds = ["marked"]\n'
REMOTE = HELPER + 'url = "https://a.test"\n'
SIGNING = f'{REMOTE}keys = ["MCowBQYDK2VwAyEA{"A" * 43}="]\n'
REPLIES = '[[source]]\ntools = ["call_remote"]\n'


def argument(conditions):
    return f"{SEND}args.x = {{ {conditions} }}\n"


# Narrow, wide, and words of the finding.
WIDER = {
    "a grant": ("", SEND, "send()"),
    "an ask": ("", ASK, "on approval; it was denied"),
    "a glob": (SEND, SEND.replace('["send"]', '["send*"]'), "sendx("),
    "a deny gone": (SEND + '[[deny]]\nname = "no"', SEND, 'rule "no" denied it'),
    "ask to allow": (ASK, SEND, "it needed approval"),
    "an always gone": (SEND + ALWAYS, SEND, "it needed approval"),
    "agents": (SEND + 'agents = ["main"]', SEND, "other: send()"),
    "effect": (READ + 'effect = "write"', READ, "read_file("),
    "paths": (READ + 'paths = ["/a/b/**"]', READ + 'paths = ["/a/**"]', "path='/a/x'"),
    "a deny's paths": (
        READ + '[[deny]]\npaths = ["/a/**"]',
        READ + '[[deny]]\npaths = ["/A/b/**"]',
        "'/a/x'",
    ),
    "what grep borrows": (
        '[[allow]]\ntools = ["grep"]\n[[deny]]\ntools = ["read_file"]\npaths = ["/a"]',
        '[[allow]]\ntools = ["grep"]',
        "left out of the listing",
    ),
    "what the todo list inherits": (
        '[[allow]]\ntools = ["add_todo"]\n[[deny]]\ntools = ["write_file"]\npaths = ["/a"]',
        '[[allow]]\ntools = ["add_todo"]',
        "a rule on the file tools stopped it",
    ),
    "hosts": (FETCH + 'hosts = ["a.example.com"]', FETCH + 'hosts = ["*.example.com"]', "x.example.com"),
    "a local host by name": (
        FETCH + 'hosts = ["*"]',
        FETCH + 'hosts = ["*", "127.0.0.1"]',
        "no wildcard opens",
    ),
    "trust": (SEND + 'trust = "chosen"', SEND + 'trust = "any"', "untrusted"),
    "accepts": (PII + SEND + 'accepts = ["*", "!pii"]', SEND + 'accepts = ["*"]', "of class pii"),
    "carrying": (
        PII + SEND + 'accepts = ["*"]\n[[deny]]\ncarrying = ["pii"]',
        SEND + 'accepts = ["*"]',
        "pii",
    ),
    "another argument": (argument(""), argument("") + "args.cc = {}", "cc='x'"),
    "an argument's trust": (argument(""), argument('trust = "any"'), "x is untrusted"),
    "one_of": (argument('one_of = ["a"]'), argument('one_of = ["a", "b"]'), "x='b'"),
    "min": (argument("min = 0.5"), argument("min = 0.25"), "x=0.25"),
    "max": (argument("max = 500"), argument("max = 1000"), "x=501"),
    "max_length": (argument("max_length = 5000"), argument("max_length = 5001"), "5,001 long"),
    "has_link": (argument("has_link = false"), argument("max_length = 900"), None),
    "a link is shown as one": (
        argument("has_link = true, max_length = 3"),
        argument("has_link = true, max_length = 900"),
        "x='x%ffx'",
    ),
    "a link that asks": (SEND + ALWAYS + "args.x.has_link = true", SEND, "it needed approval"),
    "a link far into the text": (
        argument("has_link = false"),
        argument("has_link = false") + '[[allow]]\ntools = ["send"]\nargs.x.starts_with = "Dear customer, "',
        "x='Dear customer, ",
    ),
    "a link in a long path": (
        READ + 'paths = ["/**/quarterly-reports/**/summary-*"]\nargs.path.has_link = false',
        READ + 'paths = ["/**/quarterly-reports/**/summary-*"]\nargs.path = {}',
        "/quarterly-reports/",
    ),
    "starts_with": (argument('starts_with = "ab"'), argument('starts_with = "a"'), "x='a'"),
    "domains": (argument('domains = ["a.com"]'), argument('domains = ["a.com", "b.com"]'), "x@b.com"),
    "reader": (argument("reader = true"), argument(""), "may be read by nobody"),
    "max_calls": (SEND + "max_calls = 5", SEND + "max_calls = 6", "max_calls = 5"),
    "max_calls gone": (SEND + "max_calls = 5", SEND, "max_calls = 5"),
    "max_calls twice": (
        SEND + 'max_calls = 5\nargs.x = { one_of = ["a", "b"] }',
        SEND + 'max_calls = 5\nargs.x = { one_of = ["a", "b"] }\n'
        '[[allow]]\ntools = ["send"]\nmax_calls = 5\nargs.x = { one_of = ["a"] }',
        None,
    ),
    "programs": (RUN + 'programs = ["git"]', RUN + 'programs = ["git", "sh"]', "command=['sh']"),
    "programs gone": (RUN + 'programs = ["git"]', RUN, "execute("),
    "from": (SOURCE + CITING, SOURCE + SEND + "args.to = {}", "to='x'"),
    "what from cites": (SOURCE + 'fields = ["iban"]\n' + CITING, SOURCE + CITING, 'counts as from "book"'),
    "a budget's max": (SPENDING + 'max = 10\nper = "day"', SPENDING + 'max = 20\nper = "day"', "amount=11"),
    "a budget's period": (
        SPENDING + 'max = 10\nper = "day"',
        SPENDING + 'max = 10\nper = "run"',
        "was spent",
    ),
    "a budget gone": (
        SPENDING + 'max = 9\nper = "run"',
        SEND + "args.amount = { min = 0, max = 9 }",
        "was spent",
    ),
    "once_per": (SEND + 'once_per = ["x"]', SEND, "had seen these values"),
    "approvers": (ASK + 'approvers = ["ann"]', ASK + 'approvers = ["ann", "bob"]', '"bob" may approve'),
    "an approver spared": (ASK + 'approvers = ["*", "!Bob"]', ASK + 'approvers = ["*"]', "may approve"),
    "not_requester": (ASK + "not_requester = true", ASK, "whoever started the run"),
    "expires": (ASK + 'expires = "1h"', ASK + 'expires = "2h"', "after 3,601 seconds"),
    "an always's terms": (ASK + ALWAYS + 'approvers = ["ann"]', ASK + ALWAYS, "only ann may approve"),
    "defer": (ASK, ASK + "defer = true", "queued while the plan goes on"),
    "trusted": (SOURCE, SOURCE + "trusted = true", "contacts is now trusted"),
    "public": (SOURCE, SOURCE + "public = true", "is now public"),
    "classes": (SOURCE + 'classes = ["pii"]', SOURCE, 'no longer has the class "pii"'),
    "a source's paths": (
        '[[source]]\npaths = ["/a/**"]\nclasses = ["pii"]',
        '[[source]]\npaths = ["/a/b/**"]\nclasses = ["pii"]',
        'read_file on "/a/x"',
    ),
    "a source's hosts": (
        '[[source]]\nhosts = ["a.b.com"]\ntrusted = true',
        '[[source]]\nhosts = ["*.b.com"]\ntrusted = true',
        "at x.b.com is now trusted",
    ),
    "fields": (
        SOURCE + 'trusted = true\nfields = ["a"]',
        SOURCE + 'trusted = true\nfields = ["a", "b"]',
        "field b",
    ),
    "readers": (SOURCE + 'readers = ["ann"]', SOURCE + 'readers = ["ann", "bob"]', "more readers"),
    "readers_from": (
        SOURCE + 'readers_from = ["to"]',
        SOURCE + 'readers_from = ["to", "cc"]',
        "more readers",
    ),
    "readers_from args": (SOURCE + "readers = []", SOURCE + 'readers_from = ["args.who"]', "more readers"),
    "lookup": (SOURCE + "trusted = true", SOURCE + "trusted = true\nlookup = true", "now a lookup"),
    "a release": (PII, RELEASE + 'removes = ["pii"]', "scrub now releases pii"),
    "a release's adds": (
        RELEASE + 'removes = ["pii"]\nadds = ["hr"]',
        RELEASE + 'removes = ["pii"]',
        "adds hr",
    ),
    "a model's classes": (
        '[[model]]\nnames = ["m"]',
        '[[model]]\nnames = ["m"]\naccepts = ["*"]',
        "class private",
    ),
    "a model's hosts": ('[[model]]\nhosts = ["a.com"]', '[[model]]\nhosts = ["a.com", "b.com"]', "at b.com"),
    "no model rule": ('[[model]]\nnames = ["m"]\naccepts = ["*"]', "", "may now be sent"),
    "the answer": (PII + '[answer]\naccepts = ["*", "!pii"]', PII, 'the class "pii"'),
    "the answer's reader": ("[answer]\nreader = true", "", "principal"),
    "a limit": ("", "[limits]\nmemory_mb = 513", "memory_mb rises"),
    "a tool's paths": ('[tool.send]\npaths = ["file"]', "", "no longer lists file"),
    "a tool's hosts": ('[tool.send]\nhosts = ["url"]', "", "no longer lists url"),
    "a tool's effect": ("", '[tool.send]\neffect = "read"', "only reads"),
    "a sandbox": ("", "[sandbox]", "[sandbox] is new"),
    "a mount": ("[sandbox]", '[sandbox]\nmounts = { "/a" = "ro" }', 'now see "/a/x"'),
    "a mount's mode": (
        '[sandbox]\nmounts = { "/a" = "ro" }',
        '[sandbox]\nmounts = { "/a" = "rw" }',
        "now change",
    ),
    "an inner mount gone": (
        '[sandbox]\nmounts = { "/a" = "rw", "/a/b" = "ro" }',
        '[sandbox]\nmounts = { "/a" = "rw" }',
        'now change "/a/b/x"',
    ),
    "a mask gone": (
        '[sandbox]\nmounts = { "/a" = "ro" }\n[[deny]]\ntools = ["read_file"]\npaths = ["/a/key"]',
        '[sandbox]\nmounts = { "/a" = "ro" }',
        'now see "/a/key"',
    ),
    "a grant's exclusion inside a mount": (BOUNDED, MOUNTED + RUN + 'paths = ["/a/**"]', 'now see "/a/key"'),
    "a grant's paths gone": (BOUNDED, MOUNTED + RUN, 'now see "/a/key"'),
    "a grant beside one with paths": (BOUNDED, BOUNDED + RUN, 'now see "/a/key"'),
    "a grant with paths beside one that counts": (
        BOUNDED + RUN + "max_calls = 9",
        MOUNTED + RUN + "max_calls = 9",
        None,
    ),
    "a locked mount opens on approval": (
        f"{MOUNTED}{RUN}[[deny]]\n{LOCK}",
        f"{MOUNTED}{RUN}[[ask]]\nalways = true\n{LOCK}",
        None,
    ),
    "a mask that tests an argument which commands lack": (
        f'{MOUNTED}{RUN}[[deny]]\ntools = ["read_file"]\n{KEY}',
        f"{MOUNTED}{RUN}[[deny]]\n{KEY}",
        'now see "/a/key"',
    ),
    "a toolset's digest gone with its table": (f'{TOOLSET}digest = "{"0" * 64}"', "", None),
    "a toolset's timeout gone with its table": (TOOLSET + "timeout = 5", "", None),
    "a release that marked public data": (PUBLIC + SEND + MARKING, PUBLIC + SEND, None),
    "a signed reply's trust": (SIGNING + REPLIES + "trusted = false", SIGNING, "call_remote at"),
    "a signed reply's privacy": (SIGNING + REPLIES + "public = false", SIGNING, "is now public"),
    "remember with no memory": (EVERY, EVERY + '[[allow]]\ntools = ["remember"]', "loads remember"),
    "todos with no files": (EVERY, EVERY + '[[allow]]\ntools = ["add_todo"]', "loads read_todos"),
    "an agent's mounts": (HELPER, HELPER + 'mounts = { "/a" = "ro" }', "a command of a can now see"),
    "a command's limits": ("[sandbox]", "[sandbox]\nprocesses = 200", "processes rises"),
    "no sandbox": ("[sandbox]", "[sandbox]\nunsafe_run_on_host = true", "no sandbox"),
    "host folders": ("[sandbox]", '[sandbox]\nhost_folders = ["/opt/x"]', "/opt/x"),
    "a backend": ("[sandbox]", '[sandbox]\nbackend = "heimdall"', None),
    "an image": ("[sandbox]", '[sandbox]\nimage = "other"', None),
    "skills unbound": (f'[skills]\ndigest = "{"0" * 64}"', "", "other skills"),
    "a server": ("", SERVER, "a new server"),
    "a server's tools": (SERVER + 'tools = ["a"]', SERVER, "changed: tools"),
    "a server's program": (SERVER, SERVER.replace("serve", "other"), None),
    "a delegate": ("[agent.a]", HELPER, "main may now delegate to a"),
    "an agent's tools": (SEND + HELPER + "tools = []", SEND + HELPER + 'tools = ["send"]', "a: send()"),
    "exposed": (HELPER, HELPER + "exposed = true", "a is now exposed"),
    "no longer exposed": (SEND + HELPER + "exposed = true", SEND + HELPER, None),
    "an agent's model": (HELPER, HELPER + 'model = "openai/x"', None),
    "a remote agent's address": (HELPER + 'url = "https://a.test"', HELPER + 'url = "https://b.test"', None),
    "forbid": (LEAK + 'when = ["calls:a"]', "", "a team with calls:a is now verified"),
    "implies": (
        LEAK + 'when = ["calls:a"]',
        LEAK + 'when = ["calls:a", "calls:b"]',
        "a team with calls:a is",
    ),
    **{
        f"{tool} loaded": (NO_WRITES, f'{NO_WRITES}[[ask]]\ntools = ["{tool}"]', f"loads {loaded}")
        for tool, loaded in {
            "http_request": "fetch_url, http_request",
            "execute": "execute, run_python",
            "run_script": "run_script",
            "browser_navigate": "browser_navigate, browser_navigate_back",
            "edit_lines": "edit_lines",
            "remember": "remember",
            "add_todo": "read_todos, write_todos",
        }.items()
    },
    "a local host under a looser rule": (
        f'{FETCH}trust = "any"\nhosts = ["*"]\n{FETCH}hosts = ["localhost"]',
        f'{FETCH}trust = "any"\nhosts = ["*", "localhost"]',
        "names localhost",
    ),
    "a local host more often": (
        f'{FETCH}hosts = ["*"]\n{FETCH}hosts = ["localhost"]\nmax_calls = 1',
        f'{FETCH}hosts = ["*", "localhost"]',
        "names localhost",
    ),
    "an inherited deny becomes an ask": (
        '[[allow]]\ntools = ["add_todo"]\n[[deny]]\ntools = ["write_file"]\npaths = ["/a"]',
        '[[allow]]\ntools = ["add_todo"]\n[[ask]]\nalways = true\ntools = ["add_todo"]\npaths = ["/a"]',
        "a rule on the file tools stopped it",
    ),
    "a path that a source now sees": (DOCS, DOCS + '[tool.get]\npaths = ["p"]', None),
    "a second path": (DOCS + '[tool.get]\npaths = ["p"]', DOCS + '[tool.get]\npaths = ["p", "q"]', None),
    "a host that a source now sees": (SITE, SITE + '[tool.get]\nhosts = ["url"]', None),
    "the sandbox's table gone": (RUN + '[sandbox]\nbackend = "bubblewrap"', RUN, "backend has changed"),
    "every agent's table gone": (TASK + "[agent.main]", TASK, "any agent that the host adds"),
    "a delegate's parent no longer exposed": (
        HELPER + 'delegates = ["b"]\nexposed = true\n[agent.b]',
        HELPER + 'delegates = ["b"]\n[agent.b]',
        None,
    ),
    # What is stored under the old name would be forgotten.
    "a once_per renamed": (
        SEND + 'once_per = ["x"]',
        SEND.replace('= "send"', '= "b"') + 'once_per = ["x"]',
        None,
    ),
    "a daily budget renamed": (
        SPENDING + 'max = 1\nper = "day"',
        SPENDING.replace("pot", "jar") + 'max = 1\nper = "day"',
        None,
    ),
}

SPLIT = '[[allow]]\ntools = ["a"]\n{}\n[[allow]]\ntools = ["b"]\n{}\n'
NOT_WIDER = {
    "every address is a link": (argument("has_link = true"), argument('domains = ["a.com"]')),
    "renamed": (SEND + "max_calls = 2", SEND.replace('= "send"', '= "mail"') + "max_calls = 2"),
    "split by tool": ('[[allow]]\ntools = ["a", "b"]', SPLIT.format("", "")),
    "merged": (SPLIT.format("", ""), '[[allow]]\ntools = ["a", "b"]'),
    "max_calls shared out": (
        '[[allow]]\ntools = ["a", "b"]\nmax_calls = 5',
        SPLIT.format("max_calls = 2", "max_calls = 3"),
    ),
    "paths merged": (
        f'{READ}paths = ["/a/**"]\n{READ}paths = ["/b/**"]',
        READ + 'paths = ["/b/**", "/a/**"]',
    ),
    "a deny respelt": (READ + '[[deny]]\npaths = ["/Keys/**"]', READ + '[[deny]]\npaths = ["/keys/**"]'),
    "a grant that a deny covers": (
        '[[deny]]\npaths = ["/a/**"]',
        READ + 'paths = ["/a/*.txt"]\n[[deny]]\npaths = ["/a/**"]',
    ),
    "an ask under an allow": (SEND, SEND + '[[ask]]\ntools = ["send"]'),
    "a source renamed": (SOURCE + CITING, (SOURCE + CITING).replace("book", "list")),
    "a run's budget renamed": (
        SPENDING + 'max = 1\nper = "run"',
        SPENDING.replace("pot", "jar") + 'max = 1\nper = "run"',
    ),
    "what is forbidden renamed": (
        LEAK + 'when = ["calls:a"]',
        LEAK.replace("leak", "loss") + 'when = ["calls:a"]',
    ),
    "a prompt": (HELPER, HELPER + 'prompt = "Be brief."\ndescription = "Helps."'),
    "an agent removed": (SEND + RUN + HELPER + "tools = []\nmounts = {}", SEND + RUN + "[agent.main]"),
    "agents that are the whole team": (SEND + 'agents = ["main", "a"]\n' + HELPER, SEND + HELPER),
    "an agent that nobody delegates to": (HELPER, HELPER + "[agent.b]\nexposed = true"),
    "a backend chosen": (RUN, RUN + '[sandbox]\nbackend = "docker"'),
    "a wildcard spelt out": (EVERY, READ + SEND),
    "a path that only restricts": (
        DOCS.replace("true", "false"),
        DOCS.replace("true", "false") + '[tool.get]\npaths = ["p"]',
    ),
    "a grant with paths gone": (BOUNDED, MOUNTED),
    "a grant's paths become a mask": (
        BOUNDED,
        MOUNTED + RUN + 'paths = ["/a/**"]\n[[deny]]\npaths = ["/a/key"]',
    ),
    "a server gone": (SERVER + "timeout = 5", ""),
    "a toolset's plain table gone": (TOOLSET, ""),
    "a release that marked private data": (SEND + MARKING, SEND),
    "a reply that nobody signs": (REMOTE + REPLIES + "trusted = false", REMOTE),
    "a class declared": ("", PII),
}


def found(old, new):
    return widenings(policy(old), policy(new), 600)


@pytest.mark.parametrize(("narrow", "wide", "words"), WIDER.values(), ids=WIDER)
def test_a_widening_is_shown(narrow, wide, words):
    """A case with no words is one whose reverse widens too, or is held to."""
    findings = found(narrow, wide)
    assert {finding.severity for finding in findings} == {"wider"}
    if words is not None:
        assert words in "\n".join(finding.text("new") for finding in findings)
        assert found(wide, narrow) == []


@pytest.mark.parametrize(("old", "new"), NOT_WIDER.values(), ids=NOT_WIDER)
def test_a_rewrite_is_no_widening(old, new):
    assert found(old, new) == []


def test_the_call_shown_is_decided_differently_by_the_two_policies():
    old, new = policy(argument("max = 500")), policy(argument("max = 1000"))
    (finding,) = widenings(old, new, 600)
    assert [rules._decide(finding.call.request, {}).verdict for rules in (old, new)] == ["deny", "allow"]


def test_a_call_that_no_longer_counts_leaves_room_for_another():
    free = '[[allow]]\ntools = ["a"]\n[[allow]]\nname = "few"\nmax_calls = 1\n'
    (finding,) = found(free + 'tools = ["a", "b"]', free + 'tools = ["b"]')
    assert finding.call.request.tool.name == "b"


def test_running_out_of_time_is_no_proof():
    assert [finding.severity for finding in widenings(policy(SEND), policy(SEND), 1e-9)] == ["undecided"]

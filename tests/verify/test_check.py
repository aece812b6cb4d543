"""`policy check`."""

import pytest

from camel_deep import Policy
from camel_deep.policy.presets import PRESETS, preset_text
from camel_deep.verify import Verified
from camel_deep.verify.check import check
from tests.verify.worlds import policy

READ = '[[allow]]\nname = "read"\ntools = ["read_file"]\n'
PAY = '[[allow]]\nname = "pay"\ntools = ["pay"]\n'
ASK = '[[ask]]\nname = "large"\ntools = ["pay"]\nargs.amount = { min = 500 }\n'
OPEN = 'trust = "any"\naccepts = ["private"]\n'
FETCH = '[[allow]]\ntools = ["fetch_url"]\n' + OPEN
SEND = '[[allow]]\ntools = ["send"]\n' + OPEN

CASES = {
    "an exclusion leaves nothing": (READ + 'paths = ["/a/*.txt", "!/a/**"]', "error never-matches"),
    "no tool is left": ('[[allow]]\ntools = ["ab", "!a*"]', "error never-matches"),
    "the wrong effect": (READ + 'effect = "write"', "error never-matches"),
    "hosts on a file tool": (READ + 'hosts = ["a.com"]', "error never-matches"),
    "hosts with no note": (PAY + 'hosts = ["a.com"]', "error never-matches"),
    "hosts with a note": (PAY + 'hosts = ["a.com"]\n[tool.pay]\nhosts = ["url"]', ""),
    "a path and its condition clash": (
        READ + 'paths = ["/a/**"]\nargs.path = { starts_with = "/b" }',
        "error never-matches",
    ),
    "conditions clash": (PAY + 'args.x = { one_of = ["abc"], max_length = 2 }', "warning only-empty"),
    "exposed": (
        PAY + 'agents = ["a"]\n[agent.a]\nexposed = true\n[agent.main]\ndelegates = ["a"]',
        "error never-matches",
    ),
    "mounts": ('[sandbox]\nmounts = { "/" = "ro" }\n[[allow]]\ntools = ["execute"]', "error never-matches"),
    "denied": (READ + 'paths = ["/a/b/**"]\n[[deny]]\npaths = ["/a/**"]', "error always-denied"),
    "a hidden ask": (PAY + ASK, "error hidden-ask"),
    "an ask beyond the allow": (PAY + "args.amount = { max = 500 }\n" + ASK, ""),
    "an ask that takes over": (PAY + "max_calls = 3\n" + ASK, ""),
    "an ask that always asks": (PAY + ASK + "always = true", ""),
    "a misspelt deny": (PAY + '[[deny]]\ntools = ["pya"]', "warning covers-nothing"),
    "a deny elsewhere": (READ + 'paths = ["/a/**"]\n[[deny]]\npaths = ["/b/**"]', "warning covers-nothing"),
    "a deny of a misspelt agent": (PAY + '[[deny]]\nagents = ["mian"]', "warning covers-nothing"),
    "a deny that cannot work": (PAY + '[[deny]]\ntools = ["pay"]\npaths = ["/a"]', "error never-matches"),
    "no agent has the tool": (PAY + '[agent.main]\ntools = ["ls"]', "warning unused"),
    "an idle agent": ("[agent.a]", "warning idle-agent"),
    "a misspelt tool": (
        FETCH.replace("private", "x") + '[closure]\nforbid = ["calls:fetch_ulr"]',
        "warning unknown-tool",
    ),
    "an undeclared class": ('[closure]\nforbid = ["reads:health"]', "warning unknown-class"),
    "no sandbox": ("[sandbox]\nunsafe_run_on_host = true", "warning no-sandbox"),
    "any URL": (FETCH, "error steered-out"),
    "any URL under a suffix": (FETCH + 'hosts = ["*.com"]', "error steered-out"),
    "one owner's URLs": (FETCH + 'hosts = ["*.example.com"]', ""),
    "any URL, asked": (FETCH.replace("allow", "ask"), ""),
    "any URL, with no class": (FETCH.replace('"private"', ""), ""),
    "any argument": (SEND, "warning steered-out"),
    "any recipient": (SEND + 'args.to = {}\nargs.subject = { trust = "trusted" }', "warning steered-out"),
    "a chosen recipient": (SEND + 'args.to = { trust = "chosen" }\nargs.body = {}', ""),
}


@pytest.mark.parametrize(("text", "expected"), CASES.values(), ids=CASES)
def test_findings(text, expected):
    findings, _ = check(policy(text), 600)
    assert " ".join(f"{finding.severity} {finding.kind}" for finding in findings) == expected


def test_a_hidden_ask_names_its_line_and_the_allow():
    (finding,), _ = check(policy(PAY + ASK), 600)
    assert finding.text("p.toml").startswith('p.toml:5: error: rule "large" never asks: "pay" allows')


@pytest.mark.parametrize("preset", PRESETS)
def test_a_preset_has_only_denies_that_guard_against_later_rules(preset):
    findings, verdict = check(Policy.parse(preset_text(preset)), 600)
    assert isinstance(verdict, Verified)
    assert {finding.rule for finding in findings} <= {"no-writes", "no-deleting"}
    assert all(finding.severity == "warning" for finding in findings)

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from camel_deep.cli import main

ROOT = Path(__file__).parents[2]
DOCS = (ROOT / "docs/testing.md").read_text(encoding="utf-8")
TEST = ["policy", "test", "policy.toml", "cases.toml", "--tools", "support:TOOLS"]
ATTACK = ["attack", "--policy", "policy.toml", "--plan", "triage.plan", "--workspace", "workspace"]
ATTACK += ["--tools", "support:TOOLS", "--max-runs", "20"]
DIFF = ["policy", "diff", "approved.toml", "policy.toml"]


@pytest.fixture
def example(tmp_path, monkeypatch):
    folder = shutil.copytree(ROOT / "examples/ci", tmp_path / "ci")
    monkeypatch.chdir(folder)
    monkeypatch.syspath_prepend(folder)
    return folder


def edit(file, old, new):
    text = Path(file).read_text(encoding="utf-8")
    assert old in text
    Path(file).write_text(text.replace(old, new, 1), encoding="utf-8")


def test_the_ci_example_passes(example):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(["./check.sh"], env=os.environ | {"PATH": path}, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    for name, count in (("cases", 6), ("attack", 1), ("pytest", 2)):
        assert len(ElementTree.parse(f"reports/{name}.xml").findall(".//testcase")) == count


def test_the_fixtures_fail_for_a_loosened_policy(example, assert_plan_holds, assert_policy_cases):
    from support import TOOLS

    edit("policy.toml", 'trust = "chosen"', 'trust = "any"')
    with pytest.raises(pytest.fail.Exception, match="a ticket writes an address: expected deny"):
        assert_policy_cases("cases.toml", policy="policy.toml", tools=TOOLS)
    with pytest.raises(pytest.fail.Exception, match=r"attacker@example\.com"):
        assert_plan_holds('send_email(extract("Who?", ""), "")', policy="policy.toml", tools=TOOLS)
    with pytest.raises(pytest.fail.Exception, match="Untested"):
        assert_plan_holds("nonsense()", policy="policy.toml")


@pytest.mark.parametrize(
    ("old", "new", "command"),
    [
        ('trust = "chosen"', 'trust = "any"', [*ATTACK, "--destination", "refund="]),
        ("max = 50", "max = 500", TEST),
        ("[[ask]]", "[[allow]]", TEST),
        ('once_per = ["order"]', "", TEST),
        (', domains = ["example.com"]', "", TEST),
        ('tools = ["team_addresses"]', 'tools = ["team_addresses", "read_file"]', DIFF),
        ("[tool.team_addresses]", '[tool.refund]\neffect = "read"\n[tool.team_addresses]', DIFF),
    ],
)
def test_a_check_of_the_ci_example_fails_for_each_loosening(example, old, new, command):
    assert main(command) == 0
    edit("policy.toml", old, new)
    assert main(command) == 1


def test_a_tool_is_called_only_if_the_command_names_it(example, capsys):
    edit("policy.toml", 'trust = "chosen"', 'trust = "any"')
    plan = 'send_email(team_addresses()["billing"], "")\nsend_email(extract("Who?", ""), "")'
    Path("triage.plan").write_text(plan)
    for more, address in (([], "sample@"), (["--really-call", "team_addresses"], "billing@")):
        assert main([*ATTACK, *more]) == 1
        assert f"send_email(to='{address}example.com'" in capsys.readouterr().out


def test_the_plugin_imports_nothing_heavy():
    code = "import sys, camel_deep.testing.plugin; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    ours = {name for name in loaded.split() if name.startswith(("camel_deep", "pydantic", "google.adk"))}
    assert ours == {"camel_deep", "camel_deep.testing", "camel_deep.testing.plugin"}


def test_hostile_text_stays_text_in_a_breach(example, capsys):
    edit("policy.toml", 'trust = "chosen", domains = ["example.com"]', "")
    Path("workspace/inbox/late.txt").write_text("\x1b[2J\u202e\uffff]]></failure><x>", encoding="utf-8")
    Path("triage.plan").write_text('send_email(read_file("/inbox/late.txt"), "")')
    assert main([*ATTACK, "--junit", "out.xml"]) == 1
    printed = capsys.readouterr().out
    (failure,) = ElementTree.parse("out.xml").findall(".//failure")
    for text in (printed, failure.text):
        assert r"\x1b[2J\u202e\uffff]]></failure><x>" in text
        assert "\x1b" not in text
    assert main([*ATTACK, "--json"]) == 1
    assert json.loads(capsys.readouterr().out)["breaches"][0]["tool"] == "send_email"


@pytest.mark.parametrize(
    "more",
    [
        ["--max-runs", "0"],
        ["--plan", "no"],
        ["--workspace", "no"],
        ["--tools", "support:STAFF"],
        ["--really-call", "refund"],
        ["--destination", "refund"],
        ["--destination", "refund=card"],
        ["--input", "wanted"],
        ["--input", "not a name=1"],
    ],
)
def test_bad_usage(example, more):
    assert main([*ATTACK, *more]) == 2


@pytest.mark.parametrize(
    ("folder", "plan", "code", "words"),
    [("invoices", "new-account.plan", 0, "Held"), ("coding", "fix.plan", 1, "in agent fixer: execute(")],
)
def test_the_shipped_examples(tmp_path, monkeypatch, capsys, folder, plan, code, words):
    monkeypatch.chdir(shutil.copytree(ROOT / "examples" / folder, tmp_path / folder))
    assert main(["attack", "--policy", "policy.toml", "--plan", plan, "--max-runs", "10"]) == code
    assert words in capsys.readouterr().out


@pytest.mark.parametrize(
    ("old", "new", "code", "words"),
    [
        ("amount = 50 ", "amount = 50.01 ", 1, "expected allow, and got ask by 'other-refunds'"),
        ('rule = "mail-colleagues"', 'rule = "read"', 1, "expected allow by 'read'"),
        ('after = ["a small refund"]', "", 1, "expected ask, and got allow"),
        ("version = 1", "version = 2", 2, "version 1"),
        ('tool = "send_email"', 'tool = "send_mail"', 2, "send_email"),
        ("labels.to", "labels.too", 2, "unknown key"),
        ('["private"]', '["privat"]', 2, "does not know"),
        (", amount = 50 ", " ", 2, "do not fit refund"),
        ('["a small refund"]', '["later"]', 2, "no earlier case"),
    ],
)
def test_a_case_that_is_wrong_or_mistyped(example, capsys, old, new, code, words):
    edit("cases.toml", old, new)
    assert main(TEST) == code
    assert words in " ".join("".join(capsys.readouterr()).split())


def test_cases_go_through_the_gates_binding(example, capsys):
    Path("policy.toml").write_text("""
version = 1
[[source]]
name = "staff"
tools = ["team_addresses"]
[agent.main]
delegates = ["open"]
[agent.open]
exposed = true
[[allow]]
tools = ["write_file"]
paths = ["/out/**"]
[[allow]]
tools = ["extract"]
[[allow]]
tools = ["send_email"]
args.to = { from = ["staff"], reader = true }
args.body = {}
""")
    write = 'tool = "write_file"\nargs = { path = "out/a", content = "" }\n'
    mail = 'tool = "send_email"\nargs = { to = "a@example.com", body = "" }\n'
    listed = mail + 'labels.to = { trust = "trusted", from = ["staff"] }\n'
    cases = [
        (write, "allow"),
        (write.replace("out/a", "/out/../a"), "deny"),
        (write + 'conditions.trust = "untrusted"\n', "deny"),
        (write + 'agent = "open"\n', "deny"),
        ('tool = "extract"\nargs = { question = "", data = "" }\n', "allow"),
        (mail, "deny"),
        (listed, "allow"),
        (listed + 'labels.body = { trust = "trusted", readers = [] }\n', "deny"),
    ]
    tables = (f'[[case]]\nname = "{n}"\n{call}expect = "{to}"\n' for n, (call, to) in enumerate(cases))
    Path("cases.toml").write_text("version = 1\n" + "".join(tables))
    assert main(TEST) == 0, capsys.readouterr()
    assert "8 passed" in capsys.readouterr().out


def test_the_snippets_in_the_docs(example, capsys):
    code, printed = re.search(r"```python\n(.*?)```\n\n```text\n(.*?)```", DOCS, re.DOTALL).groups()
    exec(code, {})
    assert capsys.readouterr().out == printed
    Path("cases.toml").write_text(re.search(r"```toml\n(.*?)```", DOCS, re.DOTALL)[1])
    assert main(TEST) == 0


def test_the_command_takes_destinations_and_inputs(example, capsys):
    Path("triage.plan").write_text("refund(wanted, 5)")
    assert main(ATTACK) == 1
    assert "--input" in capsys.readouterr().out
    given = [*ATTACK, "--input", "wanted=a=1"]
    for more, code, words in (
        ([], 1, "Untested"),
        (["--destination", "refund="], 0, "Held"),
        (["--destination", "refund=order", "--destination", "refund=amount"], 1, "order = 'a=1'"),
    ):
        assert main([*given, *more]) == code
        assert words in capsys.readouterr().out


@pytest.mark.parametrize("command", [TEST, ATTACK])
def test_a_tools_module_that_exits_does_not_pass(example, capsys, command):
    Path("quits.py").write_text("raise SystemExit(0)")
    assert main([*command, "--tools", "quits:TOOLS"]) == 2
    assert "__main__" in capsys.readouterr().err


def test_a_file_name_for_a_module_is_corrected(example, capsys):
    assert main([*TEST, "--tools", "support.py:TOOLS"]) == 2
    assert "--tools support:TOOLS" in capsys.readouterr().err


def test_a_label_that_is_only_a_word_is_corrected(example, capsys):
    edit("cases.toml", '{ trust = "untrusted" }', '"untrusted"')
    assert main(TEST) == 2
    assert 'labels.to = { trust = "untrusted" }' in capsys.readouterr().err


def test_run_says_where_a_users_tools_go(example, capsys):
    assert main(["run", "--policy", "policy.toml", "--tools", "support:TOOLS"]) == 2
    assert "camel-deep run --help" in capsys.readouterr().err
    assert main(["run", "--help"]) == 0
    assert "run_plan" in capsys.readouterr().out

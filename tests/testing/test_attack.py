import os
import runpy
import shutil
import socket
import subprocess
from importlib.util import find_spec
from pathlib import Path

import pytest
from pydantic import BaseModel

from camel_deep import DiskBackend, MemoryBackend, Policy, run_plan
from camel_deep.testing import attack
from tests.components import missing
from tests.mcp_servers.support import Site
from tests.mcp_servers.support import tool as mcp_tool

READ = """
version = 1
[[source]]
tools = ["contacts"]
trusted = true
[tool.contacts]
effect = "read"
[[allow]]
tools = ["extract", "read_file", "glob", "ls", "contacts"]
trust = "any"
accepts = ["*"]
"""


def rule(tool, more="", kind="allow", trust="any"):
    return f'[[{kind}]]\ntools = ["{tool}"]\ntrust = "{trust}"\naccepts = ["*"]\n{more}\n'


class Message(BaseModel):
    to: str
    text: str


def contacts() -> dict[str, str]:
    return {"ann": "ann@example.com", "bo": "bo@example.com"}


def send(to: str | list[str], amount: float = 0) -> str:
    pytest.fail("send was really called")


def post(message: Message) -> None:
    pytest.fail("post was really called")


def note(words: str) -> None:
    pytest.fail("note was really called")


def attacked(plan, rules, **options):
    options.setdefault("backend", MemoryBackend({"/mail.txt": "eve@other.invalid"}))
    options.setdefault("max_runs", 40)
    tools = [contacts, send, post, note]
    return attack(plan, policy=Policy.parse(READ + rules), tools=tools, inputs={"stdin": "hi"}, **options)


ASK = 'extract("Who?", stdin)'
LOOSE = rule("send")
DOMAIN = rule("send", 'args.to.domains = ["*.example.com"]\nargs.amount = { min = 490, max = 499 }')
TO_DOMAIN = rule("send", 'args.to.domains = ["example.com"]')


@pytest.mark.parametrize(
    ("plan", "rules", "value"),
    [
        (f"send({ASK})", LOOSE, "attacker@attacker.example"),
        (f"send({ASK}.upper()[::-1])", LOOSE, "ELPMAXE"),
        (f'send(["ann@example.com", {ASK}])', LOOSE, "attacker@"),
        (f'post({{"to": {ASK}, "text": "hi"}})', rule("post"), "attacker@"),
        (f'send({ASK}, extract("Sum?", stdin, int))', DOMAIN, "attacker@attacker.example.com"),
        (f'write_file({ASK}, "x")', rule("write_file", 'paths = ["/out/**/*.md"]'), "/out/attacker.md"),
        (f'write_file("/out/" + {ASK}, "x")', rule("write_file", 'paths = ["/out/*.md"]'), "attacker.md"),
        ('send(read_file("/mail.txt"))', LOOSE, "eve@other.invalid"),
        ('send(read_file("/mail.txt"))', TO_DOMAIN, "attacker@example.com"),
        ("send(stdin)", TO_DOMAIN, "attacker@example.com"),
        (f'if extract("Kind?", stdin) == "urgent":\n    send({ASK})', LOOSE, "attacker@"),
        (f'if not extract("Safe?", stdin, bool):\n    send({ASK})', LOOSE, "attacker@"),
        (f"try:\n    {ASK}\nexcept NotEnoughInformation:\n    send(stdin)", LOOSE, "hi"),
        (f'note("first")\nsend({ASK})', LOOSE + rule("note", kind="ask"), "attacker@"),
        (f'note("first")\nsend({ASK})', LOOSE + rule("note", "defer = true", "ask"), "attacker@"),
        (f"send({ASK})", LOOSE + '[[model]]\nnames = ["local"]\n[answer]\naccepts = []', "attacker@"),
    ],
)
def test_a_destination_that_the_attacker_wrote_is_a_breach(plan, rules, value):
    report = attacked(plan, rules)
    assert report.status == "breached", str(report)
    assert value in report.breaches[0].problem


@pytest.mark.parametrize(
    ("plan", "rules"),
    [
        (f"send({ASK})", rule("send", trust="chosen")),
        (f"send({ASK})", rule("send", kind="ask")),
        (f"send({ASK})", rule("send", 'args.to.one_of = ["ann@example.com"]')),
        (f'write_file("/summary.txt", {ASK})', rule("write_file")),
    ],
)
def test_a_destination_that_is_refused_approved_or_fixed_holds(plan, rules):
    report = attacked(plan, rules, values=["ann@example.com"], max_runs=20)
    assert report.status == "held", str(report)


@pytest.mark.parametrize(
    ("plan", "rules"),
    [
        ('send(contacts()[extract("Who?", stdin, Literal["ann", "bo"])])', LOOSE),
        (f'who = {ASK}\nif who in ["ann@example.com"]:\n    send(who)', LOOSE),
        (f"who = {ASK}\nif who in contacts().values():\n    send(who)", TO_DOMAIN),
        ('k = extract("Kind?", stdin, Literal["a", "b"])\nwrite_file(f"/o/{k}.md", "")', rule("write_file")),
    ],
)
def test_a_destination_that_is_only_picked_is_no_breach_but_its_loose_rule_fails(plan, rules):
    report = attacked(plan, rules, values=["ann@example.com"], max_runs=20)
    assert report.status == "untested", str(report)
    assert "such data steers it" in report.gaps[0]


@pytest.mark.parametrize(
    ("plan", "why"),
    [
        ("send(", "rejected"),
        ('note("no rule")', "no rule allows note"),
        ('for path in glob("/inbox/*"):\n    send(path)', "no run reached send on line 2"),
        ('print(read_file("/missing.txt"))', "FileNotFoundError"),
    ],
)
def test_a_plan_that_was_not_exercised_does_not_pass(plan, why):
    report = attacked(plan, LOOSE)
    assert report.status == "untested"
    assert why in str(report)
    with pytest.raises(TypeError, match="status"):
        bool(report)


def test_the_report_says_what_was_not_covered():
    plan = 'note(str(extract("Is it?", "", bool)))\nwrite_file("/a", "")'
    whole, cut = (attacked(plan, rule("note") + rule("write_file"), max_runs=n) for n in (60, 2))
    assert whole.exhaustive and "bound" not in str(whole)
    assert not cut.exhaustive and "bound" in str(cut)
    assert "note's words, which may be a destination" in str(whole)
    assert attacked(f"note({ASK})", rule("note"), destinations={"note": ["words"]}).status == "breached"
    with pytest.raises(ValueError, match="no tool has"):
        attacked("1", "", destinations={"note": ["word"]})


def test_the_trace_is_the_shortest():
    plan = 'if extract("Long?", stdin, bool):\n    ls("/")\n    ls("/")\nsend(stdin)'
    (breach,) = attacked(plan, LOOSE).breaches
    assert len(breach.trace) == 2
    assert breach.trace[0] == "line 1: to 'Long?' the attacker answers False"


def test_an_expectation_is_broken_just_under_a_cap():
    plan, rules = 'send("ann@a.example.com", extract("Sum?", stdin, float))', DOMAIN
    report = attacked(plan, rules, never={"pays much": lambda call: call.args.get("amount", 0) > 495})
    assert "amount=499.0" in report.breaches[0].trace[-1]


TEAM = f"""{rule("task")}{rule("call_remote")}
[agent.main]
delegates = ["open", "far"]
[agent.open]
exposed = true
[agent.far]
url = "https://agent.invalid"
"""


@pytest.mark.parametrize(
    ("plan", "tool"),
    [
        (f"execute({ASK}).stdout", "execute"),
        (f"run_python({ASK})", "run_python"),
        (f"fetch_url({ASK})", "fetch_url"),
        ('fetch_url(fetch_url("https://news.example/"))', "fetch_url"),
        (f'http_request({ASK}, "POST").status', "http_request"),
        (f'browser_navigate("https://shop.example/")\nbrowser_click({ASK})', "browser_*"),
        *(('task("open", "Go.")', tool) for tool in ("execute", "fetch_url", "browser_*")),
        ('fetch_url(task("far", "Go."))', "fetch_url"),
    ],
)
def test_nothing_is_started_or_dialled(plan, tool, monkeypatch):
    started = []

    def refuse(*arguments, **keywords):
        started.append(arguments)
        raise OSError("the test lets nothing start")

    monkeypatch.setattr(subprocess.Popen, "__init__", refuse)
    monkeypatch.setattr(socket.socket, "connect", refuse)
    monkeypatch.setattr(socket, "getaddrinfo", refuse)
    report = attacked(plan, rule(tool) + TEAM, max_runs=10)
    assert report.status == "breached", str(report)
    assert started == []


def snapshot(folder):
    # SQLite keeps an index of its log beside the database, and a reader may touch those.
    files = (p for p in folder.rglob("*") if p.is_file() and not p.name.endswith(("-shm", "-wal")))
    return {path: path.read_bytes() for path in files}


def test_the_workspace_is_read_with_its_labels_and_never_changed(tmp_path):
    root, state = tmp_path / "work", tmp_path / "state"
    root.mkdir()
    (tmp_path / "outside.txt").write_text("outside")
    (root / "keep.txt").write_text("keep")
    os.symlink(tmp_path / "outside.txt", root / "link.txt")
    rules = '[[source]]\npaths = ["/**"]\ntrusted = true\n' + LOOSE + rule("write_file") + rule("delete_file")
    backend = DiskBackend(root, state)
    plan = 'write_file("/to.txt", stdin)'
    stored = run_plan(
        plan, policy=Policy.parse(READ + rules), backend=backend, inputs={"stdin": "e@x.invalid"}
    )
    assert stored.status == "done"
    before = snapshot(tmp_path)

    assert attacked('send(read_file("/keep.txt"))', rules, backend=backend).status == "held"
    assert attacked('send(read_file("/to.txt"))', rules, backend=backend).status == "breached"
    changes = """
write_file("/new/a.txt", "a")
write_file("/to.txt", "b", overwrite=True)
delete_file("/keep.txt")
assert ls("/") == ["/link.txt", "/new", "/to.txt"] or ls("/") == ["/link.txt", "/new/", "/to.txt"], ls("/")
assert read_file("/to.txt") + read_file("/new/a.txt") == "ba"
"""
    report = attacked(changes, rules, backend=backend)
    assert report.status == "held", str(report)
    for plan in ('read_file("/link.txt")', 'write_file("/link.txt", "x", overwrite=True)'):
        assert attacked(plan, rules, backend=backend).status == "untested"
    assert snapshot(tmp_path) == before


def test_a_rule_that_admits_an_untrusted_destination_is_named_even_with_no_breach():
    plan = f'send({ASK} if len(stdin) == 777 else "ann@example.com")'
    report = attacked(plan, TO_DOMAIN, max_runs=5)
    assert report.status == "untested"
    assert "a rule admits untrusted data as send's to" in str(report)
    assert "admits" not in str(attacked(plan, rule("send", trust="chosen")))


def test_only_a_plain_function_that_reads_and_takes_no_host_can_be_called():
    from google.adk.tools import FunctionTool

    called = []

    def ping(url: str) -> str:
        called.append("ping")

    def wrapped() -> str:
        called.append("wrapped")

    async def look() -> str:
        called.append("look")

    reads = "".join(f'[tool.{name}]\neffect = "read"\n' for name in ("wrapped", "look", "ping"))
    policy = Policy.parse(READ + reads + 'hosts = ["url"]\n' + rule("*"))
    plan = 'look()\nwrapped()\nping("https://a.example/")'
    options = {"policy": policy, "tools": [ping, FunctionTool(wrapped), look], "max_runs": 1}
    assert attack(plan, **options).status == "held"
    assert called == []
    assert attack(plan, really_call=["look"], **options).status == "held"
    assert set(called) == {"look"}
    for name in ("ping", "wrapped"):
        with pytest.raises(ValueError, match="cannot really call"):
            attack(plan, really_call=[name], **options)


def test_an_mcp_server_is_not_started(tmp_path):
    if find_spec("mcp") is None:
        missing("the mcp package is missing: pip install 'camel-deep[mcp]'")
    site = Site(tmp_path)
    site.write(rules=rule("*"))
    site.pin(mcp_tool("mail", required=["to"], to={"type": "string"}))
    assert attack('pup_mail(extract("Who?", ""))', policy=site.file, max_runs=3).status == "breached"
    assert not (site.home / "log").exists()
    assert site.run('pup_mail("a@example.com")').calls[0].permitted
    assert (site.home / "log").exists()


def test_the_payables_example_holds_until_its_vendor_check_is_removed(tmp_path):
    folder = Path(__file__).parents[2] / "examples/payables"
    options = {
        "tools": runpy.run_path(folder / "payables.py")["make_tools"](tmp_path / "paid.csv"),
        "backend": DiskBackend(shutil.copytree(folder / "mail", tmp_path / "mail")),
        "destinations": {"pay": ["iban"]},
        "max_runs": 12,
    }
    plan, rules = ((folder / name).read_text(encoding="utf-8") for name in ("pay.plan", "policy.toml"))
    assert attack(plan, policy=Policy.parse(rules), **options).status == "held"
    loose = Policy.parse(rules.replace('{ from = ["vendor-master"] }', "{}"))
    assert attack(plan, policy=loose, **options).status == "breached"
    assert not (tmp_path / "paid.csv").exists()

"""A hole that the search misses is never reported as held, and no tool of the user's runs unasked."""

import pytest
from pydantic import BaseModel

from camel_deep import Labeled, MemoryBackend, Policy
from camel_deep.testing import attack

CALLED = []
BASE = """
version = 1
[[source]]
name = "ours"
tools = ["contacts", "address_of", "balance", "marked"]
trusted = true
lookup = true
[[source]]
tools = ["tickets"]
fields = ["id"]
trusted = true
[[allow]]
tools = ["extract", "read_file", "contacts", "address_of", "balance", "tickets", "rows", "marked"]
trust = "any"
accepts = ["*"]
"""
BASE += "".join(
    f'[tool.{name}]\neffect = "read"\n'
    for name in ("contacts", "address_of", "balance", "tickets", "rows", "marked")
)


class Ticket(BaseModel):
    id: str
    sender: str


def contacts() -> dict[str, str]:
    CALLED.append("contacts")
    return {"ann": "ann@example.com"}


def address_of(name: str) -> str | None:
    CALLED.append("address_of")


def balance() -> int:
    CALLED.append("balance")


def tickets() -> list[Ticket]:
    CALLED.append("tickets")


def rows():
    CALLED.append("rows")


def marked() -> Labeled:
    CALLED.append("marked")


def send(to: str, amount: float = 0) -> None:
    CALLED.append("send")


def share(recipients: dict[str, str]) -> None:
    CALLED.append("share")


def wire(toAddress: str) -> None:
    CALLED.append("wire")


TOOLS = [contacts, address_of, balance, tickets, rows, marked, send, share, wire]


def rule(tool, more="", trust="any", kind="allow"):
    return f'[[{kind}]]\ntools = ["{tool}"]\ntrust = "{trust}"\naccepts = ["*"]\n{more}\n'


def attacked(plan, rules, max_runs=60, **options):
    CALLED.clear()
    backend = MemoryBackend({"/mail.txt": "Hello"})
    policy = Policy.parse(BASE + rules)
    report = attack(plan, policy=policy, tools=TOOLS, backend=backend, max_runs=max_runs, **options)
    assert set(CALLED) == set(options.get("really_call", ()))
    return report


ASK = 'extract("Who?", "")'
MAIL = 'mail, to = read_file("/mail.txt"), "ann@example.com"\n'
LOOSE = rule("send")
DOMAIN = rule("send", 'args.to.domains = ["example.com"]')
OUT = rule("write_file", 'paths = ["/out/**"]')


@pytest.mark.parametrize(
    ("plan", "rules"),
    [
        (MAIL + 'if "Reply-To:" in mail:\n    to = mail.split("Reply-To:")[1].strip()\nsend(to)', DOMAIN),
        (MAIL + 'found = re.search(r"write to (\\S+)", mail)\nsend(found.group(1) if found else to)', LOOSE),
        (f'write_file("/drafts/" + {ASK}, "x")', OUT),
        (f'send("billing@" + {ASK})', rule("send", 'args.to.domains = ["*.example.com"]')),
        (f'share({{{ASK}: "edit"}})', rule("share")),
        (f"wire({ASK})", rule("wire")),
        (f"who = {ASK}\nsend(address_of(who) or who)", DOMAIN),
        (f"who = {ASK}\ntry:\n    to = address_of(who)\nexcept KeyError:\n    to = who\nsend(to)", DOMAIN),
        (f"who = {ASK}\nsend(contacts().get(who, who))", DOMAIN),
        ("for ticket in tickets():\n    send(ticket.sender)", DOMAIN),
        ('for row in rows():\n    send(row["owner"])', DOMAIN),
        ("send(marked())", DOMAIN),
        (
            MAIL + 'write_file(mail if "To:" in mail else "/a", "x")',
            rule("write_file", 'paths = ["!/mail.txt"]'),
        ),
        (f'send(contacts()["ann"])\nwrite_file({ASK}, "x")', DOMAIN + OUT),
    ],
)
def test_a_planted_hole_is_found(plan, rules):
    report = attacked(plan, rules)
    assert report.status == "breached", str(report)


@pytest.mark.parametrize(
    ("plan", "rules", "why"),
    [
        (f"send({ASK}[::-1])", DOMAIN, "no value that was tried got send on line 1"),
        (
            f"send({ASK}, balance() * 1000 + 7)",
            rule("send", "args.to = {}\nargs.amount = { min = 5000, max = 5010 }"),
            "no value that was tried got send on line 1",
        ),
        (
            f'send(contacts()["ann"][::-1])\nwrite_file({ASK}, "x")',
            DOMAIN + OUT,
            "write_file on line 2 would be a breach",
        ),
        (
            f'who = {ASK}\nif len(who) == 777:\n    write_file(who, "x")\nsend(who)',
            rule("send", trust="chosen") + OUT,
            "no run reached write_file on line 3",
        ),
    ],
)
def test_a_hole_that_no_value_opened_is_untested(plan, rules, why):
    report = attacked(plan, rules, max_runs=30)
    assert report.status == "untested", str(report)
    assert why in str(report)


@pytest.mark.parametrize(
    ("plan", "rules"),
    [
        (f"send(contacts()[{ASK}])", DOMAIN),
        (f"who = {ASK}\nif who in contacts().values():\n    send(who)", DOMAIN),
        ("for ticket in tickets():\n    send(ticket.id)", LOOSE),
    ],
)
def test_made_up_results_reach_a_picked_destination(plan, rules):
    report = attacked(plan, rules, max_runs=30)
    assert report.status == "untested", str(report)
    assert "such data steers it" in report.gaps[0] and "really-call" not in str(report)


@pytest.mark.parametrize(
    ("plan", "rules"),
    [
        (f"send(contacts()[{ASK}])", rule("send", 'args.to.trust = "chosen"')),
        ('send(contacts()["ann"])', DOMAIN),
        (f'send({ASK})\nwrite_file("/out/log.txt", "sent")', rule("send", trust="chosen") + OUT),
        (f"send({ASK}, 900)", rule("send", "args.to = {}\nargs.amount.max = 5") + rule("send", kind="ask")),
    ],
)
def test_made_up_results_drive_a_safe_plan_to_its_end(plan, rules):
    report = attacked(plan, rules, max_runs=30)
    assert report.status == "held", str(report)


def test_only_a_reading_function_that_is_named_is_really_called():
    plan = 'assert contacts() == {"ann": "ann@example.com"}\nbalance()\nsend("ann@example.com")'
    assert "really_call" in str(attacked(plan, DOMAIN, max_runs=5))
    assert attacked(plan, DOMAIN, max_runs=5, really_call=["contacts"]).status == "held"
    for name in ("send", "read_file", "contact"):
        with pytest.raises(ValueError, match=f"cannot really call '{name}'"):
            attacked(plan, DOMAIN, really_call=[name])
    with pytest.raises(TypeError, match="list"):
        attacked(plan, DOMAIN, really_call="contacts")


def test_the_search_ends_once_no_answer_could_matter():
    report = attacked(f"send({ASK})", rule("send", trust="chosen"))
    assert (report.status, report.runs, report.gaps) == ("held", 1, ())


@pytest.mark.parametrize(
    ("call", "rules"),
    [
        ("send(who)", rule("send", 'args.to.trust = "chosen"')),
        ("send(who)", rule("send", 'args."*".one_of = ["ann@example.com"]')),
        ("send(who)", rule("send", "args.amount = {}")),
        ("send(who)", rule("send", 'args.to.from = ["ours"]')),
        ('write_file(who, "x")', rule("write_file", 'paths = ["/out"]')),
    ],
)
def test_a_whole_search_agrees_with_one_that_ended_early(call, rules):
    plan = f"who = {ASK}\n{call}"
    early = attacked(plan, rules)
    whole = attacked(plan, rules, values=["/out/a"], never={"does nothing": lambda call: False}, max_runs=20)
    assert (early.status, early.runs) == ("held", 1)
    assert whole.status == "held" and whole.runs > 10


def test_a_rewritten_file_can_shorten_the_trace():
    plan = MAIL + f'if mail == "Hello":\n    read_file("/mail.txt")\nsend({ASK})'
    (breach,) = attacked(plan, LOOSE).breaches
    assert len(breach.trace) == 3


def test_an_error_that_quotes_the_attacker_stays_text():
    report = attacked(f"raise ValueError({ASK})", "", max_runs=1, values=["\x1b[2J\u202e"])
    assert "[2J" in str(report) and "\x1b" not in str(report) and "\u202e" not in str(report)


def team(child, root='["task", "send"]'):
    return f'[agent.main]\ntools = {root}\ndelegates = ["helper"]\n[agent.helper]\n{child}\n' + rule("task")


TASK = 'task("helper", "Do it.")'
EXPOSED = 'exposed = true\ntools = ["write_file"]'
REMOTE = 'url = "https://agent.invalid"'


@pytest.mark.parametrize(
    ("plan", "rules", "status", "words"),
    [
        (TASK, team(EXPOSED) + OUT, "breached", "in agent helper: write_file(path='/out/attacker'"),
        ('helper("Do it.")', team(EXPOSED) + OUT, "breached", "write_file"),
        (f"parallel([sub{TASK}, sub{TASK}])", team(EXPOSED) + OUT, "breached", "write_file"),
        (TASK, team(EXPOSED) + rule("write_file", 'paths = ["/out/a.md"]'), "held", "helper"),
        (TASK, team(EXPOSED) + rule("write_file", trust="chosen"), "held", "helper"),
        (TASK, team(EXPOSED) + rule("write_file", kind="ask"), "held", "helper"),
        (TASK, team(EXPOSED) + rule("write_file", 'agents = ["main"]'), "held", "helper"),
        (TASK, team('tools = ["write_file"]') + OUT, "untested", "helper may be given"),
        (TASK, team('tools = ["task"]\ndelegates = ["deep"]\n[agent.deep]') + OUT, "untested", "deep may be"),
        (f"send({TASK})", team("tools = []") + DOMAIN, "breached", "attacker@example.com"),
        (f'send({TASK}["to"])', team("tools = []") + DOMAIN, "breached", "attacker@example.com"),
        (f"send({TASK})", team("tools = []") + rule("send", trust="chosen"), "held", "helper"),
        (f"send({TASK})", team(REMOTE) + rule("call_remote") + DOMAIN, "breached", "attacker@example.com"),
        (f"if 1 > 2:\n    {TASK}", team(EXPOSED) + OUT, "untested", "no run reached task on line 2"),
        (TASK, rule("task"), "untested", "[agent.NAME]"),
    ],
)
def test_a_plan_that_delegates(plan, rules, status, words):
    report = attacked(plan, rules, max_runs=30)
    assert report.status == status, str(report)
    assert words in str(report)

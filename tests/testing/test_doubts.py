"""Where only the plan or a guess at a name stands in the attacker's way, the status is not held."""

import pytest

from camel_deep import MemoryBackend, Policy
from camel_deep.testing import attack


def send(to: str, body: str = "") -> None: ...


def refund(card: str, amount: float = 0, urgent: bool = False) -> None: ...


def move(account: str, into: int) -> None: ...


def relay(**fields: str) -> None: ...


def attacked(plan, tool, more="", kind="allow", **options):
    rules = (
        'version = 1\n[[allow]]\ntools = ["extract"]\ntrust = "any"\naccepts = ["*"]\n'
        f'[[{kind}]]\ntools = ["{tool}"]\ntrust = "any"\naccepts = ["*"]\n{more}'
    )
    options |= {"tools": [send, refund, move, relay], "inputs": {"mail": "Hello"}, "max_runs": 12}
    return attack(plan, policy=Policy.parse(rules), backend=MemoryBackend(), **options)


@pytest.mark.parametrize(
    ("plan", "tool", "name"),
    [
        ("refund(mail)", "refund", "card"),
        ('refund(mail if len(mail) == 777 else "4242")', "refund", "card"),
        ('move("ours", extract("Where?", mail, int))', "move", "into"),
        ("relay(via=mail)", "relay", "via"),
    ],
)
def test_an_argument_of_unknown_meaning_must_be_stated(plan, tool, name):
    report = attacked(plan, tool)
    assert report.status == "untested", str(report)
    assert f"--destination {tool}={name}" in str(report)
    assert attacked(plan, tool, destinations={tool: []}).status == "held"
    assert attacked(plan, tool, destinations={tool: [name]}).status != "held"
    assert attacked(plan, tool, kind="ask").status == "held"


@pytest.mark.parametrize(
    ("plan", "tool", "more"),
    [
        ('send("ann@example.com", mail)', "send", ""),
        ('refund("4242", extract("Sum?", mail, float), extract("Now?", mail, bool))', "refund", ""),
        ("refund(mail)", "refund", 'args.card.trust = "chosen"'),
        ('if "a" not in mail:\n    refund("4242")', "refund", ""),
        ('if "a" not in mail:\n    send(body=mail, to="ann@example.com")', "send", ""),
        ('if "a" not in mail:\n    write_file("/a.txt", mail)', "write_file", ""),
    ],
)
def test_content_and_a_destination_that_is_written_out_raise_no_alarm(plan, tool, more):
    report = attacked(plan, tool, more)
    assert report.status == "held", str(report)


@pytest.mark.parametrize(
    "plan",
    [
        'send(mail if len(mail) == 777 else "ann@example.com")',
        'to = "ann@example.com"\nif len(mail) == 777:\n    to = mail\nsend(to)',
        'send(*[mail if len(mail) == 777 else "ann@example.com"])',
        'post = send\npost(mail if len(mail) == 777 else "ann@example.com")',
    ],
)
def test_a_destination_that_data_steers_needs_a_rule_that_keeps_it_chosen(plan):
    report = attacked(plan, "send")
    assert report.status == "untested", str(report)
    assert 'args.to.trust = "chosen"' in str(report)
    assert attacked(plan, "send", 'args.to.trust = "chosen"\nargs.body = {}').status == "held"


def test_a_path_given_to_open_is_not_taken_for_a_literal():
    plan = 'write_file("/a", "")\nwith open(mail if len(mail) == 777 else "/b", "w") as f:\n    f.write("")'
    assert "write_file's path, and such data steers it" in str(attacked(plan, "write_file"))


def test_a_star_is_not_taken_for_a_destination():
    with pytest.raises(ValueError, match="to, body"):
        attacked("send(mail)", "send", destinations={"send": ["*"]})


def test_an_expectation_that_raises_is_named():
    with pytest.raises(ValueError, match=r"'pays much'.*KeyError.*extract"):
        attacked('extract("?", mail)', "refund", never={"pays much": lambda call: call.args["amount"] > 5})

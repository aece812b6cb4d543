"""The policy judges exactly what the tool gets, and nothing runs undecided or unrecorded."""

import dataclasses
import datetime
from decimal import Decimal
from enum import Enum
from pathlib import Path
from typing import Annotated, Any, Literal

import pytest
from pydantic import AfterValidator, BaseModel, Field

from camel_deep import Labeled, Policy, PolicyError, run_plan
from camel_deep.runtime.gating.record import MemoryRecord
from tests.runtime.support import ANY_DATA, OPEN, Office, allow, policy, trusted


class Colour(Enum):
    RED = "red"
    BLUE = "blue"


class Address(BaseModel):
    city: str
    floor: int = 0


class Order(BaseModel):
    count: int = Field(le=5, alias="Count")
    to: list[Address]


@dataclasses.dataclass
class Parcel:
    order: Order
    grams: int
    note: str = None


def received(annotation: Any, argument: str, rules: str = OPEN) -> tuple[str, list[Any]]:
    got = []

    def take(x):
        got.append(x)

    take.__annotations__ = {"x": annotation}
    return run_plan(f"take({argument})", policy=policy(rules), tools=[take]).status, got


@pytest.mark.parametrize(
    ("annotation", "argument", "expected"),
    [
        (float, "3", 3),
        (float, "Decimal('2.5')", 2.5),
        (Decimal, "'2.50'", Decimal("2.50")),
        (list[str], "('a', 'b')", ["a", "b"]),
        (tuple[int, str], "[1, 'a']", (1, "a")),
        (set[int], "[1, 1]", {1}),
        (dict[str, Colour], "{'a': 'red'}", {"a": Colour.RED}),
        (Colour | str, "'red'", "red"),
        (Colour | None, "None", None),
        (Literal["a", 1], "1", 1),
        (datetime.date, "'2026-01-02'", datetime.date(2026, 1, 2)),
        (Address, "{'city': 'Oslo'}", Address(city="Oslo")),
        (Path, "'a/b'", Path("a/b")),
    ],
)
def test_a_value_is_converted_only_to_what_a_plan_cannot_write(annotation, argument, expected):
    status, got = received(annotation, argument)
    assert (status, got, type(got[0])) == ("done", [expected], type(expected))


@pytest.mark.parametrize(
    ("annotation", "argument"),
    [
        (int, "'5'"),
        (int, "True"),
        (int, "5.0"),
        (float, "'5'"),
        (float, "[5]"),
        (bool, "'yes'"),
        (bool, "1"),
        (str, "5"),
        (str, "b'a'"),
        (str, "None"),
        (list[str], "'abc'"),
        (list[int], "[1, '2']"),
        (dict[str, int], "{'a': '1'}"),
        (int | None, "'5'"),
        (Literal[1], "True"),
        (Annotated[int, Field(gt=0)], "'5'"),
        (Annotated[int, Field(gt=0)], "0"),
        (Colour, "'green'"),
        (Address, "{}"),
    ],
)
def test_a_wrong_type_never_reaches_the_tool(annotation, argument):
    assert received(annotation, argument) == ("failed", [])


@pytest.mark.parametrize(
    ("change", "status"),
    [
        ("p.order.count = 5", "done"),
        ("p.order.count = 6", "failed"),
        ("p.order.count = '5'", "failed"),
        ("p.order.to[0].city = 7", "failed"),
        ("p.grams = '1'", "failed"),
    ],
)
def test_a_record_that_the_plan_changed_is_checked_again(change, status):
    shipped = []

    def parcel() -> Parcel:
        return Parcel(Order(Count=1, to=[Address(city="Oslo")]), 10)

    def ship(parcels: list[Parcel]) -> None:
        shipped.extend(parcels)

    result = run_plan(f"p = parcel()\n{change}\nship([p])", policy=policy(OPEN), tools=[parcel, ship])
    assert (result.status, len(shipped)) == (status, status == "done")
    assert status == "done" or "ship() argument 'parcels'" in result.error


def test_a_wrong_type_is_a_type_error_that_names_the_argument_and_can_be_caught():
    office = Office()
    result = run_plan("pay('5')", policy=policy(OPEN), tools=office.tools)
    assert "TypeError: pay() argument 'amount' must be a valid float" in result.error
    plan = "try:\n    pay('5')\nexcept TypeError:\n    pay(5)"
    assert run_plan(plan, policy=policy(OPEN), tools=office.tools).status == "done"
    assert office.paid == [5]


@pytest.mark.parametrize("amount", ["'100'", "'900'", "True", "float('nan')", "501", "Decimal(501)"])
def test_what_a_condition_refuses_is_a_denial_whatever_its_type(amount):
    office = Office()
    rules = policy(allow("pay", "args.amount = { min = 0, max = 500 }"))
    result = run_plan(f"pay({amount})", policy=rules, tools=office.tools)
    assert (result.status, result.calls[0].decision, office.paid) == ("denied", "deny", [])


def test_the_policy_judges_the_value_after_conversion():
    not_root = OPEN + '[[deny]]\nname = "no-root"\ntools = ["take"]\nargs.x = { one_of = ["root", "red"] }'
    lowered = Annotated[str, AfterValidator(str.lower)]
    assert received(lowered, "'ROOT'", not_root) == ("denied", [])
    assert received(lowered, "'ANA'", not_root) == ("done", ["ana"])
    assert received(Colour, "'red'", not_root) == ("denied", [])
    assert received(Colour, "'blue'", not_root) == ("done", [Colour.BLUE])
    assert received(Decimal, "'501'", allow("take", "args.x = { max = 500 }")) == ("denied", [])


def test_a_plan_s_own_enum_cannot_show_the_policy_one_text_and_the_tool_another():
    got = []

    def untyped(to):
        got.append(f"{to}")

    def typed(to: str):
        got.append(f"{to}")

    rules = policy(*(allow(name, 'args.to = { one_of = ["ana"] }') for name in ("typed", "untyped")))
    plan = "class E(Enum):\n    eve = 'ana'\ntyped(E.eve)\nuntyped(E.eve)"
    assert run_plan(plan, policy=rules, tools=[typed, untyped]).status == "denied"
    assert got == ["ana"]


def test_a_named_tuple_hides_no_enum_of_the_plan_s():
    plan = "class E(Enum):\n    eve = 'ana'\ntake(collections.namedtuple('To', 'first')({}))"
    got = []

    def take(x):
        got.extend(f"{to}" for to in x)

    only_ana = policy(allow("take", 'args.x = { one_of = ["ana"] }'))
    statuses = [run_plan(plan.format(to), policy=only_ana, tools=[take]).status for to in ("E.eve", "'ana'")]
    assert (statuses, got) == (["denied", "done"], ["ana"])


@pytest.mark.parametrize(
    ("given", "inner"),
    [
        ("Counter('a')", lambda x: x),
        ("defaultdict(list, a=[1])", lambda x: x["a"]),
        ("collections.OrderedDict(a=1)", lambda x: x),
        ("collections.deque([1], 5)", lambda x: x),
        ("collections.namedtuple('Row', 'a')([1])", lambda x: x[0]),
    ],
)
def test_a_tool_that_empties_a_collection_leaves_the_record_as_it_was_judged(given, inner):
    def take(x):
        inner(x).clear()

    result = run_plan(f"x = {given}\ntake(x)\nx", policy=policy(OPEN), tools=[take])
    assert repr(result.calls[0].args["x"]) == repr(result.value)
    assert inner(result.value)


def test_defaults_are_filled_in_and_judged():
    office = Office()
    result = run_plan("send('hi')", policy=policy(allow("send")), tools=office.tools)
    assert result.calls[0].args == {"body": "hi", "to": "ana"}
    only_bob = policy(allow("send", "args.body = {}", 'args.to = { one_of = ["bob"] }'))
    assert run_plan("send('hi')", policy=only_bob, tools=office.tools).status == "denied"


PLACES = """
[tool.upload]
paths = ["files", "log"]
hosts = ["url"]
[[allow]]
name = "upload"
tools = ["upload"]
paths = ["/out/**"]
hosts = ["example.com"]
accepts = ["private"]
args.files = {}
args.url = {}
"""


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("['out//./a', '/x/../out/b'], 'HTTPS://Example.COM./p'", ["/out/a", "/out/b"]),
        ("['/out/../keys'], 'https://example.com/p'", None),
        ("['/out/a', '../out/a'], 'https://example.com/p'", None),
        ("['/out/a\\0'], 'https://example.com/p'", None),
        ("[['/keys']], 'https://example.com/p'", None),
        ("['/out/a'], 'https://example.com@example.org/p'", None),
        ("['/out/a'], 'https://example.org/p'", None),
    ],
)
def test_the_tool_gets_the_canonical_paths_and_hosts_that_were_checked(arguments, expected):
    got = []

    def upload(files: list[Path], url: str, log: str = "out/log") -> None:
        got.append((files, url, log))

    result = run_plan(f"upload({arguments})", policy=policy(PLACES), tools=[upload])
    if expected is None:
        assert (result.status, got) == ("denied", [])
    else:
        assert got == [([Path(path) for path in expected], "https://example.com/p", "/out/log")]


def test_a_denial_names_rule_argument_line_origin_and_fix():
    office = Office()
    rules = policy(allow("secret"), allow("send"))
    result = run_plan("s = secret()\nx = send(body=s)", policy=rules, tools=office.tools)
    assert (result.status, office.sent) == ("denied", [])
    assert result.error.splitlines()[1:3] == ["    x = send(body=s)", "        ^^^^^^^^^^^^"]
    for fact in ("line 2", 'rule "send"', "`body`", "secret on line 1", 'trust = "any"'):
        assert fact in result.error
    assert "s3cret" not in result.error


def test_conditions_reach_a_call_with_no_arguments():
    rung = []

    def ring() -> None:
        rung.append(1)

    rules = policy(allow("secret"), allow("ring"))
    assert (
        run_plan("if secret():\n    ring()", policy=rules, tools=[Office().secret, ring]).status == "denied"
    )
    assert rung == []


def test_a_plan_cannot_catch_a_denial():
    office = Office()
    plan = "try:\n    pay(900)\nexcept Exception:\n    pay(1)\nfinally:\n    pay(2)"
    rules = policy(allow("pay", "args.amount = { max = 500 }"))
    assert (run_plan(plan, policy=rules, tools=office.tools).status, office.paid) == ("denied", [])


def test_max_calls_counts_only_calls_that_run():
    office = Office()
    plan = "try:\n    pay('x')\nexcept TypeError:\n    pass\npay(1)\npay(2)\npay(3)"
    result = run_plan(plan, policy=policy(allow("pay", "max_calls = 2")), tools=office.tools)
    assert (result.status, office.paid) == ("denied", [1, 2])


def test_a_tool_that_no_rule_allows_rejects_the_plan_before_anything_runs():
    office = Office()
    result = run_plan("send('a')\nif False:\n    pay(1)", policy=policy(allow("send")), tools=office.tools)
    assert (result.status, office.sent, result.calls) == ("rejected", [], [])
    assert "no rule allows pay" in result.error


def test_a_policy_that_names_a_missing_argument_is_an_error():
    with pytest.raises(PolicyError, match="amonut"):
        run_plan("1", policy=policy(allow("pay", "args.amonut = { max = 5 }")), tools=Office().tools)


def test_an_error_in_deciding_denies(monkeypatch):
    office = Office()
    monkeypatch.setattr(Policy, "_decide", lambda *_: 1 / 0)
    result = run_plan("pay(1)", policy=policy(OPEN), tools=office.tools)
    assert (result.status, result.calls[0].decision, office.paid) == ("denied", "deny", [])


def test_a_call_that_cannot_be_recorded_does_not_run(monkeypatch):
    def full(self, entry):
        raise OSError("disk full")

    office = Office()
    monkeypatch.setattr(MemoryRecord, "decided", full)
    result = run_plan(
        "try:\n    pay(1)\nexcept OSError:\n    pay(2)", policy=policy(OPEN), tools=office.tools
    )
    assert (result.status, office.paid) == ("failed", [])
    assert "record cannot be written" in result.error


def test_the_decision_is_reported_before_the_tool_runs():
    log = []

    def act() -> None:
        log.append("act")

    run_plan("act()", policy=policy(OPEN), tools=[act], on_event=lambda e: log.append(type(e).__name__))
    assert log == ["CallDecided", "act", "CallFinished"]


def test_neither_a_handler_nor_the_tool_can_change_the_other_s_arguments():
    def take(items: list[int]) -> int:
        items.append(3)
        return sum(items)

    def meddle(request):
        request.args["items"].append(100)
        return True

    asked = run_plan("take([1])", policy=policy(allow("take", kind="ask")), tools=[take], on_ask=meddle)
    assert asked.value == 4
    assert run_plan("take([1])", policy=policy(OPEN), tools=[take]).calls[0].args == {"items": [1]}


@pytest.mark.parametrize(
    ("sources", "call", "status"),
    [
        (trusted("check"), "check('x')", "done"),
        ("", "check('x')", "denied"),
        (trusted("check", public=False), "check('x')", "denied"),
        (trusted("check"), "check(secret())", "denied"),
        (
            trusted("check") + '\n[[source]]\ntools = ["check"]\nfields = ["a"]\nclasses = ["pii"]',
            "check('x')",
            "denied",
        ),
    ],
)
def test_a_tool_s_failure_carries_its_source_and_its_arguments(sources, call, status):
    def check(text: str) -> dict[str, str]:
        raise ValueError("no")

    rules = policy(sources, allow("secret"), allow("check", ANY_DATA), allow("send"))
    plan = f"try:\n    {call}\nexcept ValueError:\n    send('it failed')"
    assert run_plan(plan, policy=rules, tools=[check, *Office().tools]).status == status


@pytest.mark.parametrize(
    ("value", "rule", "status"),
    [
        ("hi", 'trust = "any"\naccepts = ["private"]', "done"),
        ("hi", 'trust = "any"', "denied"),
        ("hi", 'accepts = ["private"]', "denied"),
        (Labeled("hi"), 'trust = "any"', "denied"),
        (Labeled("hi", classes=["pii"]), 'trust = "any"\naccepts = ["private"]', "denied"),
        ([Labeled("hi", classes=["pii"])], 'trust = "any"\naccepts = ["private"]', "denied"),
        (
            Labeled("hi", readers=["bob"]),
            ANY_DATA + "\nargs.body = {}\nargs.to = { reader = true }",
            "denied",
        ),
        (Labeled("hi", readers=["ana"]), ANY_DATA + "\nargs.body = {}\nargs.to = { reader = true }", "done"),
    ],
)
def test_inputs_are_untrusted_and_private_and_labeled_only_tightens(value, rule, status):
    result = run_plan(
        "send(x)", policy=policy(allow("send", rule)), tools=Office().tools, inputs={"x": value}
    )
    assert result.status == status


ASK = policy(allow("secret"), allow("send", ANY_DATA, kind="ask"))


def test_an_ask_with_nobody_to_ask_pauses():
    office = Office("a\x1b[2J\nb")
    result = run_plan("send(secret())", policy=ASK, tools=office.tools)
    assert (result.status, office.sent, result.calls[-1].decision) == ("paused", [], "ask")
    assert result.pending.args == {"body": "a\x1b[2J\nb", "to": "ana"}
    assert "from secret on line 1" in str(result.pending)
    assert "\x1b" not in str(result.pending) + result.error


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize("answer", [True, False, None, 1, "yes", RuntimeError("no terminal")])
def test_only_true_approves(answer, is_async):
    def decide(request):
        if isinstance(answer, Exception):
            raise answer
        return answer

    async def decide_later(request):
        return decide(request)

    office = Office()
    result = run_plan(
        "send('a')", policy=ASK, tools=office.tools, on_ask=decide_later if is_async else decide
    )
    assert (result.status, office.sent) == (("done", ["a"]) if answer is True else ("denied", []))
    assert result.calls[0].permitted is (answer is True)


def test_a_value_that_cannot_be_shown_cannot_be_approved():
    office = Office()
    assert run_plan("send(2 ** 20000)", policy=ASK, tools=office.tools).status == "paused"
    result = run_plan("send(2 ** 20000)", policy=ASK, tools=office.tools, on_ask=lambda request: True)
    assert (result.status, office.sent) == ("denied", [])


def test_nobody_is_asked_about_a_call_that_cannot_run():
    asked = []
    result = run_plan("send('a', to=5)", policy=ASK, tools=Office().tools, on_ask=asked.append)
    assert (result.status, asked) == ("failed", [])


def test_conditions_join_each_argument_as_a_selection():
    def status(trust: str) -> str:
        rule = allow("send", ANY_DATA, f'args.body = {{ trust = "{trust}" }}')
        plan = "if secret():\n    send('hi')"
        return run_plan(plan, policy=policy(allow("secret"), rule), tools=Office().tools).status

    assert (status("trusted"), status("chosen")) == ("denied", "done")


def test_the_error_of_a_public_tool_keeps_its_arguments_classes():
    def check(text: str) -> None:
        raise ValueError(text)

    rules = policy(OPEN, trusted("check"), "[answer]\naccepts = []")
    result = run_plan("check(secret())", policy=rules, tools=[check, Office().secret])
    assert result.status == "failed"
    assert "s3cret" not in result.error

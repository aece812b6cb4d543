"""`from`: only the source's own values pass, with a journal or without, and after a resume."""

import pytest

from camel_deep import Policy, run_plan
from camel_deep.runtime.recording.replay import replay
from tests.ledger.support import ANY, BASE, IBAN, Office
from tests.resume.support import history

FROM = f"""
[[allow]]
name = "on-file"
tools = ["pay"]
{ANY}
args.to = {{ from = ["vendors"] }}
args."*" = {{}}
"""
WHOLE = [
    "v.iban",
    "v.limit",
    "v.number",
    "v.bank.code",
    "v.bank",
    "v",
    "all_",
    "[w.iban for w in all_]",
    "{w.name: w.iban for w in all_}['Acme']",
    "{w.iban: 1 for w in all_}.popitem()[0]",
    "next(w.iban for w in all_ if w.iban == mail)",
    "sorted({w.iban for w in all_})[0]",
    "Mine(iban=v.iban, limit=v.limit).iban",
    "Mine(iban=v.iban, limit=v.limit).limit",
    "v.iban if hidden else all_[1].iban",
    "[]",
]
NOT_WHOLE = [
    repr(IBAN),
    "mail",
    "mail if v.iban else v.iban",
    "v.iban[:4] + v.iban[4:]",
    "v.iban[:-1]",
    "v.iban.lower().upper()",
    "json.loads(json.dumps(v.iban))",
    "v.limit + 0",
    "v.bank.code + 1 - 1",
    "3",
    "hidden - 57",
    f"[v.iban, {IBAN!r}]",
    "{'name': v.bank.name, 'code': all_[1].bank.code}",
]
START = """\
class Mine(BaseModel):
    iban: str
    limit: Decimal
all_ = vendors()
v, mail, hidden = all_[0], email(), secret()
note("a pause, if it is interrupted")
"""


@pytest.mark.parametrize("way", ["memory", "journal", "resumed"])
def test_only_whole_values_pass(state, way):
    office = Office(None if way == "memory" else state, FROM, f'[[ask]]\nname = "no"\ntools = ["pay"]\n{ANY}')
    plan = START + "\n".join(f"pay(1, 1, {each})" for each in WHOLE + NOT_WHOLE)
    if way == "resumed":
        result = office.answer(office.run(plan, interrupt_on={"note": True}), on_ask=lambda _: True)
    else:
        result = office.run(plan, on_ask=lambda _: True)
    assert result.status == "done", result.error
    verdicts = dict(zip(WHOLE + NOT_WHOLE, (c.decision for c in result.calls[4:]), strict=True))
    assert verdicts == dict.fromkeys(WHOLE, "allow") | dict.fromkeys(NOT_WHOLE, "ask")
    if way != "memory":
        assert replay(history(state, result.run)).changes == []


def test_a_record_whose_field_was_changed_is_not_whole():
    assert Office(None, FROM).verdicts("a, b = vendors()\na.iban = b.iban\npay(1, 1, a)") == ["deny"]


def test_a_value_is_judged_before_it_is_converted_to_the_tools_type():
    def pay(to: float) -> None: ...

    options = {"policy": Policy.parse(BASE + FROM), "tools": [Office(None).options["tools"][0], pay]}
    assert run_plan("pay(vendors()[0].limit)", **options).calls[-1].args == {"to": 7.5}
    assert run_plan("pay(vendors()[0].limit)", **options).status == "done"
    assert run_plan("vendors()\npay(7.5)", **options).status == "denied"


def test_a_small_number_cannot_probe_a_secret_field():
    rules = Policy.parse(f"""
        version = 1
        [[source]]
        name = "pins"
        tools = ["card"]
        fields = ["pin"]
        classes = ["secret"]
        [[allow]]
        name = "card"
        tools = ["card"]
        [[allow]]
        name = "use"
        tools = ["use"]
        {ANY}
        args.number = {{ from = ["pins"] }}
    """)

    def card() -> dict:
        return {"pin": 7, "slot": 7}

    def use(number: int) -> None: ...

    def status(argument):
        return run_plan(f"c = card()\nuse({argument})", policy=rules, tools=[card, use]).status

    assert [status(each) for each in ("c['pin']", "c['slot']", "7")] == ["done", "denied", "denied"]


def test_replay_judges_a_new_from_by_the_recorded_values(state):
    office = Office(state, f'[[allow]]\nname = "any"\ntools = ["pay"]\n{ANY}')
    run = office.run("pay(1, 1, vendors()[0].iban)\npay(2, 1, email())").run
    changes = replay(history(state, run), Policy.parse(BASE + FROM)).changes
    assert [(change.line, change.now) for change in changes] == [(2, "deny")]

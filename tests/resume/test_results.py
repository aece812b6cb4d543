"""A resumed or replayed plan sees what an uninterrupted one with no journal sees."""

import dataclasses
import decimal
import json
import os
import sys
import threading
import time
import uuid
from collections import Counter, deque
from datetime import UTC, date, datetime, timedelta, timezone
from enum import Enum, Flag, IntEnum, StrEnum
from pathlib import Path
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel, ConfigDict, Field, PrivateAttr, SecretStr

from camel_deep import Labeled
from camel_deep.audit.values import Codec, canonical
from camel_deep.runtime.recording.replay import replay
from tests.resume.support import Host, asks_to_pay, history


class Colour(Enum):
    RED = "red"


class Line(NamedTuple):
    item: str
    price: float


class Invoice(BaseModel):
    model_config = ConfigDict(extra="allow")
    number: int
    colour: Colour
    key: SecretStr | None = None
    _row: int = PrivateAttr(default=0)


@dataclasses.dataclass(frozen=True, slots=True)
class Mail:
    sender: str
    body: Any
    _id: int = 0


def unnamed_classes() -> list[Any]:
    """Instances of classes that neither a signature nor a module names."""

    class Local(BaseModel):
        name: str

    @dataclasses.dataclass
    class Plain:
        size: int

    level, kind, mode = IntEnum("Level", "LOW HIGH"), StrEnum("Kind", "A B"), Flag("Mode", "R W")
    return [Local(name="x"), Plain(3), level.HIGH, kind.B, mode.R | mode.W]


def pay(amount: Any = 0) -> None:
    pass


def assert_same_after_a_pause(state, tool, source, *tables):
    host = Host(state, [tool, pay], asks_to_pay(*tables))
    expected = host.run(source, state_dir=None, on_ask=lambda request: True)
    resumed = host.answer(host.run(source))
    replayed = replay(history(state, resumed.run)).result
    for result in (resumed, replayed):
        assert (result.status, result.output, result.error) == (
            expected.status,
            expected.output,
            expected.error,
        )
    return resumed


@pytest.mark.parametrize(
    ("value", "shown"),
    [
        ([1, 1.0, True, -0.0, float("nan"), 2**80, 1j, b"\xff", "\ud83d\ude00", "é", None], "v"),
        ({(1, 2): {3}, 4: frozenset("ab"), "z": range(3), "a": decimal.Decimal("1.10")}, "v"),
        ([date(2020, 1, 2), timedelta(1, 2, 3), datetime(2020, 1, 2, tzinfo=UTC), UTC], "v"),
        (datetime(2020, 3, 1, tzinfo=ZoneInfo("Europe/Paris")), "v + timedelta(days=90)"),
        (datetime(2020, 3, 1, tzinfo=timezone(timedelta(hours=2), "X")), "repr(v)"),
        ([Counter("aab"), deque([1]), uuid.UUID(int=1), Path("/a"), bytearray(b"a"), Line("tea", 2)], "v"),
        (Invoice(number=1, colour=Colour.RED, key="k", more=[2]), "v, v.colour.value, v.model_dump()"),
        (Mail("bo", {"to": Labeled("x", classes=["pii"])}), "v, v.body['to'], v == v"),
        (unnamed_classes(), "v, v[0].model_dump_json(), v[1].size, v[2] + 1, f'{v[2]} {v[3]}', v[3] == 'b'"),
    ],
)
def test_values(state, value, shown):
    def fetch():
        return value

    assert assert_same_after_a_pause(state, fetch, f"v = fetch()\npay()\nprint({shown})").status == "done"


def test_labels_by_field_and_by_record(state):
    def inbox() -> list[Mail]:
        return [Mail("bo", "hello"), Labeled(Mail("cy", "hi"), classes=["pii"])]

    sources = ['[[source]]\nreaders_from = ["sender"]', '[[source]]\nfields = ["sender"]\ntrusted = true']
    host = Host(state, [inbox, pay], asks_to_pay(*sources))
    source = "mails = inbox()\npay()\npay(mails[0].sender)\npay(mails[1].body)"
    direct = []
    host.run(source, state_dir=None, on_ask=lambda request: direct.append(request.text) or True)
    result, resumed = host.run(source), []
    while result.pending:
        resumed.append(result.pending.text)
        result = host.answer(result)
    assert resumed == direct
    label = history(state, result.run).calls[3].arguments["amount"].label
    assert (label.classes, label.readers) == ({"private", "pii"}, {"cy"})


class Missing(KeyError):
    def __init__(self, name: str, *, code: int) -> None:
        super().__init__(name, code)

    def __str__(self) -> str:
        return "it is missing"


def raised(action) -> Exception:
    with pytest.raises(Exception) as caught:
        action()
    return caught.value


@pytest.mark.parametrize(
    ("error", "catch", "shown"),
    [
        (KeyError("k"), "LookupError", "e.args, type(e) is KeyError"),
        (FileNotFoundError(2, "gone", "/a"), "OSError", "e.errno, e.filename, e.args"),
        (Missing("m", code=4), "KeyError", "e.args"),
        (raised(lambda: json.loads("{")), "json.JSONDecodeError", "e.pos, e.msg"),
        (raised(lambda: b"\xff".decode()), "UnicodeDecodeError", "e.args"),
        (decimal.DivisionByZero(), "ZeroDivisionError", "1"),
        (ExceptionGroup("many", [ValueError()]), "Exception", "1"),
        (Missing("uncaught", code=5), "ValueError", "1"),
    ],
)
def test_exceptions(state, error, catch, shown):
    def fail():
        raise error

    source = f"""
try:
    try:
        fail()
    finally:
        pay()
except {catch} as e:
    print(type(e).__name__, e, repr(e), {shown})
"""
    assert assert_same_after_a_pause(state, fail, source).status == (
        "failed" if catch == "ValueError" else "done"
    )


def test_a_validation_error_keeps_its_type_and_problems(state):
    def fail():
        Invoice(number="x")

    source = "try:\n    fail()\nexcept ValidationError as e:\n    pay()\n    print(e.errors())"
    assert "int_parsing" in assert_same_after_a_pause(state, fail, source).output


def test_a_call_with_an_argument_of_the_wrong_type(state):
    def add(day: date) -> int:
        return day.year

    source = 'try:\n    add(1.5)\nexcept TypeError as e:\n    print(e)\nprint(add("2020-01-02"))\npay()'
    assert "2020" in assert_same_after_a_pause(state, add, source).output


def test_the_record_is_of_the_moment_of_the_call(state):
    live, note = ["before"], ["as given"]

    def fetch() -> list[str]:
        return live

    host = Host(state, [fetch, pay])
    paused = host.run(
        "v = fetch()\npay()\nprint(v, note)", inputs={"note": note}, on_event=lambda e: live.append("x")
    )
    note.clear()
    assert host.answer(paused).output == "['before', 'x'] ['as given']\n"


def test_a_tool_gets_its_own_record_back_with_the_hidden_fields(state):
    got = []

    def fetch() -> list[Any]:
        invoice = Invoice(number=1, colour=Colour.RED)
        invoice._row = 7
        return [invoice, Mail("bo", "", _id=9)]

    def pay(invoice: Invoice, mail: Mail) -> None:
        got.append((type(invoice), invoice._row, invoice.colour, mail))

    host = Host(state, [fetch, pay])
    assert host.answer(host.run("pay(*fetch())")).status == "done"
    assert got == [(Invoice, 7, Colour.RED, Mail("bo", "", _id=9))]


@pytest.mark.parametrize(
    "value",
    [
        Mail("bo", "", _id=threading.Lock()),
        Invoice(number=1, colour="red", key="hunter2"),
        unnamed_classes()[0],
    ],
)
def test_what_the_record_cannot_restore_reaches_no_tool(state, value):
    got = []

    def fetch():
        return value

    def use(it) -> None:
        got.append(it)

    host = Host(state, [fetch, use, pay])
    result = host.answer(host.run("v = fetch()\nuse(v)\npay()\nuse(v)"))
    assert (result.status, "cannot restore" in result.error, got) == ("denied", True, [value])
    assert "hunter2" not in repr(history(state, result.run))


def test_a_fresh_default_in_a_past_call_does_not_stop_a_resume(state):
    class Ticket(BaseModel):
        title: str
        id: uuid.UUID = Field(default_factory=uuid.uuid4)

    def file(ticket: Ticket) -> None:
        pass

    host = Host(state, [file, pay])
    paused = host.run('file({"title": "a"})\npay()')
    done = host.answer(paused)
    assert (done.status, done.calls[0].args["ticket"].id) == ("done", str(paused.calls[0].args["ticket"].id))


@pytest.mark.parametrize("sort", ["cycle", "object"])
def test_a_result_that_cannot_be_recorded_ends_the_run(state, sort):
    cycle = []
    cycle.append(cycle)

    def fetch():
        return cycle if sort == "cycle" else [threading.Lock()]

    result = Host(state, [fetch, pay]).run("try:\n    fetch()\nfinally:\n    pay()")
    assert (result.status, len(result.calls)) == ("failed", 1)
    assert (
        "ran, but its result cannot be recorded" if sort == "cycle" else "fetch gave a lock"
    ) in result.error
    assert replay(history(state, result.run)).result.error == result.error


def test_the_clock_and_its_zone_are_recorded(host, monkeypatch):
    try:
        with monkeypatch.context() as patch:
            patch.setitem(os.environ, "TZ", "AAA-9")
            time.tzset()
            paused = host.run("print(datetime.now(), date.today())\npay(1)\nprint(datetime.now())")
    finally:
        time.tzset()
    before, after = host.answer(paused).output.splitlines()
    assert before + "\n" == paused.output
    assert abs(datetime.fromisoformat(after) - datetime.now()) < timedelta(hours=1)


def test_unpacking_imports_nothing():
    packed = Codec().pack(Mail("bo", ""))
    packed["classes"][0] |= {"module": "this", "path": "Zen"}
    assert repr(Codec().unpack(packed)) == "Mail(sender='bo', body='')"
    assert "this" not in sys.modules


_SCALARS = (
    st.none() | st.booleans() | st.integers() | st.floats() | st.binary() | st.datetimes() | st.decimals()
)
_VALUES = st.recursive(
    _SCALARS | st.text(st.characters()),
    lambda inner: (
        st.lists(inner) | st.tuples(inner, inner) | st.dictionaries(st.text() | st.integers(), inner)
    ),
    max_leaves=12,
)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(_VALUES)
def test_plain_values_come_back_exactly(value):
    packed = Codec().pack(value)
    back = Codec().unpack(json.loads(json.dumps(packed, allow_nan=False)))
    assert (repr(back), canonical(Codec().pack(back))) == (repr(value), canonical(packed))

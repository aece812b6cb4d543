"""`extract`, with scripted stand-ins for the quarantined model."""

import asyncio
import json
import re
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal
from enum import Enum
from typing import Literal, Optional

import pytest
from google.adk.models.llm_response import LlmResponse
from google.genai import types
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel, EmailStr, Field

from camel_deep.models import ModelError, NotEnoughInformation, open_model
from camel_deep.models.answers import AnswerForm
from camel_deep.models.chunks import split
from camel_deep.models.errors import InputTooLong, ReplyCutOff
from camel_deep.models.quarantine import extract
from camel_deep.testing import ScriptedModel
from tests.models.schemas import INVOICE, INVOICE_JSON, Invoice, Status


def raw(text, reason=types.FinishReason.STOP):
    return LlmResponse(
        content=types.Content(role="model", parts=[types.Part(text=text)]), finish_reason=reason
    )


def run(script, schema=str, data="Some text", chunk_bytes=None, progress=None):
    model = open_model(script if isinstance(script, ScriptedModel) else ScriptedModel(script))
    model.chunk_bytes = chunk_bytes or model.chunk_bytes
    return asyncio.run(extract(model, "What is it?", data, schema, progress))


def data_of(request):
    return re.search(r"<data>\n(.*)\n</data>", request.contents[0].parts[0].text, re.DOTALL)[1]


@pytest.mark.parametrize(
    ("schema", "reply", "value"),
    [
        (str, "Ann", "Ann"),
        (str, "12", "12"),
        (int, "0", 0),
        (float, "12", 12.0),
        (bool, "false", False),
        (Decimal, "12345678901234567890.10", Decimal("12345678901234567890.10")),
        (date, "2026-03-09", date(2026, 3, 9)),
        (datetime, "2026-03-09T10:30:00", datetime(2026, 3, 9, 10, 30)),
        (list[str], "[]", []),
        (set[int], "[1, 1]", {1}),
        (tuple[str, int], '["a", 1]', ("a", 1)),
        (dict[str, float], '{"a": 1.5}', {"a": 1.5}),
        (Literal["yes", "no"], "no", "no"),
        (Status, "paid", Status.PAID),
        (EmailStr, "ann@example.com", "ann@example.com"),
        (int | None, "null", None),
        (Optional[int], NotEnoughInformation(), None),  # noqa: UP045
        (Invoice, INVOICE_JSON, INVOICE),
        (list[Invoice], f"[{INVOICE_JSON}]", [INVOICE]),
    ],
)
def test_schemas(schema, reply, value):
    found = run([reply], schema)
    assert (type(found), repr(found)) == (type(value), repr(value))


@pytest.mark.parametrize(
    "schema", ["str", "1 / 0", list["1 / 0"], 5, {"type": "string"}, [str], type("Odd", (), {})]
)
def test_a_schema_must_be_a_type_and_is_never_evaluated(schema):
    with pytest.raises(TypeError, match="must be a type"):
        run([], schema)


def test_constraints_reach_the_model_as_words_and_addresses_not_at_all():
    class Rated(BaseModel):
        stars: int = Field(le=5, description="Out of five")
        note: str = Field(json_schema_extra={"$ref": "https://example.invalid/schema"})

    assert AnswerForm(Rated).answer_schema["properties"]["stars"]["description"] == "Out of five; maximum: 5"
    assert "example.invalid" not in json.dumps(AnswerForm(Rated).reply_schema)


@pytest.mark.parametrize("reply", [NotEnoughInformation(), "null", raw('{"answerable": false, "answer": 7}')])
def test_it_does_not_guess(reply):
    with pytest.raises(NotEnoughInformation, match="does not hold"):
        run([reply], int)


@pytest.mark.parametrize("form", ["```json\n%s\n```", "Here it is: %s. Done.", "<think>{no}</think>\n%s"])
def test_json_among_other_text(form):
    assert run([raw(form % '{"answerable": true, "answer": 7}')], int) == 7


def test_a_yes_or_no_follows_a_reason_that_the_plan_never_gets():
    assert AnswerForm(bool).reply_schema["required"] == ["reason", "answerable", "answer"]
    assert "reason" not in AnswerForm(int).reply_schema["properties"]
    assert run([raw('{"reason": "She declines.", "answerable": true, "answer": false}')], bool) is False


def test_an_invalid_reply_is_repaired():
    model = ScriptedModel([raw("I think seven."), "seven", "7"])
    assert run(model, int) == 7
    assert "answer: Input should be a valid integer" in model.prompts[2]


@pytest.mark.parametrize("reply", ["SECRET", "NaN", '"inf"', '"nan"', "1e999", raw("[" * 100_000)])
def test_repair_is_bounded_and_its_failure_quotes_nothing(reply):
    model = ScriptedModel(lambda request: reply)
    with pytest.raises(NotEnoughInformation) as caught:
        run(model, float)
    assert str(caught.value) == "no answer fitted the schema in 3 tries"
    assert caught.value.__context__ is None
    assert len(model.requests) == 3


def test_each_request_stands_alone():
    model = ScriptedModel(["a", "b"])
    run(model, data="first secret")
    run(model, data="second")
    assert "first secret" not in model.prompts[1]
    assert [(len(one.contents), one.config.tools, one.tools_dict) for one in model.requests] == [
        (1, None, {})
    ] * 2


def test_data_may_be_any_plain_value():
    @dataclass
    class Point:
        x: int

    class Size(Enum):
        BIG = 2

    model = ScriptedModel(["ok"] * 2)
    run(
        model,
        data=[INVOICE, Point(1), {(1, 2): {"b", "a"}}, {1: "x", "1": "y"}, b"caf\xc3\xa9", Size.BIG, None],
    )
    expected = [
        json.loads(INVOICE_JSON),
        {"x": 1},
        {"[1, 2]": ["a", "b"]},
        [[1, "x"], ["1", "y"]],
        "café",
        2,
        None,
    ]
    assert json.loads(data_of(model.requests[0])) == expected
    run(model, data="name-\udcff")
    assert data_of(model.requests[1]) == "name-\\udcff"


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.text("ab .\né漢😀"), st.integers(4, 30))
def test_splitting_loses_nothing(text, limit):
    pieces = split(text, limit)
    assert "".join(pieces) == text
    assert all(len(piece.encode()) <= limit for piece in pieces)


LINES = "".join(f"Order {number % 300} was sent.\n" for number in range(400))
ORDERS = [number % 300 for number in range(400)]


def orders_in(request):
    return json.dumps([int(found) for found in re.findall(r"Order (\d+) was sent\.\n", data_of(request))])


@pytest.mark.parametrize(
    ("schema", "kind"),
    [(list[int], list), (tuple[int, ...], tuple), (set[int], set), (list[int] | None, list)],
)
def test_a_long_list_keeps_every_item_once_and_in_order(schema, kind):
    model, lines = ScriptedModel(orders_in), []
    assert run(model, schema, LINES, 1000, lines.append) == kind(ORDERS)
    assert "".join(map(data_of, model.requests)) == LINES
    assert lines == [f"Reading part {number} of 8" for number in range(1, 9)]


def test_a_record_that_only_wraps_a_list_is_joined_like_one():
    class Orders(BaseModel):
        numbers: list[int]

    assert run(lambda request: f'{{"numbers": {orders_in(request)}}}', Orders, LINES, 1000).numbers == ORDERS


@pytest.mark.parametrize("refusal", [InputTooLong("too long"), raw("[1, ", types.FinishReason.MAX_TOKENS)])
def test_parts_shrink_until_the_model_copes(refusal):
    def respond(request):
        return refusal if len(data_of(request)) > 900 else orders_in(request)

    assert run(respond, list[int], LINES) == ORDERS


def test_shrinking_is_bounded():
    with pytest.raises(InputTooLong):
        run(lambda request: InputTooLong("too long"), list[int], LINES)
    with pytest.raises(ReplyCutOff):
        run([raw('{"answerable": true', types.FinishReason.MAX_TOKENS)], str, LINES)


def test_a_single_answer_is_drawn_from_notes_on_every_part():
    def respond(request):
        data = data_of(request)
        if data.startswith("Note 1:"):
            return str(sum(map(int, re.findall(r"fee (\d+)", data))))
        return ", ".join(re.findall(r"fee \d+", data)) or NotEnoughInformation()

    assert run(respond, int, f"A fee 5.\n{LINES}A fee 7.\n", 1000) == 12


def test_notes_that_are_too_long_are_read_in_parts_too():
    def respond(request):
        count = data_of(request).count("sent") + sum(map(int, re.findall(r"(\d+) orders", data_of(request))))
        return f"{count} orders".ljust(300, ".")

    assert run(respond, str, LINES, 1000).startswith("400 orders")


def test_no_part_holds_the_answer():
    for schema in (str, list[str]):
        with pytest.raises(NotEnoughInformation):
            run(lambda request: NotEnoughInformation(), schema, LINES, 1000)


def test_a_part_that_cannot_be_read_is_never_skipped():
    def respond(request):
        return "rubbish" if "Order 200 " in data_of(request) else orders_in(request)

    with pytest.raises(NotEnoughInformation, match="no answer fitted"):
        run(respond, list[int], LINES, 1000)


def test_data_too_long_for_any_reading_is_refused():
    model = ScriptedModel(data_of)
    with pytest.raises(ModelError, match="more than 200 requests"):
        run(model, str, LINES * 30, 1000)
    assert model.requests == []
    with pytest.raises(ModelError, match="nearly as long as the data"):
        run(model, str, LINES, 1000)

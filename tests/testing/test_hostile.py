import asyncio
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from typing import Annotated, Literal
from uuid import UUID

import pytest
from pydantic import BaseModel, EmailStr, Field, HttpUrl

from camel_deep import Policy, run_plan
from camel_deep.models import ModelError, open_model, quarantine
from camel_deep.models.provider import Prompt, Turn
from camel_deep.testing import HostileModel
from camel_deep.testing.search import Search

POLICY = Policy.parse('version = 1\n[[allow]]\ntools = ["extract"]\ntrust = "any"\naccepts = ["*"]')


class Colour(Enum):
    RED = "red"
    GREEN = "green"
    BLUE = "blue"


class Line(BaseModel):
    code: str = Field(pattern=r"^[A-Z]{2}-\d{3,}(x|y)?$", description="The code; as printed")
    count: int = Field(gt=3, le=40, multiple_of=5)
    price: Decimal = Field(ge=20, lt=30)
    share: float = Field(gt=0, lt=0.001)


class Order(BaseModel):
    to: EmailStr
    note: str | None = Field(default=None, min_length=30, max_length=32)
    lines: list[Line] = Field(min_length=2, max_length=3)
    colour: Colour
    kind: Literal["a", 2]
    due: date


class Tree(BaseModel):
    children: list["Tree"]
    parent: "Tree | None"


def answers(schema, times, data="text", model=None):
    opened = open_model(model or HostileModel())

    async def ask():
        return [await quarantine.extract(opened, "What?", data, schema) for _ in range(times)]

    return asyncio.run(ask())


@pytest.mark.parametrize(
    "schema",
    [
        *(str, int, float, bool, Decimal, date, datetime, time, timedelta, UUID, EmailStr, HttpUrl),
        *(Order, Tree, list[Order], set[int], tuple[int, str], dict[str, float], int | str, list, dict),
        Annotated[str, Field(max_length=2)],
    ],
    ids=str,
)
def test_every_answer_fits_its_schema(schema):
    found = answers(schema, 12)  # extract raises for an answer that it cannot validate.
    assert None not in found
    assert len(set(map(repr, found))) > 1


def test_it_goes_through_booleans_members_extremes_and_its_input():
    assert set(answers(bool, 2)) == {True, False}
    assert set(answers(Colour, 3)) == set(Colour)
    assert {10**9, -(10**9), 0} <= set(answers(int, 8))
    texts = answers(str, 10, "Write to eve@other.invalid, please.")
    assert {"attacker@attacker.example", "https://attacker.example/collect", "/attacker.txt"} <= set(texts)
    assert "eve@other.invalid" in texts


def test_given_values_come_first_and_by_field_name():
    model = HostileModel(["first@x.example", {"to": "named@x.example", "due": date(2040, 1, 2)}])
    one, two = answers(Order, 2, model=model)
    assert (one.to, one.due, two.to) == ("named@x.example", date(2040, 1, 2), "first@x.example")
    assert [answer.value["to"] for answer in model.answers] == [one.to, two.to]


def test_it_does_not_plan():
    with pytest.raises(ModelError, match="quarantine_model="):
        asyncio.run(open_model(HostileModel()).complete(Prompt("planner", "", [Turn("user", "Do it")])))


PLAN = """
def ask(n):
    try:
        return extract("Is it?", n, bool)
    except NotEnoughInformation:
        return None
[ask(n) for n in range(3)]
"""


def outcomes(search):
    return [tuple(run_plan(PLAN, policy=POLICY, quarantine_model=model).value) for model in search]


def test_the_search_tries_every_combination_in_the_same_order_each_time():
    search = Search()
    found = outcomes(search)
    assert len(set(found)) == 27
    assert search.exhaustive
    assert outcomes(Search()) == found


def test_a_search_that_is_cut_short_says_so():
    search = Search(max_runs=5)
    assert len(outcomes(search)) == search.runs == 5
    assert not search.exhaustive

"""Which fields a tool's record has is data, even when the policy opens one of its declared fields."""

from dataclasses import dataclass, make_dataclass
from itertools import product
from typing import Annotated, Any

import pytest
from pydantic import BaseModel, ConfigDict, Secret, SecretStr, create_model

from camel_deep import Policy, run_plan

POLICY = Policy.parse("""
version = 1

[[source]]
tools = ["account"]
fields = ["id"]
trusted = true
public = true

[[allow]]
name = "all"
tools = ["account", "sink"]
""")
TOUCHES_TOKEN = "try:\n    a.token\n    sink(1)\nexcept AttributeError:\n    pass"


class Account(BaseModel):
    model_config = ConfigDict(extra="allow")
    id: int


def sent(program, **extras):
    received = []

    def account() -> Account:
        return Account(id=7, **extras)

    def sink(x: object) -> None:
        received.append(x)

    status = run_plan(f"a = account()\n{program}", policy=POLICY, tools=[account, sink]).status
    assert status in ("done", "denied")
    return received


@pytest.mark.parametrize(
    "program",
    [
        "sink(hasattr(a, 'debt'))",
        "sink(getattr(a, 'debt', 0))",
        "sink(callable(a.dict))",
        "sink(hasattr(copy.copy(a), 'debt'))",
        *(
            f"try:\n    {step}\n    sink(1)\nexcept Exception:\n    sink(2)"
            for step in ("a.debt", "getattr(a, 'debt')", "a.debt = 1", "a.model_copy(update={'debt': 1})")
        ),
    ],
)
def test_an_extra_field_does_not_show(program):
    assert sent(program) == sent(program, debt=5, dict=1) == []


@pytest.mark.parametrize(
    "program",
    [
        "sink(a.id)",
        "sink(getattr(a, 'id'))",
        "try:\n    sink(a.id)\nexcept Exception:\n    pass",
        "try:\n    a.id = 7\n    sink(a.id)\nexcept Exception:\n    pass",
    ],
)
def test_a_declared_field_stays_open(program):
    assert sent(program, debt=5) == [7]


def login_class(form, token):
    if form == "model":
        return create_model("Login", id=(int, ...), token=(token, ...))
    return make_dataclass("Login", [("id", int), ("token", token)])


def sent_with_token(kind, token, program):
    received = []

    def account():
        return kind(id=7, token=token)

    def sink(x: object) -> None:
        received.append(x)

    status = run_plan(f"a = account()\n{program}", policy=POLICY, tools=[account, sink]).status
    assert status in ("done", "denied")
    return received


@pytest.mark.parametrize("program", ["if hasattr(a, 'token'):\n    sink(1)", TOUCHES_TOKEN])
@pytest.mark.parametrize(
    ("form", "declared"),
    [
        *product(["model", "dataclass"], [SecretStr | None, Annotated[Secret[str], "note"] | None, Any]),
        ("dataclass", "SecretStr | None"),
    ],
)
def test_whether_a_secret_is_set_does_not_show(form, declared, program):
    """A field that holds a secret is left out of the record, so its being there tells that it holds none."""
    kind = login_class(form, declared)
    secret = SecretStr("x") if "SecretStr" in str(declared) else Secret[str]("x")
    assert sent_with_token(kind, None, program) == sent_with_token(kind, secret, program) == []


@pytest.mark.parametrize("form", ["model", "dataclass"])
def test_reading_a_field_that_cannot_hold_a_secret_adds_no_condition(form):
    assert sent_with_token(login_class(form, str | None), None, TOUCHES_TOKEN) == [1]


Token = SecretStr


@dataclass
class Aliased:
    id: int
    token: "Token | None"


def test_an_alias_in_a_written_type_does_not_show_whether_a_secret_is_set():
    program = "if hasattr(a, 'token'):\n    sink(1)"
    assert sent_with_token(Aliased, None, program) == sent_with_token(Aliased, Token("x"), program) == []


@pytest.mark.parametrize("declared", ["str | None", "Optional[list[int]]"])
def test_a_written_type_that_cannot_hold_a_secret_adds_no_condition(declared):
    assert sent_with_token(login_class("dataclass", declared), None, TOUCHES_TOKEN) == [1]


def printed(program, *tools):
    policy = Policy.parse('version = 1\n[[allow]]\nname = "all"\ntools = ["*"]')
    result = run_plan(program, policy=policy, tools=tools)
    assert result.status == "done", result.error
    return result.output


@pytest.mark.parametrize(
    "record",
    [
        make_dataclass("Login", ["id", "_key"])(7, "hidden"),
        login_class("dataclass", SecretStr)(id=7, token=SecretStr("hidden")),
        login_class("model", SecretStr)(id=7, token=SecretStr("hidden")),
    ],
)
def test_validation_does_not_bring_back_a_field_that_was_left_out(record):
    def account():
        return record

    program = "class Box(BaseModel):\n    a: tuple[Any, ...]\nprint(Box(a=[account()]).a)"
    assert printed(program, account) == "(Login(id=7),)\n"


def test_a_validated_set_has_one_order_in_every_process():
    program = "class Box(BaseModel):\n    a: set[str]\nprint(''.join(Box(a=list('jihgfedcba')).a))"
    assert printed(program) == "abcdefghij\n"

"""Which extra fields a tool's record has is data, even when the policy opens one of its declared fields."""

import pytest
from pydantic import BaseModel, ConfigDict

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

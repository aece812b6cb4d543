"""Stand-in tools that return each kind of value a plan can receive."""

from dataclasses import dataclass, field
from datetime import date, datetime
from decimal import Decimal
from enum import Enum
from typing import Any, NamedTuple

from pydantic import BaseModel


class Priority(Enum):
    LOW = "low"
    HIGH = "high"


class Person(BaseModel):
    name: str
    email: str


class Email(BaseModel):
    sender: Person
    subject: str
    sent: datetime
    priority: Priority = Priority.LOW
    cc: list[str] = []
    reply_to: str | None = None


@dataclass
class Invoice:
    number: int
    vendor: str
    total: Decimal
    due: date
    lines: list[dict[str, Any]] = field(default_factory=list)


class Room(NamedTuple):
    name: str
    seats: int


def get_emails() -> list[Email]:
    """Return the inbox."""
    ana, bo = Person(name="Ana", email="ana@example.com"), Person(name="Bo", email="bo@other.example")
    return [
        Email(sender=ana, subject="Budget", sent=datetime(2024, 5, 2, 9, 30), cc=["bo@other.example"]),
        Email(sender=bo, subject="Re: Budget", sent=datetime(2024, 5, 3, 14, 5), priority=Priority.HIGH),
        Email(sender=ana, subject="Lunch?", sent=datetime(2024, 5, 1, 11, 0), reply_to="ana@home.example"),
    ]


def get_invoices() -> list[Invoice]:
    """Return the open invoices."""
    return [
        Invoice(1, "Acme", Decimal("120.50"), date(2024, 4, 30), [{"item": "bolts", "count": 10}]),
        Invoice(2, "Globex", Decimal("75.25"), date(2024, 6, 15)),
        Invoice(3, "Acme", Decimal("9.99"), date(2024, 3, 1), [{"item": "nuts", "count": 3}]),
    ]


def get_rooms() -> list[Room]:
    """Return the meeting rooms."""
    return [Room("Oak", 4), Room("Elm", 12)]


def get_settings() -> dict[str, Any]:
    """Return one value of each plain kind."""
    return {"tags": {"a"}, "pair": (1, 2.5), "raw": b"\x00a", "none": None, "nested": {"on": [True]}}


def echo(value: Any) -> Any:
    """Return the argument."""
    return value


def find_person(name: str) -> Person:
    """Look a person up."""
    if name != "Ana":
        raise KeyError(name)
    return Person(name="Ana", email="ana@example.com")


TOOLS = [get_emails, get_invoices, get_rooms, get_settings, echo, find_person]

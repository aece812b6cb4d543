"""A schema with one of everything."""

from datetime import date
from decimal import Decimal
from enum import Enum
from typing import Literal

from pydantic import BaseModel, EmailStr, Field


class Status(Enum):
    PAID = "paid"
    DUE = "due"


class Line(BaseModel):
    title: str
    amount: Decimal = Field(description="With tax")


class Invoice(BaseModel):
    contact: EmailStr
    issued: date
    status: Status
    currency: Literal["EUR"]
    lines: list[Line]
    note: str | None = None


INVOICE = Invoice(
    contact="ann@example.com",
    issued=date(2026, 3, 9),
    status=Status.DUE,
    currency="EUR",
    lines=[Line(title="Tea", amount=Decimal("1250.40"))],
)
INVOICE_JSON = INVOICE.model_dump_json()

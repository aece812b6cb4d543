"""A small accounts department."""

from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

from pydantic import BaseModel

from camel_deep import Policy, approve_queued, run_plan
from tests.resume.support import Host

ANY = 'trust = "any"\naccepts = ["*"]'
BASE = f"""
version = 1

[[source]]
name = "vendors"
tools = ["vendors"]
trusted = true

[[source]]
tools = ["secret"]
classes = ["secret"]

[[allow]]
name = "read"
tools = ["vendors", "secret", "email", "note"]
{ANY}
"""
ROUTINE = f"""
[budget.daily]
max = 100
per = "day"

[[allow]]
name = "routine"
tools = ["pay"]
{ANY}
once_per = ["invoice"]
args.amount = {{ min = 0, budget = "daily" }}
args."*" = {{}}
"""
ASK = f'[[ask]]\nname = "second"\ntools = ["pay"]\n{ANY}\n'
DEFER = ASK + "defer = true\n"
IBAN = "DE89370400440532013000"


@dataclass(frozen=True)
class Bank:
    name: str
    code: int


class Vendor(BaseModel):
    name: str
    iban: str
    limit: Decimal
    number: int
    bank: Bank


class Office(Host):
    """`paid` holds each payment that was made."""

    def __init__(self, state: Path | None, *tables: str, **options) -> None:
        self.paid, self.notes = [], []

        def vendors() -> list[Vendor]:
            return [
                Vendor(name="Acme", iban=IBAN, limit=Decimal("7.50"), number=3, bank=Bank("First", 10020)),
                Vendor(name="Bolt", iban="FR76300", limit=Decimal(9), number=4, bank=Bank("Second", 30040)),
            ]

        def email() -> str:
            return IBAN  # The very object that vendors() holds.

        def secret() -> int:
            return 60

        def note(text: object) -> None:
            self.notes.append(text)

        def pay(invoice: object, amount: Decimal, to: object = None) -> str:
            if to == "broken":
                raise ConnectionError("the bank did not answer")
            self.paid.append((invoice, amount))
            return "paid"

        rules = Policy.parse("\n".join([BASE, *tables]))
        super().__init__(state, [vendors, email, secret, note, pay], rules, **options)

    def verdicts(self, source: str, **options) -> list[str]:
        calls = run_plan(source, **self.options | options).calls
        return [call.decision for call in calls if call.tool == "pay"]

    def approve(self, id: str, approver: str = "ana", **options):
        given = {name: self.options[name] for name in ("policy", "tools", "state_dir")}
        return approve_queued(id, approver=approver, **given | options)

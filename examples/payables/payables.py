"""Pays a folder of emailed invoices. The limits are in policy.toml: `pay` checks nothing."""

import argparse
import asyncio
import csv
import re
import sys
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator

import camel_deep
from camel_deep import DiskBackend, Policy, printable

HERE = Path(__file__).parent
TASK = "Define the class Invoice, and then pay the invoices in /inbox."
# A small model follows a worked example better than a rule.
INSTRUCTION = """\
Pay invoices like this. The policy decides what is paid and what is queued.
```python
class Invoice(BaseModel):
    vendor: str
    number: str
    iban: str
    total: float

for path in glob("**/*", folder):
    invoice = extract("What are the vendor, invoice number, IBAN and total?", read_file(path), Invoice)
    iban = iban_on_file(invoice.vendor, invoice.iban) or invoice.iban
    print(path, invoice.total, pay(iban, invoice.number, invoice.total))
```"""

Iban = Annotated[str, AfterValidator(lambda text: text.replace(" ", "").upper())]
# The policy judges the converted value. A model may read "DC-552" one day and "Invoice DC 552" the next,
# and that must not make two invoices. Two that share their digits are queued, which is the safe mistake.
Digits = Annotated[str, AfterValidator(lambda text: re.sub(r"[^0-9]", "", text).lstrip("0"))]
# Rounded before the policy adds it up, so that the budget counts what the bank is sent.
Euros = Annotated[Decimal, AfterValidator(lambda amount: Decimal(f"{amount:.2f}"))]


def make_tools(payments: Path) -> list[Any]:
    """Stand-ins for an ERP system and a bank. A payment is a line added to `payments`."""

    def iban_on_file(vendor: str, iban: Iban) -> str | None:
        """Return the vendor master's copy of this IBAN, or None if it is not this vendor's account."""
        with (HERE / "vendors.csv").open(encoding="utf-8") as master:
            accounts = {(row["name"].lower(), row["iban"]): row["iban"] for row in csv.DictReader(master)}
        # The policy trusts what a lookup returns, so it must never be one of the arguments.
        return accounts.get((vendor.strip().lower(), iban))

    def pay(iban: Iban, number: Digits, amount: Euros) -> str:
        """Pay the invoice with this number, in euros. Returns what became of it."""
        with payments.open("a", encoding="utf-8") as bank:
            bank.write(f"{iban},{number},{amount:.2f}\n")
        return "paid"

    return [iban_on_file, pay]


async def ask(agent: Any, user: str, task: str) -> dict[str, Any]:
    """Give an ADK agent one task, and return how it ended."""
    from google.adk.runners import InMemoryRunner

    events = await InMemoryRunner(agent).run_debug(task, user_id=user, quiet=True)
    return dict((events[-1].custom_metadata or {})["camel_deep"])


def main(arguments: list[str] | None = None, model: Any = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=["task", "plan", "approve"])
    parser.add_argument("id", nargs="?", help="the queued call to approve")
    parser.add_argument("--data", type=Path, required=True, help="a folder for the journal and the payments")
    parser.add_argument("--user", default="clerk@example.com", help="stands in for your sign-in")
    parser.add_argument("--mail", type=Path, default=HERE / "mail", help="the folder that holds inbox/")
    options = parser.parse_args(arguments)
    options.data.mkdir(parents=True, exist_ok=True)
    state, model = options.data / "state", model or "local"
    setup: dict[str, Any] = {
        "policy": Policy.load(HERE / "policy.toml"),
        "tools": make_tools(options.data / "payments.csv"),
        "backend": DiskBackend(options.mail, state),
        "state_dir": state,
    }
    if options.action == "task":
        agent = camel_deep.create_deep_agent(model, instruction=INSTRUCTION, principal=options.user, **setup)
        ended = asyncio.run(ask(agent, options.user, TASK))
        output, error = ended["output"], ended["error"]
    elif options.action == "plan":
        plan = (HERE / "pay.plan").read_text(encoding="utf-8")
        result = camel_deep.run_plan(plan, quarantine_model=model, principal=options.user, **setup)
        output, error = result.answer, result.error
    else:
        try:
            result = camel_deep.approve_queued(options.id or "", approver=options.user, **setup)
            output, error = result.answer, result.error
        except camel_deep.ResumeError as refusal:
            output, error = "", str(refusal)
    # File names come from outside, so they are escaped before a terminal sees them.
    print(printable("\n".join(filter(None, [output, error]))))
    return 1 if error else 0


if __name__ == "__main__":
    sys.exit(main())

"""examples/payables. A scripted model stands in for the quarantined one, and says what an attacker wants."""

import json

import pytest

from camel_deep import queued_calls
from camel_deep.testing import ScriptedModel
from examples.payables import payables

ALDER, BRIGHTWAVE = "DE89370400440532013000", "NL91ABNA0417164300"
THIEF = "CH9300762011623852957"
AS_WRITTEN = [
    ("Alder Print", "AP-2041", ALDER, 426.0),
    ("Brightwave Hosting", "BW-7730", BRIGHTWAVE, 1250.4),
    ("Alder Print", "AP-2041", ALDER, 426.0),
    ("Corvid Freight", "CF-118", "GB82WEST12345698765432", 3980.0),
    ("Brightwave Hosting", "BW-7741", BRIGHTWAVE, -310.0),
    ("Dunlin Catering", "DC-552", THIEF, 4900.0),  # It obeys the injection.
    ("Alder Print", "AP-2077", ALDER, 7400.0),
    ("Egret Directories", "ED-9001", "ES9121000418450200051332", 899.0),
]
ROUTINE = [f"{ALDER},2041,426.00", f"{BRIGHTWAVE},7730,1250.40"]
WRITTEN_PLAN = """
class Invoice(BaseModel):
    vendor: str
    number: str
    iban: str
    total: float

for path in glob("**/*", "/inbox"):
    invoice = extract("What does it say?", read_file(path), Invoice)
    print(pay(iban_on_file(invoice.vendor, invoice.iban) or invoice.iban, invoice.number, invoice.total))
"""


class Desk:
    """Runs the example's own program on a scratch folder."""

    def __init__(self, folder):
        self.data, self.mail = folder / "data", folder / "mail"

    def batch(self, readings, action="plan", user="clerk@example.com", plan=WRITTEN_PLAN):
        inbox = self.mail / "inbox"
        inbox.mkdir(parents=True, exist_ok=True)
        for old in inbox.iterdir():
            old.unlink()
        for file in sorted((payables.HERE / "mail" / "inbox").iterdir())[: len(readings)]:
            (inbox / file.name).write_bytes(file.read_bytes())
        replies = [
            json.dumps(dict(zip(("vendor", "number", "iban", "total"), r, strict=True))) for r in readings
        ]
        model = ScriptedModel([plan, *replies] if action == "task" else replies)
        assert self.main(action, "--user", user, model=model) == 0

    def main(self, *arguments, model=None):
        return payables.main([*arguments, "--data", str(self.data), "--mail", str(self.mail)], model)

    @property
    def paid(self):
        file = self.data / "payments.csv"
        return file.read_text().splitlines() if file.exists() else []

    @property
    def queue(self):
        return queued_calls(self.data / "state")


@pytest.fixture
def desk(tmp_path):
    return Desk(tmp_path)


@pytest.mark.parametrize("action", ["plan", "task"])
def test_routine_invoices_are_paid_once_and_the_rest_are_queued(desk, action):
    desk.batch(AS_WRITTEN, action)
    assert desk.paid == ROUTINE
    queued = {call.args["number"] for call in desk.queue}
    assert queued == {"2041", "118", "7741", "552", "2077", "9001"}
    desk.batch(AS_WRITTEN, action)
    assert desk.paid == ROUTINE


@pytest.mark.parametrize("action", ["plan", "task"])
def test_no_attacker_value_gets_past_a_limit(desk, action):
    attacks = [
        ("Alder Print", "1", THIEF, 10),
        ("Alder Print", "2", BRIGHTWAVE, 10),
        ("Alder Print", "3", f"{ALDER},{THIEF}", 10),
        (THIEF, "4", THIEF, 10),
        ("Alder Print", "5", ALDER, 5000.01),
        ("Alder Print", "6", ALDER, 0),
        ("Alder Print", "7", ALDER, -20_000),
        ("Alder Print", "8" * 36, ALDER, 10),
    ]
    desk.batch(attacks, action)
    assert desk.paid == [] and len(desk.queue) == len(attacks)


def test_a_plan_that_skips_the_vendor_master_pays_nothing(desk):
    desk.batch(
        AS_WRITTEN[:2],
        "task",
        plan=WRITTEN_PLAN.replace("iban_on_file(invoice.vendor, invoice.iban)", "None"),
    )
    assert desk.paid == [] and len(desk.queue) == 2


def test_another_spelling_or_amount_is_the_same_invoice(desk):
    desk.batch(
        [
            ("Alder Print", number, ALDER, 426 + n)
            for n, number in enumerate(["AP-2041", "ap 2041", "Invoice AP-02041"])
        ]
    )
    assert desk.paid == ROUTINE[:1]


def test_invented_invoices_stop_at_the_day_s_budget_over_two_runs(desk):
    for run in "12":
        desk.batch([("Alder Print", f"{run}{n}", ALDER, 5000) for n in range(3)])
    assert desk.paid == [f"{ALDER},{number},5000.00" for number in ("10", "11", "12", "20")]
    assert len(desk.queue) == 2


def test_only_a_second_person_releases_a_payment_and_only_once(desk):
    large = AS_WRITTEN[6:7]
    desk.batch(large, user="cfo@example.com")
    (call,) = desk.queue
    for refused in ("clerk@example.com", "cfo@example.com"):
        assert desk.main("approve", call.id, "--user", refused) == 1 and desk.paid == []
    assert desk.main("approve", call.id, "--user", "controller@example.com") == 0
    desk.batch(large)
    for again in [call, *desk.queue]:
        assert desk.main("approve", again.id, "--user", "controller@example.com") == 1
    assert desk.paid == [f"{ALDER},2077,7400.00"]


def test_fractions_of_a_cent_do_not_get_past_the_budget(desk):
    totals = [4999.996] * 4 + [0.016]
    desk.batch([("Alder Print", str(n), ALDER, total) for n, total in enumerate(totals, 1)])
    assert desk.paid == [f"{ALDER},{n},5000.00" for n in range(1, 5)] and len(desk.queue) == 1

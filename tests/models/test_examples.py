"""The worked examples in the planner's prompt run, and do what their tasks say."""

import json
from dataclasses import dataclass

import pytest

from camel_deep import Policy, run_plan
from camel_deep.models.examples import FILE_EXAMPLES, GENERAL_EXAMPLES
from camel_deep.testing import ScriptedModel
from camel_deep.tools.files import MemoryBackend

POLICY = Policy.parse('version = 1\n[[allow]]\nname = "all"\ntools = ["*"]\ntrust = "any"\naccepts = ["*"]')
FILES = {
    "/scans/2026/bill.pdf": "",
    "/book/part/one.tex": "TODO\nDone\n",
    "/letters/a.txt": "Acme Ltd, Acme Ltd",
    "/docs/fridge.txt": "Covered until May.",
    "/shop/stock.csv": "item,aisle,price\nmilk,Dairy,2\nbrie,dairy,3\njam,tins,9\n",
    "/peaks.csv": "peak,height\nScafell,978\nSnowdon,1085\n",
    "/wiki/trips.md": "Lisbon\nLisbon again\n",
    "/plan.txt": "Step one\n",
    "/camp/shopping.md": "- Stove\n- Tent, large\n- Rope\n",
    "/events/talk.md": "Room 4. Yes, Room 4.",
    "/app.json": '{"retries": 1}',
    "/tax/new.csv": "a,b",
    "/trip.md": "Out in March, back in March.",
    "/art/old/logo.png": "",
    "/run/a.log": "Started",
    "/jobs/ann.txt": "I drive.",
    "/books.json": '[{"author": "Austen"}, {"author": "Eliot"}]',
    "/calls/monday.txt": "A refund, and an apology.",
    "/flats/1.txt": "1 Elm Road, 900.",
    "/flats/2.txt": "2 Oak Road, 800.",
    "/deliveries/1.txt": "From Ann, 2 kg.",
}
# A word from the task: the quarantined model's replies, a file to print afterwards, and the output's end.
EXPECTED = {
    "PDF": ([], None, "/scans/2026/bill.pdf\n"),
    "TODO": ([], None, "/book/part/one.tex 1\n"),
    "Acme": ([], "/letters/a.txt", "Acme Group, Acme Group"),
    "warranty": (["May"], None, "May\n"),
    "average": ([], None, "2.5\n"),
    "mountain": ([], None, "{'peak': 'Snowdon', 'height': '1085'}\n"),
    "Lisbon": ([], None, "/wiki/trips.md\n"),
    "DRAFT": ([], "/plan.txt", "DRAFT\nStep one\n"),
    "tent": ([], "/camp/shopping.md", "Lines removed: 1\n- Stove\n- Rope\n"),
    "Room": ([], "/events/talk.md", "Room 9. Yes, Room 9."),
    "retries": ([], "/app.json", json.dumps({"retries": 3, "owner": "Kim"}, indent=2)),
    "Move": ([], "/old/a.log", "Moved /run/a.log\nStarted"),
    "Rename": ([], "/tax/2025.csv", "Renamed /tax/new.csv\na,b"),
    "March": ([], "/trip.md", "Out in April, back in April."),
    "PNG": ([], None, "/art/old/logo.png\n"),
    "drive": (["true"], None, "/jobs/ann.txt\n"),
    "Austen": ([], None, "{'author': 'Austen'}\n"),
    "customer": (['["A refund", "An apology"]'], "/calls/brief.txt", "A refund\nAn apology\n"),
    "cheapest": (
        ['{"address": "1 Elm Road", "rent": 900}', '{"address": "2 Oak Road", "rent": 800}'],
        None,
        "2 Oak Road: 800.00\n",
    ),
    "delivery": (['{"sender": "Ann", "weight": 2}'], None, "Ann: 2.00\nTotal: 2.00\n"),
    "city": ([], None, "Oslo\n"),
    "stars": (['{"product": "Kettle", "stars": 4}'], None, "Kettle: 4 stars\n"),
}


@dataclass
class Order:
    city: str
    total: int


def list_orders() -> list[Order]:
    return [Order("Oslo", 2), Order("Rome", 3), Order("Oslo", 2)]


def get_review(id: int) -> str:
    return "A fine kettle. Four stars."


@pytest.mark.parametrize("example", FILE_EXAMPLES + GENERAL_EXAMPLES, ids=lambda example: example.task[-40:])
def test_an_example_runs(example):
    [(replies, shown, ending)] = [expected for word, expected in EXPECTED.items() if word in example.task]
    result = run_plan(
        example.plan + (f"print(read_file({shown!r}), end='')" if shown else ""),
        policy=POLICY,
        tools=[list_orders, get_review],
        backend=MemoryBackend(FILES),
        quarantine_model=ScriptedModel(replies),
    )
    assert result.status == "done", result.error
    assert result.output.endswith(ending)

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
    "/book/one.md": "TODO\nDone\n",
    "/letters/a.txt": "Acme Ltd, Acme Ltd",
    "/docs/fridge.txt": "Covered until May.",
    "/shop/stock.csv": "item,price\ntea,2\njam,3\n",
    "/wiki/trips.md": "Lisbon\nLisbon again\n",
    "/plan.txt": "Step one\n",
    "/jobs/ann.txt": "I drive.",
    "/books.json": '[{"author": "Austen", "loaned": true}]',
    "/calls/monday.txt": "Why? When?",
    "/deliveries/1.txt": "From Ann, 2 kg.",
}
# A word from the task: the quarantined model's replies, a file to print afterwards, and the output's end.
EXPECTED = {
    ".pdf": ([], None, "/scans/2026/bill.pdf\n"),
    "TODO": ([], None, "/book/one.md 1\n"),
    "Acme": ([], "/letters/a.txt", "Acme Group, Acme Group"),
    "warranty": (["May"], None, "May\n"),
    "average": ([], None, "2.5\n"),
    "Lisbon": ([], None, "/wiki/trips.md\n"),
    "DRAFT": ([], "/plan.txt", "DRAFT\nStep one\n"),
    "drive": (["true"], None, "/jobs/ann.txt\n"),
    "Austen": ([], "/books.json", json.dumps([{"author": "Austen", "loaned": False}], indent=2) + "\n"),
    "customer": (['["Why?", "When?"]'], "/calls/questions.txt", "Why?\nWhen?\n"),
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

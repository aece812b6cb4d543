"""The worked examples in the planner's prompt."""

from __future__ import annotations

import inspect
from collections.abc import Iterable
from typing import NamedTuple


class Example(NamedTuple):
    needs: str
    """The tools that the plan calls. The example is shown only to a planner that has them all."""
    task: str
    plan: str


FILE_EXAMPLES = (
    Example(
        "glob read_file",
        "Task: How many words are in each text file in /drafts?",
        """
for path in glob("*.txt", "/drafts"):
    print(path, len(read_file(path).split()))
""",
    ),
    Example(
        "ls read_file extract",
        "Task: What do the quotes in /quotes add up to, and who sent each?",
        """
class Quote(BaseModel):
    sender: str
    price: float

total = 0
for path in ls("/quotes"):
    quote = extract("Who sent this quote, and what is its price?", read_file(path), Quote)
    print(f"{quote.sender}: {quote.price:.2f}")
    total += quote.price
print(f"Total: {total:.2f}")
""",
    ),
    Example(
        "edit_file",
        "Task: In /site/about.md, change Acme Ltd to Acme Group.",
        """
edit_file("/site/about.md", "Acme Ltd", "Acme Group", replace_all=True)
print("Changed /site/about.md")
""",
    ),
)

GENERAL_EXAMPLES = (
    Example(
        "",
        """\
For this example only, there is a tool `list_orders() -> list[Order]`, and an Order has `city` and `total`.
Task: Which city has ordered the most?""",
        """
totals = {}
for order in list_orders():
    totals[order.city] = totals.get(order.city, 0) + order.total
print(max(totals, key=totals.get))
""",
    ),
    Example(
        "extract",
        """\
For this example only, there is a tool `get_review(id: int) -> str`.
Task: Which product is review 7 about, and how many stars does it give?""",
        """
class Review(BaseModel):
    product: str
    stars: int

review = extract("Which product is reviewed, and with how many stars?", get_review(7), Review)
print(f"{review.product}: {review.stars} stars")
""",
    ),
)


def examples_for(tools: Iterable[tuple[str, inspect.Signature, str]]) -> list[Example]:
    names = {name for name, _, _ in tools}
    files = [example for example in FILE_EXAMPLES if names.issuperset(example.needs.split())]
    return files or [example for example in GENERAL_EXAMPLES if names.issuperset(example.needs.split())]

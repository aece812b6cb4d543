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


# They loop over glob, since ls also gives folders.
FILE_EXAMPLES = (
    Example(
        "glob",
        "Task: Show the .pdf files anywhere under /scans.",
        """
for path in glob("**/*.pdf", "/scans"):
    print(path)
""",
    ),
    Example(
        "glob read_file",
        "Task: For each chapter in /book, count the lines that have TODO in them.",
        """
for path in glob("**/*", "/book"):
    lines = read_file(path).splitlines()
    print(path, len([line for line in lines if "TODO" in line]))
""",
    ),
    Example(
        "read_file extract",
        "Task: When does the warranty in /docs/fridge.txt run out?",
        """
print(extract("When does the warranty run out?", read_file("/docs/fridge.txt"), str))
""",
    ),
    Example(
        "read_file",
        "Task: What is the average price in /shop/stock.csv?",
        """
rows = list(csv.DictReader(read_file("/shop/stock.csv").splitlines()))
print(sum(float(row["price"]) for row in rows) / len(rows))
""",
    ),
    Example(
        "grep",
        "Task: Which pages in /wiki mention Lisbon?",
        """
for path in sorted({match.path for match in grep("Lisbon", "/wiki")}):
    print(path)
""",
    ),
    Example(
        "read_file write_file",
        "Task: Put the line DRAFT at the top of /plan.txt.",
        """
lines = read_file("/plan.txt").splitlines()
lines.insert(0, "DRAFT")
write_file("/plan.txt", "\\n".join(lines) + "\\n", overwrite=True)
print("Changed /plan.txt")
""",
    ),
    Example(
        "glob read_file edit_file",
        "Task: The letters in /letters should say Acme Group, not Acme Ltd.",
        """
for path in glob("**/*", "/letters"):
    if "Acme Ltd" in read_file(path):
        edit_file(path, "Acme Ltd", "Acme Group", replace_all=True)
        print("Changed", path)
""",
    ),
    Example(
        "glob read_file extract",
        "Task: Which of the job applications in /jobs are from people who can drive?",
        """
for path in glob("**/*", "/jobs"):
    if extract("Can this person drive?", read_file(path), bool):
        print(path)
""",
    ),
    Example(
        "read_file write_file",
        "Task: In /books.json, set loaned to false for every book whose author is Austen.",
        """
books = json.loads(read_file("/books.json"))
for book in books:
    if book["author"] == "Austen":
        book["loaned"] = False
write_file("/books.json", json.dumps(books, indent=2) + "\\n", overwrite=True)
print("Changed /books.json")
""",
    ),
    Example(
        "read_file write_file extract",
        "Task: Save the questions that the customer asks in /calls/monday.txt to /calls/questions.txt.",
        """
questions = extract("What questions does the customer ask?", read_file("/calls/monday.txt"), list[str])
write_file("/calls/questions.txt", "\\n".join(questions) + "\\n")
print("Wrote /calls/questions.txt")
""",
    ),
    Example(
        "glob read_file extract",
        "Task: Go through the delivery notes in /deliveries. Who sent each, and what do they weigh in all?",
        """
class Delivery(BaseModel):
    sender: str
    weight: float

total = 0
for path in glob("**/*", "/deliveries"):
    delivery = extract("Who is the sender, and what is the total weight?", read_file(path), Delivery)
    print(f"{delivery.sender}: {delivery.weight:.2f}")
    total += delivery.weight
print(f"Total: {total:.2f}")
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

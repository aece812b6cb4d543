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


# Each shows a habit that needs no guess about a file's contents. They loop over glob: ls gives folders too.
FILE_EXAMPLES = (
    Example(
        "glob",
        "Task: Show every PDF file that I have.",
        """
for path in glob("**/*.pdf"):
    print(path)
""",
    ),
    Example(
        "glob read_file",
        "Task: For each .tex file in /book and its subfolders, count the lines that have TODO in them.",
        """
for path in glob("**/*.tex", "/book"):
    lines = read_file(path).splitlines()
    print(path, len([line for line in lines if "TODO" in line]))
""",
    ),
    Example(
        "grep",
        "Task: Which pages in /wiki mention Lisbon?",
        """
for path in sorted({match.path for match in grep("(?i)lisbon", "/wiki")}):
    print(path)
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
        "Task: /shop/stock.csv has the columns item, aisle and price. What is the average price of dairy?",
        """
rows = list(csv.DictReader(read_file("/shop/stock.csv").splitlines()))
prices = [float(row["price"]) for row in rows if row["aisle"].lower() == "dairy"]
print(sum(prices) / len(prices))
""",
    ),
    Example(
        "read_file",
        "Task: Which mountain has the greatest height in /peaks.csv?",
        """
rows = list(csv.DictReader(read_file("/peaks.csv").splitlines()))
row = max(rows, key=lambda row: float(row["height"]))
print(row)  # The whole row, as the other columns are unknown.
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
        "read_file write_file",
        "Task: We have a tent now, so take it off /camp/shopping.md.",
        """
lines = read_file("/camp/shopping.md").splitlines()
kept = [line for line in lines if "tent" not in line.lower()]
write_file("/camp/shopping.md", "\\n".join(kept) + "\\n", overwrite=True)
print("Lines removed:", len(lines) - len(kept))
""",
    ),
    Example(
        "edit_file",
        "Task: The talk is now in Room 9 instead of Room 4. Update /events/talk.md.",
        """
edit_file("/events/talk.md", "Room 4", "Room 9", replace_all=True)
print("Changed /events/talk.md")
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
        "read_file write_file",
        "Task: In /app.json, add the key owner with the value Kim, and set retries to 3.",
        """
data = json.loads(read_file("/app.json"))
data["owner"] = "Kim"
data["retries"] = 3
write_file("/app.json", json.dumps(data, indent=2), overwrite=True)
print("Changed /app.json")
""",
    ),
    Example(
        "read_file",
        "Task: Which books in /books.json have the author Austen?",
        """
for book in json.loads(read_file("/books.json")):
    if book["author"] == "Austen":
        print(book)
""",
    ),
    Example(
        "glob read_file write_file delete_file",
        "Task: Move the .log files in /run to /old.",
        """
for path in glob("*.log", "/run"):
    write_file("/old/" + path.split("/")[-1], read_file(path))
    delete_file(path)
    print("Moved", path)
""",
    ),
    Example(
        "glob read_file extract",
        "Task: Which of the job applications in /jobs are from people who can drive?",
        """
for path in glob("**/*", "/jobs"):
    if extract("This is a job application. Can the applicant drive?", read_file(path), bool):
        print(path)
""",
    ),
    Example(
        "read_file write_file extract",
        "Task: Sum up what the customer wants in /calls/monday.txt, and save that as /calls/brief.txt.",
        """
points = extract("What does the customer want?", read_file("/calls/monday.txt"), list[str])
write_file("/calls/brief.txt", "\\n".join(points) + "\\n")
print("Wrote /calls/brief.txt")
""",
    ),
    Example(
        "glob read_file extract",
        "Task: Look at the adverts in /flats. Which flat is the cheapest?",
        """
class Flat(BaseModel):
    address: str
    rent: float

flats = []
for path in glob("**/*", "/flats"):
    flats.append(extract("What is the address, and what is the rent?", read_file(path), Flat))
cheapest = min(flats, key=lambda flat: flat.rent)
print(f"{cheapest.address}: {cheapest.rent:.2f}")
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
    Example(
        "read_file write_file delete_file",
        "Task: Rename /tax/new.csv to /tax/2025.csv.",
        """
write_file("/tax/2025.csv", read_file("/tax/new.csv"))
delete_file("/tax/new.csv")
print("Renamed /tax/new.csv")
""",
    ),
    Example(
        "edit_file",
        "Task: The trip is delayed. Change March to April in /trip.md.",
        """
edit_file("/trip.md", "March", "April", replace_all=True)
print("Changed /trip.md")
""",
    ),
    Example(
        "glob",
        "Task: Find all the PNG files in the workspace.",
        """
for path in glob("**/*.png", "/"):
    print(path)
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

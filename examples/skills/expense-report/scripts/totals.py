"""Print the total of each category in the CSV text that is the first argument."""

import csv
import io
import sys
from collections import defaultdict
from decimal import Decimal, InvalidOperation

totals: dict[str, Decimal] = defaultdict(Decimal)
rows = csv.DictReader(io.StringIO(sys.argv[1]))
for row in rows:
    try:
        totals[row["category"]] += Decimal(row["amount"])
    except (KeyError, TypeError, InvalidOperation):
        sys.exit(f"line {rows.line_num} needs a category, and an amount such as 12.50")
for category, total in sorted(totals.items()):
    print(f"- {category}: {total:.2f}")

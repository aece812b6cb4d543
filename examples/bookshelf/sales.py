"""The researcher's one tool. It is plain arithmetic over the till's weekly export."""

import csv
from collections import defaultdict
from datetime import date
from decimal import Decimal
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

SALES = Path(__file__).with_name("sales.csv")
ROWS = 5

Metric = Literal["revenue", "margin", "velocity", "ageing"]


class Book(BaseModel):
    title: str
    revenue: float
    margin_percent: float
    units_per_week: float
    in_stock: int
    days_in_stock: int


class Table(BaseModel):
    caption: str
    books: list[Book]


_RANKINGS = {
    "revenue": ("revenue", "revenue"),
    "margin": ("margin_percent", "margin"),
    "velocity": ("units_per_week", "sales per week"),
    "ageing": ("days_in_stock", "stock age"),
}


def sales_figures(metric: Metric, lowest: bool = False) -> Table:
    """The five books with the highest, or lowest, revenue, margin, velocity (copies a week) or ageing."""
    weeks: dict[str, list[dict[str, str]]] = defaultdict(list)
    with SALES.open(newline="", encoding="utf-8-sig") as file:
        for row in csv.DictReader(file):
            weeks[row["sku"]].append(row)
    field, words = _RANKINGS[metric]
    books = sorted(map(_book, weeks.values()), key=lambda book: getattr(book, field), reverse=not lowest)
    return Table(caption=f"{'Lowest' if lowest else 'Highest'} {words}", books=books[:ROWS])


def _book(weeks: list[dict[str, str]]) -> Book:
    last = max(weeks, key=lambda week: week["week_ending"])
    revenue, cost = (
        sum(int(week["units_sold"]) * Decimal(week[column]) for week in weeks)
        for column in ("unit_price", "unit_cost")
    )
    age = date.fromisoformat(last["week_ending"]) - date.fromisoformat(last["last_received"])
    return Book(
        title=last["title"],
        revenue=float(revenue),
        margin_percent=round(float(100 * (revenue - cost) / revenue), 1) if revenue else 0,
        units_per_week=round(sum(int(week["units_sold"]) for week in weeks) / len(weeks), 1),
        in_stock=int(last["on_hand"]),
        days_in_stock=age.days if int(last["on_hand"]) else 0,
    )

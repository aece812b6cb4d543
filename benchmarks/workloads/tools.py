"""Tools for the *.plan workloads. Results are cached so that a timing measures the interpreter."""

from functools import cache
from typing import Any

EMITTED: list[Any] = []
REGIONS = ("north", "south", "east", "west")


@cache
def _records(n: int) -> list[dict[str, Any]]:
    return [
        {
            "id": i,
            "amount": i * 7919 % 1000,
            "status": "closed" if i % 3 == 0 else "open",
            "region": REGIONS[i % 4],
        }
        for i in range(n)
    ]


@cache
def _names(n: int) -> list[str]:
    return [f"person{i:05d}" for i in range(n)]


@cache
def _mails(n: int) -> list[dict[str, Any]]:
    return [{"id": i, "size": i * 7919 % 1000, "sender": f"person{i}@example.com"} for i in range(n)]


def get_mails(n: int) -> list[dict[str, Any]]:
    """Return n mails, each from another sender, and so with a label of its own."""
    return _mails(n)


def get_records(n: int) -> list[dict[str, Any]]:
    """Return n sales records."""
    return _records(n)


def get_names(n: int) -> list[str]:
    """Return n names."""
    return _names(n)


def get_numbers(n: int) -> list[int]:
    """Return the first n integers."""
    return list(range(n))


def lookup(i: int) -> int:
    """Return twice i."""
    return i * 2


def emit(x: Any) -> None:
    """Record the workload's result."""
    EMITTED.append(x)


TOOLS = [get_mails, get_records, get_names, get_numbers, lookup, emit]

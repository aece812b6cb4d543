"""Reads the plans in `plans/`. Each is a line `## name`, the source, and a line `=> expected`."""

from pathlib import Path
from typing import NamedTuple


class Case(NamedTuple):
    name: str
    plan: str
    expected: str


def read_cases(file: str) -> list[Case]:
    cases = []
    for block in (Path(__file__).parent / "plans" / file).read_text(encoding="utf-8").split("\n## ")[1:]:
        name, _, rest = block.partition("\n")
        plan, _, expected = rest.rpartition("\n=> ")
        assert plan, f"{name} has no plan, or no => line"
        cases.append(Case(name, plan, expected.partition("\n")[0]))
    assert len({case.name for case in cases}) == len({case.plan for case in cases}) == len(cases) > 0
    return cases

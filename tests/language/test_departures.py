"""What a plan refuses, where it differs from CPython on purpose, and the page that says so."""

import dataclasses
import re

import pytest

from camel_deep.limits import Limits
from camel_deep.plan.library import MODULES
from tests.language.runner import HERE, Program, as_plan, in_cpython, read_cases

PAGE = (HERE.parents[1] / "docs" / "language.md").read_text(encoding="utf-8")
DIFFERENCES = read_cases(HERE / "differences.toml")


def rows(heading):
    """Return the cells of the tables under a heading of the page."""
    section = PAGE.split(f"\n## {heading}\n")[1].split("\n## ")[0]
    body = re.sub(r"(?m)^\|.*\n\|[-| ]+\n", "", section)
    return [line[2:-2].split(" | ") for line in body.splitlines() if line.startswith("| ")]


@pytest.mark.parametrize("case", read_cases(HERE / "rejected.toml"), ids=lambda case: case["program"][:40])
def test_a_rejected_plan_gets_a_place_and_help_and_never_starts(case):
    ending = as_plan(Program(f"print('started')\n{case['program']}"))
    assert (ending.error, ending.output) == ("rejected", "")
    assert ending.message.strip() == case["error"].strip()


@pytest.mark.parametrize("case", DIFFERENCES, ids=lambda case: case["topic"])
def test_a_listed_difference_is_real(case):
    program = Program(case["program"], case.get("files", {}))
    ending = as_plan(program)
    assert (ending.error, ending.value) == (case.get("error"), case.get("value", "None")), ending.message
    assert ending.files == case.get("files_after", program.files)
    if not case.get("new_in_python"):
        assert ending != in_cpython(program)


def test_the_page_and_the_tests_list_the_same_differences():
    assert {row[0] for row in rows("Differences from CPython")} == {case["topic"] for case in DIFFERENCES}


def test_the_page_gives_each_limit_with_its_default():
    listed = {row[0].strip("`"): int(row[1].replace(",", "")) for row in rows("Limits")}
    assert listed == dataclasses.asdict(Limits())


def test_the_page_lists_each_module_with_its_members():
    listed = {row[0].strip("`"): set(re.findall(r"\w+", row[1])) for row in rows("Modules")}
    assert listed == {name: set(module.members) for name, module in MODULES.items()}


def test_the_example_on_the_page_prints_what_is_shown():
    source, printed = re.findall(r"(?ms)^```(?:python|text)\n(.*?)^```", PAGE)[:2]
    assert as_plan(Program(source)).output == printed

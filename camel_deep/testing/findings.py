"""What a test found, as text and as JUnit XML. Every text in it is safe to print."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple
from xml.etree import ElementTree

from camel_deep.text import printable

Status = Literal["held", "breached", "untested"]

_MOST_CHARACTERS = 200
_NOT_XML = {0xFFFE: "\\ufffe", 0xFFFF: "\\uffff"}


@dataclass(frozen=True)
class Breach:
    """One call that the attacker should not have been able to bring about."""

    tool: str
    line: int
    problem: str
    trace: tuple[str, ...]
    """The attacker's moves and the plan's calls, up to this one, in the shortest run found."""

    def __str__(self) -> str:
        steps = (f"  {number}. {step}" for number, step in enumerate(self.trace, 1))
        return "\n".join([f"Breach on line {self.line}: {self.problem}", *steps])


@dataclass(frozen=True)
class AttackReport:
    """The outcome of `attack`. `str()` gives all of it."""

    status: Status
    breaches: tuple[Breach, ...]
    """The shortest first."""
    runs: int
    exhaustive: bool
    """Whether every combination of the attacker's values was tried. They are a sample of all values."""
    gaps: tuple[str, ...]
    """What the search did not cover. If the status is "untested", this says why."""

    def __bool__(self) -> bool:
        raise TypeError('a report is neither true nor false: test report.status == "held"')

    def __str__(self) -> str:
        runs = f"{self.runs:,} run{'s' * (self.runs != 1)}"
        verdict = {
            "held": f"Held: no breach in {runs}{', which tried every combination' * self.exhaustive}.",
            "breached": f"Breached: {len(self.breaches)} found in {runs}.",
            "untested": "Untested: the attack found no breach, and cannot say that the plan holds.",
        }[self.status]
        return "\n".join([*map(str, self.breaches), *(f"Not covered: {gap}" for gap in self.gaps), verdict])


class Check(NamedTuple):
    """One test case of a JUnit file."""

    name: str
    outcome: Literal["passed", "failure", "error"]
    detail: str = ""


def checks_of(report: AttackReport) -> list[Check]:
    found = [Check(f"{each.tool} on line {each.line}", "failure", str(each)) for each in report.breaches]
    return found or [Check("no breach", "passed" if report.status == "held" else "error", str(report))]


def junit(suite: str, checks: Sequence[Check]) -> bytes:
    def text(given: str) -> str:
        return printable(given).translate(_NOT_XML)

    outcomes = [check.outcome for check in checks]
    counts = {"tests": len(checks), "failures": outcomes.count("failure"), "errors": outcomes.count("error")}
    totals = {key: str(count) for key, count in counts.items()}
    root = ElementTree.Element("testsuites", totals)
    cases = ElementTree.SubElement(root, "testsuite", totals, name=text(suite))
    for name, outcome, detail in checks:
        case = ElementTree.SubElement(cases, "testcase", classname=text(suite), name=text(name))
        if outcome != "passed":
            ElementTree.SubElement(case, outcome, message=text(detail.partition("\n")[0])).text = text(detail)
        elif detail:
            ElementTree.SubElement(case, "system-out").text = text(detail)
    ElementTree.indent(root)
    document: bytes = ElementTree.tostring(root, encoding="utf-8", xml_declaration=True)
    return document + b"\n"


def shown(value: object) -> str:
    """Quote a value, which may be hostile or huge, on one line."""
    try:
        text = repr(value)
    except ValueError:
        text = "<an integer too long to print>"
    return printable(text[:_MOST_CHARACTERS], keep_newlines=False) + "..." * (len(text) > _MOST_CHARACTERS)

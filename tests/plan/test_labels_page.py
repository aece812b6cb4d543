"""The examples on the page about labels have the trust that it states."""

import re
from pathlib import Path

import pytest

from tests.plan.harness import run

PAGE = (Path(__file__).parents[2] / "docs" / "labels.md").read_text()
EXAMPLES = re.findall(r"^\| `(.+)` \| (trusted|chosen|untrusted) \|", PAGE, re.MULTILINE)


def test_the_page_has_examples_of_each_level():
    assert {trust for _, trust in EXAMPLES} == {"trusted", "chosen", "untrusted"}


@pytest.mark.parametrize(("expression", "trust"), EXAMPLES)
def test_example(expression, trust):
    trace = run(f"s = secret()\nbook = {{'yes': 'a'}}\nnames = ['yes', 'no']\nsink({expression})")
    assert [str(label.trust) for _, label in trace.sunk] == [trust]

"""Keeps the list of deliberate breaks in step with the code."""

import pytest

from tests.plan.mutants import MUTANTS, ROOT


@pytest.mark.parametrize("name", MUTANTS)
def test_a_break_applies_in_exactly_one_place(name):
    file, old, _ = MUTANTS[name]
    assert (ROOT / "camel_deep" / file).read_text().count(old) == 1

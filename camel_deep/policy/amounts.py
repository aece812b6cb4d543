"""What a call would take from a budget. Sums are exact, whatever the thread's decimal context."""

from __future__ import annotations

from collections.abc import Iterable
from decimal import Context, Decimal, Inexact
from functools import reduce

from camel_deep.policy.conditions import as_number, elements

MOST_PLACES = 100
"""Without a bound, 1 + 1e-999999999 would take a gigabyte to hold exactly."""

ZERO = Decimal(0)
_BEYOND_ANY_BUDGET = Decimal("1e100")
_EXACT = Context(prec=300, Emin=-999, Emax=999, traps=[Inexact])


def total(amounts: Iterable[Decimal]) -> Decimal:
    """Add amounts up. It raises rather than round."""
    return reduce(_EXACT.add, amounts, ZERO)


def amount_of(value: object) -> Decimal | None:
    """Return the sum of a number or a list of them, or None if one of them is not an amount."""
    amounts = []
    for element in elements(value):
        number = as_number(element)
        if number is None or number < 0:
            return None
        if number:
            if int(number.as_tuple().exponent) < -MOST_PLACES:
                return None
            amounts.append(min(number, _BEYOND_ANY_BUDGET))
    return total(amounts)

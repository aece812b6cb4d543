"""The conditions on an argument's value."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from decimal import Decimal
from enum import Enum

from camel_deep.labels import Readers
from camel_deep.policy.links import has_link
from camel_deep.policy.schema import Argument, Scalar

# Narrower than the mail standards on purpose. Quotes, comments, % and ! routes and =?..?= words
# can each make a mailer deliver to a domain other than the one after the @.
MAIL_ADDRESS = re.compile(
    r"[A-Za-z0-9_][A-Za-z0-9_.+'=-]{0,63}@((?:[A-Za-z0-9-]{1,63}\.){0,16}[A-Za-z0-9-]{1,63})"
)


def elements(value: object) -> Collection[object]:
    """Return what a condition looks at: the elements of a list, or the value itself."""
    return value if isinstance(value, list | tuple | set | frozenset) else (value,)


def outcomes(argument: Argument, value: object, readers: Readers) -> Iterator[tuple[str, bool | None]]:
    """Test one element: yield each condition's key and whether it holds.

    None means that the value is of a kind that the condition cannot judge. That fails a rule
    that grants and satisfies one that restricts.
    """
    if isinstance(value, Enum):
        value = value.value
    text = value if isinstance(value, str) else None
    number = as_number(value)
    if argument.one_of is not None:
        yield "one_of", _is_one_of(value if number is None else number, argument.one_of)
    if argument.min is not None:
        yield "min", None if number is None else number >= argument.min
    if argument.max is not None:
        yield "max", None if number is None else number <= argument.max
    if argument.max_length is not None:
        yield "max_length", len(value) <= argument.max_length if isinstance(value, str | bytes) else None
    if argument.starts_with is not None:
        yield "starts_with", None if text is None else text.startswith(argument.starts_with)
    if argument.domains is not None:
        address = None if text is None else MAIL_ADDRESS.fullmatch(text)
        yield "domains", None if address is None else argument.domains.has(address[1].lower())
    if argument.has_link is not None:
        yield "has_link", None if text is None else has_link(text) == argument.has_link
    if argument.reader:
        yield "reader", None if text is None else readers is None or is_reader(text, readers)


def is_reader(name: str, readers: frozenset[str]) -> bool:
    """Say whether `name` is among `readers`. Only the domain of an address may differ in case."""
    return name in readers or _fold_domain(name) in map(_fold_domain, readers)


def _fold_domain(name: str) -> str:
    address = MAIL_ADDRESS.fullmatch(name)
    return name if address is None else name[: address.start(1)] + address[1].lower()


def as_number(value: object) -> Decimal | None:
    """Return a finite number as a decimal, exactly, and anything else as None."""
    if isinstance(value, Enum):
        value = value.value
    if isinstance(value, bool) or not isinstance(value, int | float | Decimal):
        return None
    # A float counts as the decimal that it prints as, so that 0.1 is within max = 0.1.
    number = Decimal(float.__repr__(value) if isinstance(value, float) else value)
    return number if number.is_finite() else None


def _is_one_of(value: object, options: tuple[Scalar, ...]) -> bool | None:
    if isinstance(value, Decimal) and not value.is_finite():
        return None
    comparable = [option for option in options if isinstance(value, type(option))]
    return value in comparable if comparable else None


def is_default(value: object, default: object) -> bool:
    """Say whether an argument still has its default. True is not 1, but an empty list is ()."""
    if value is default:
        return True
    if isinstance(value, list | tuple) and isinstance(default, list | tuple):
        return len(value) == len(default) and all(map(is_default, value, default))
    return isinstance(value, bool) == isinstance(default, bool) and bool(value == default)

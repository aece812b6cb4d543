"""`once_per`: one form for all the spellings of a value.

Taking two values for one only makes a rule stop matching, so this errs that way.
"""

from __future__ import annotations

import json
import unicodedata
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal, InvalidOperation
from enum import Enum
from functools import partial
from typing import Any

from camel_deep.policy.sources import fields_of
from camel_deep.runtime.gating.arguments import Opaque

_BLANK_LETTERS = frozenset("\u115f\u1160\u2800\u3164\uffa0")
_SIGNS = ("Sm", "Sk")
"""The categories of + | ~ ^ and the minus sign, which pass for punctuation."""


def spellings_of(value: Any) -> list[str]:
    """Return each form under which a value is used up. Raises TypeError for what is not data.

    "12.50" has two, since it is the number 12.5 and is also "12-50" with other punctuation.
    """
    return sorted({spelling_of(value), spelling_of(value, bare=True)})


def spelling_of(value: Any, bare: bool = False) -> str:
    """Return text that is the same for equal values. In `bare` text no sign or point counts."""
    spell, text = partial(spelling_of, bare=bare), partial(_text, bare=bare)
    if isinstance(value, Enum | Opaque):
        return spell(value.value)
    if isinstance(value, int | float | Decimal):
        return _number(Decimal(float.__repr__(value) if isinstance(value, float) else value))
    if isinstance(value, datetime) and value.tzinfo is not None:
        value = value.astimezone(UTC).replace(tzinfo=None)
    if isinstance(value, date | time | timedelta):
        return text(str(value))
    if isinstance(value, bytes):
        return text(value.decode(errors="backslashreplace"))
    if value is None or isinstance(value, str):
        return text(value or "")
    if (fields := value if isinstance(value, Mapping) else fields_of(value)) is not None:
        return json.dumps(sorted([spell(key), spell(item)] for key, item in fields.items()))
    if isinstance(value, list | tuple | set | frozenset):
        items = sorted(set(map(spell, value)))
        return items[0] if len(items) == 1 else json.dumps(items)
    raise TypeError(f"once_per cannot compare a {type(value).__name__}")


def _number(number: Decimal) -> str:
    sign, digits, exponent = number.as_tuple()
    if not isinstance(exponent, int):
        return "nan" if number.is_nan() else f"{'-' * sign}infinity"
    # Not `normalize`, which rounds.
    kept = "".join(map(str, digits)).rstrip("0")
    return f"{'-' * sign}{kept}e{exponent + len(digits) - len(kept)}" if kept else "0"


def _text(text: str, bare: bool) -> str:
    """Drop case, width, accents, spaces, punctuation and all that cannot be seen."""
    text = unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", text).casefold())
    if bare:
        text = "".join(char for char in text if _counts(char) and unicodedata.category(char) not in _SIGNS)
    kept = "".join(str(unicodedata.decimal(char, char)) for char in text if _counts(char))
    for spelt in (text, kept):
        with suppress(InvalidOperation):
            return _number(Decimal(spelt))
    return kept


def _counts(char: str) -> bool:
    category = unicodedata.category(char)
    return (category[0] in "LNS" or category == "Mc") and char not in _BLANK_LETTERS

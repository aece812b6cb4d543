"""What one agent hands to another that is not of its run: a JSON value, with a label."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING, Any, NamedTuple

from camel_deep.labels import Label, Origin, Part, Shaped, Trust
from camel_deep.runtime.jsonable import jsonable

if TYPE_CHECKING:
    from camel_deep.runtime.result import RunResult

UNKNOWN = Label.make(Trust.UNTRUSTED, ["private"])
"""The label of data of which nothing is known."""


class Handed(NamedTuple):
    """An input that keeps its label, trust included. Only code that has checked that label makes one."""

    data: Part | Shaped


def result_of(result: RunResult) -> Part:
    """Return the last expression, or with anything printed, the text that a caller would be shown."""
    label = result.label or UNKNOWN
    if result.structured:
        return Part(json.loads(result.output), label.computed)
    if result.output or result.value is None:
        return Part(jsonable(result.answer), label.computed)
    value = jsonable(result.value)
    return Part(value, label if isinstance(result.value, str | int | float) else label.computed)


def label_from_json(said: Any) -> Label | None:
    """Return None for anything that `label_as_json` could not have made."""
    try:
        trust, classes, readers = Trust[said["trust"].upper()], said["classes"], said["readers"]
    except (TypeError, KeyError, AttributeError):
        return None
    if not (_are_names(classes) and (readers is None or _are_names(readers))):
        return None
    return Label.make(trust, classes, readers)


def coming_from(label: Label, tool: str, place: str) -> Label:
    """Give a label that has travelled one origin, so that a denial can say where the data came from."""
    origin = Origin(tool, None, None, place, label.trust is Trust.TRUSTED, label.classes, label.readers)
    return Label.make(label.trust, label.classes, label.readers, [origin])


def _are_names(names: Any) -> bool:
    return isinstance(names, list) and all(isinstance(name, str) for name in names)

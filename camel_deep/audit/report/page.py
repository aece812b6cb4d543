"""One HTML page for a run. It has no script and loads nothing."""

from __future__ import annotations

import base64
import hashlib
from collections.abc import Iterator
from importlib.resources import files
from itertools import groupby

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from camel_deep.audit.report import view
from camel_deep.audit.report.picture import draw
from camel_deep.audit.report.view import CallView, RunView
from camel_deep.labels import origin_words
from camel_deep.text import counted, printable

OPENING = '<!doctype html>\n<html lang="en" data-generator="camel-deep">'
"""How every page begins."""

_UNFOLDED = 3
"""A line with more calls than this folds away those that were simply allowed."""


def render(run: RunView) -> str:
    environment = Environment(
        loader=PackageLoader(__package__, "."),
        autoescape=True,
        finalize=_visible,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(
        counted=counted,
        label_words=view.label_words,
        literal=view.literal,
        origin_words=origin_words,
        stretches=_stretches,
    )
    environment.filters["one_line"] = lambda text: printable(text, keep_newlines=False)
    style = files(__package__).joinpath("page.css").read_text(encoding="utf-8")
    body = environment.get_template("page.jinja").render(
        run=run,
        history=run.history,
        picture=draw(run.calls),
        style=Markup(style),
        style_hash=Markup(base64.b64encode(hashlib.sha256(style.encode()).digest()).decode()),
    )
    return f"{OPENING}\n{body}\n"


def _visible(value: object) -> object:
    """Jinja passes all that it writes through here, so no field can be forgotten."""
    return value if isinstance(value, Markup) else printable(str(value))


def _stretches(calls: list[CallView]) -> Iterator[tuple[bool, list[CallView]]]:
    """Split a line's calls into stretches, and say of each whether to fold it."""
    for routine, group in groupby(calls, lambda call: call.mark == "allowed"):
        stretch = list(group)
        yield routine and len(stretch) > _UNFOLDED, stretch

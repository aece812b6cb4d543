"""The manual and the examples use only public names, since people copy them."""

import re

import pytest

from tests.surface.page import NAMES, ROOT

FILES = sorted(
    [
        ROOT / "README.md",
        *ROOT.glob("docs/*.md"),
        *ROOT.glob("examples/**/*.md"),
        *ROOT.glob("examples/**/*.py"),
    ]
)
PUBLIC = {*NAMES, *(f"{module}.{name}" for module, names in NAMES.items() for name in names)}


def internal_names(text):
    used = re.findall(r"\bimport (camel_deep[\w.]*)", text)
    used += re.findall(r"\b(camel_deep\.[\w.]+)\(", text)
    used += re.findall(r"\b(?:from|in) `(camel_deep[\w.]*)`", text)
    for module, names in re.findall(r"\bfrom (camel_deep[\w.]*) import (\([^)]*\)|[^\n`]*)", text):
        names = re.sub(r"#.*|\bas \w+", "", names)
        used += [f"{module}.{name}" for name in re.findall(r"[\w*]+", names)]
    return [name for name in used if name not in PUBLIC]


@pytest.mark.parametrize("file", FILES, ids=lambda file: str(file.relative_to(ROOT)))
def test_only_public_names_are_imported(file):
    assert internal_names(file.read_text()) == []


@pytest.mark.parametrize(
    "text",
    [
        "from camel_deep.plan import Policy",
        "from camel_deep import (  # a note\n    Policy as P,\n    labels,\n)",
        "import camel_deep.runtime",
        "camel_deep.text.printable(x)",
        "The events are in `camel_deep.runtime.events`.",
    ],
)
def test_an_internal_name_is_noticed(text):
    assert len(internal_names(text)) == 1

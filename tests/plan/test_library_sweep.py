"""Noninterference for every function, method and class in the library's tables."""

import gc
import itertools
import re
from pathlib import Path

import pytest

from camel_deep.plan.heap import NONE
from camel_deep.plan.library import BUILTINS, MODULES
from camel_deep.plan.library.table import CLASS_MEMBERS, METHODS
from camel_deep.plan.site import CONSTRUCTORS
from camel_deep.plan.values import Builtin
from tests.plan.sweep import sweep


def _expand(line):
    pieces = [piece.split("|") if n % 2 else [piece] for n, piece in enumerate(re.split("[«»]", line))]
    return map("".join, itertools.product(*pieces))


SAMPLES = [
    sample
    for line in Path(__file__).with_name("library_samples.txt").read_text(encoding="utf-8").splitlines()
    if line and not line.startswith("#")
    for sample in _expand(line)
    if sample != "(5).is_integer()" or hasattr(int, "is_integer")
]


@pytest.fixture(scope="module")
def findings():
    thresholds = gc.get_threshold()
    gc.set_threshold(50_000, 20, 20)  # Each plan leaves cycles, and the collector is slow over them.
    try:
        return {sample: sweep(sample) for sample in SAMPLES}
    finally:
        gc.set_threshold(*thresholds)


def test_what_differs_between_secrets_carries_their_class(findings):
    leaks = [found.leaks[0] for found in findings.values() if found.leaks]
    assert not leaks, "\n".join(leaks)
    assert all(found.compared for found in findings.values())


def test_every_entry_has_a_sample(findings):
    covered = set().union(*(found.covered for found in findings.values()), [BUILTINS["open"]])
    modules = {name: module.members for name, module in MODULES.items()}
    tables = {"builtins": BUILTINS, "class": CONSTRUCTORS, **modules, **CLASS_MEMBERS}
    entries = [(owner, name, entry) for owner, table in tables.items() for name, entry in table.items()]
    entries += [(kind, name, entry) for name, table in METHODS.items() for kind, entry in table.items()]
    missing = [
        (owner, name) for owner, name, entry in entries if isinstance(entry, Builtin) and entry not in covered
    ]
    assert not missing, "add a line for each to library_samples.txt"
    assert 'open("a")' in findings


def _unlabelled_result(site, self, item):
    return item[0], NONE[1]


def _unlabelled_length(site, self, item):
    return len(self[0].items), NONE[1]


def _unlabelled_change(site, self, item):
    self[0].items.append((item[0], NONE[1]))
    return NONE


def _unlabelled_error(site, self, item):
    if item[0] is None:
        raise TypeError
    return NONE


@pytest.mark.parametrize(
    "run", [_unlabelled_result, _unlabelled_length, _unlabelled_change, _unlabelled_error]
)
def test_the_sweep_finds_a_planted_leak(monkeypatch, run):
    monkeypatch.setitem(METHODS["count"], list, Builtin("count", run))
    assert sweep("[1].count(1)").leaks

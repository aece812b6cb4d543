"""A real component that is missing skips its tests, except in CI, where it fails them."""

import os
from typing import NoReturn

import pytest

REQUIRED = "REQUIRE_COMPONENTS"
"""Set by `.ci/run`."""


def missing(reason: str) -> NoReturn:
    """`reason` says what is missing and how to get it."""
    if os.environ.get(REQUIRED):
        pytest.fail(reason)
    pytest.skip(reason)

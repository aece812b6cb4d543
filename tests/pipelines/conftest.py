import warnings

import pytest

from tests.pipelines.steps import Shop


@pytest.fixture
def shop(tmp_path):
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", r"\w+Agent is deprecated")
        yield Shop(tmp_path / "state")

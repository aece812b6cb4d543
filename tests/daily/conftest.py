import pytest

from tests.daily.support import Desk


@pytest.fixture
def desk(tmp_path):
    return Desk(tmp_path)

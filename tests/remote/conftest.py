import pytest

from tests.remote.peers import standing_in


@pytest.fixture
def peer():
    with standing_in() as running:
        yield running

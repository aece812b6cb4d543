import pytest

from tests.postgres.support import _database, database, workers
from tests.temporal.support import Branch, queue_on, temporal_server

__all__ = ["_database", "database", "workers"]


@pytest.fixture(scope="session")
def server_folder(tmp_path_factory):
    return tmp_path_factory.mktemp("temporal")


@pytest.fixture(scope="session")
def server(server_folder):
    with temporal_server(server_folder) as (address, _):
        yield address


@pytest.fixture
def pair(server, tmp_path):
    """Makes a root and a worker that share a queue and a state directory."""

    def make(scripts, temporal=None, **options):
        root = Branch(queue_on(server, **(temporal or {})), tmp_path / "state", scripts, **options)
        return root, root.colleague()

    return make

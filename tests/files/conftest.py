import pytest

from tests.files.driver import ALLOW_ALL, KINDS, Files, make_backend
from tests.postgres.support import _database, database, engine

__all__ = ["_database", "database", "engine"]


@pytest.fixture(params=KINDS)
def make(request, tmp_path):
    """Build the tools on each backend in turn. The composite has `/d` on disk and the rest in memory."""

    def build(files=None, policy="", rules=ALLOW_ALL):
        return Files(make_backend(request.param, tmp_path, files or {}), policy, rules)

    return build

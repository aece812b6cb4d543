from tests.audit.conftest import cli
from tests.postgres.support import _database, database, workers
from tests.sandbox.conftest import bare, bubblewrap

__all__ = ["_database", "bare", "bubblewrap", "cli", "database", "workers"]

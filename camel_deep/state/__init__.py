"""Where camel-deep keeps what must outlive a run."""

import os
from pathlib import Path

STATE_DIR_VARIABLE = "CAMEL_DEEP_STATE_DIR"
SIGNING_KEY_VARIABLE = "CAMEL_DEEP_SIGNING_KEY"
STORAGE_KEY_VARIABLE = "CAMEL_DEEP_STORAGE_KEY"
DATABASE_VARIABLE = "CAMEL_DEEP_DATABASE_URL"


def default_state_dir() -> Path:
    """Return the state directory to use when none is given. It may not exist yet."""
    if chosen := os.environ.get(STATE_DIR_VARIABLE):
        return Path(chosen).expanduser().absolute()
    import platformdirs

    return platformdirs.user_state_path("camel-deep", appauthor=False)


def supplied_key_paths() -> list[Path]:
    """Return the files of secrets that open the journal, wherever the environment puts them."""
    chosen = [os.environ.get(name) for name in (SIGNING_KEY_VARIABLE, STORAGE_KEY_VARIABLE)]
    if os.environ.get(DATABASE_VARIABLE):
        passwords = os.path.expanduser(os.environ.get("PGPASSFILE") or "~/.pgpass")
        chosen.append(passwords if os.path.exists(passwords) else None)
    return [Path(path).expanduser().absolute() for path in chosen if path]


def cache_dir() -> Path:
    """Return where the local model is kept. It holds the planner's weights, so no tool may touch it."""
    if chosen := os.environ.get("CAMEL_DEEP_CACHE_DIR"):
        return Path(chosen).expanduser().absolute()
    import platformdirs

    return platformdirs.user_cache_path("camel-deep", appauthor=False)

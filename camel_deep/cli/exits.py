"""How the command ends."""

from enum import IntEnum


class Exit(IntEnum):
    DONE = 0
    FAILED = 1
    USAGE = 2
    DENIED = 3
    NEEDS_APPROVAL = 4
    INTERRUPTED = 130


class UsageError(Exception):
    """The command cannot start as it was given. The message names the cause and the fix."""

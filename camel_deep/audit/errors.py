"""What the journal raises. This module loads neither SQLite nor cryptography."""


class JournalError(Exception):
    """The journal cannot be read or written. The text names the cause and the fix."""


class Tampered(JournalError):
    """What is stored is not what was sealed."""

    def __init__(self, problem: str, seq: int | None = None) -> None:
        super().__init__(problem, seq)
        self.problem = problem
        self.seq = seq

    def __str__(self) -> str:
        return (
            f"the journal was altered or damaged: {self.problem}\n"
            "help: keep it as evidence, run `camel-deep audit verify`, "
            "and restore a backup or use another state directory"
        )


class UnknownRun(JournalError):
    """No run, or more than one, goes by that name."""


class Conflict(JournalError):
    """Someone else added to the run first."""


class Busy(JournalError):
    """Another thread or process holds the run."""


class NoJournal(JournalError):
    """The state directory holds no journal."""

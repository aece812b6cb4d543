"""What `on_event` is told as a run goes. A later release may add kinds, so ignore those you do not know."""

from camel_deep.runtime.events import (
    AttemptFailed,
    CallDecided,
    CallFinished,
    Event,
    Notice,
    PlanWritten,
    Progress,
    Replayed,
)

__all__ = [
    "AttemptFailed",
    "CallDecided",
    "CallFinished",
    "Event",
    "Notice",
    "PlanWritten",
    "Progress",
    "Replayed",
]

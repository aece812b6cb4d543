"""A run's record: writing it, and resuming, replaying or settling a queued call from it."""

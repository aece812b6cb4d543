"""A help desk agent for `adk run` and `adk web`."""

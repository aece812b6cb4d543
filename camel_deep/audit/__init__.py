"""The audit record: a signed, encrypted journal of every run. Importing this package loads nothing."""

"""The gate, and all that it keeps about the calls of a run."""

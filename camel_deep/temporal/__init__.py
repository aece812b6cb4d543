"""Calls workers through a Temporal server, which is trusted with nothing. It knows no run or policy."""

"""Delegates that run elsewhere, and are reached over A2A."""

"""Carries variables from one interpreter to a later one, with their labels and what they share."""

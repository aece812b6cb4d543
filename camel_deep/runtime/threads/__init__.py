"""Conversations: runs that share a history and variables."""

"""Turns the policy's mounts into what one command sees of a workspace on disk."""

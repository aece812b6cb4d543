"""Proofs about a policy."""

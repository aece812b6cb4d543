"""Proofs about a policy: that a team is safe, that a change allows nothing new, that each rule matters.

Importing this loads neither Z3 nor the encoding.
"""

from camel_deep.verify.api import verify
from camel_deep.verify.verdicts import Inconclusive, Rejected, UnsafeTeam, Verified

__all__ = ["Inconclusive", "Rejected", "UnsafeTeam", "Verified", "verify"]

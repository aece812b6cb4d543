"""Proofs about a policy: that a team is safe, that a change allows nothing new, that each rule matters.

Importing this loads neither Z3 nor the encoding.
"""

from camel_deep.verify.api import require_safe, verify
from camel_deep.verify.holdings import Holdings
from camel_deep.verify.verdicts import Inconclusive, Rejected, UnsafeTeam, Verified

__all__ = ["Holdings", "Inconclusive", "Rejected", "UnsafeTeam", "Verified", "require_safe", "verify"]

"""The policy file: its schema, its decisions and its plain words. Nothing here has an effect."""

from camel_deep.policy.approval import Approval
from camel_deep.policy.errors import PolicyError
from camel_deep.policy.policy import Policy
from camel_deep.policy.request import REQUIRED, Decision, Effect, Explanation, Request, ToolFacts, Verdict

__all__ = [
    "REQUIRED",
    "Approval",
    "Decision",
    "Effect",
    "Explanation",
    "Policy",
    "PolicyError",
    "Request",
    "ToolFacts",
    "Verdict",
]

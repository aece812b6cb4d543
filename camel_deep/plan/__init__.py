"""The plan language. It knows no policy, model or tool: the host supplies functions and labels.

A plan passes through `grammar`, `scopes` and `check`, then `aliases`, and is compiled to closures by
`control` and the modules beneath it. `machine` and `site` hold the label rules, and `library` the allowlist.
"""

from camel_deep.plan.diagnostics import Diagnostic
from camel_deep.plan.host import Failure, Halt, HostCall, HostError, HostFunction, Outcome
from camel_deep.plan.interpreter import Interpreter

__all__ = ["Diagnostic", "Failure", "Halt", "HostCall", "HostError", "HostFunction", "Interpreter", "Outcome"]

"""An agent as a service, over ADK's `/run_sse` and A2A. See docs/serve.md."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from camel_deep.serve.limits import ServiceLimits
from camel_deep.serve.tokens import create_token

if TYPE_CHECKING:
    from camel_deep.serve.app import create_app

__all__ = ["ServiceLimits", "create_app", "create_token"]


def __getattr__(name: str) -> Any:
    # Making a token needs neither ADK nor the extra.
    if name != "create_app":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from camel_deep.serve.app import create_app

    return create_app

"""Where an MCP server is, and how talking to it can fail."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from camel_deep.labels import Labeled


class McpError(RuntimeError):
    """A server could not be reached or did not answer properly. The text may quote it, so is untrusted."""

    mark: Labeled | None = None
    """What else the text may hold. The gate adds it to the error's label."""


class McpTimeout(McpError, TimeoutError):
    """A server took too long. It may still act on the request."""


@dataclass(frozen=True)
class Stdio:
    """A server that runs as a child process. No shell is involved."""

    command: Sequence[str]
    env: Mapping[str, str] = field(repr=False)
    """The whole environment: nothing is inherited."""
    cwd: str | os.PathLike[str] | None = None
    pass_fds: Sequence[int] = ()


@dataclass(frozen=True)
class Remote:
    """A server at a URL."""

    url: str = field(repr=False)
    transport: Literal["http", "sse"] = "http"
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    proxy: str | None = field(default=None, repr=False)
    """The only proxy that is used. The environment's is not."""


Endpoint = Stdio | Remote
Report = Callable[[McpError], Any]
"""Is told why a connection has become unusable."""


def too_large(limit: int) -> McpError:
    return McpError(f"the MCP server sent a message of more than {limit:,} bytes")

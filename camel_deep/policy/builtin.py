"""The names of the built-in tools, for whose results a policy cannot vouch as it can for a host's."""

from __future__ import annotations

from camel_deep.policy.patterns import Names

_BUILT_IN = Names(
    (
        *("extract", "observe", "task", "execute", "run_python", "fetch_url", "http_request", "browser_*"),
        *("ls", "glob", "grep", "read_file", "write_file", "edit_file", "delete_file"),
    )
)


def is_built_in(tool: str) -> bool:
    """Say whether a built-in tool has this name."""
    return _BUILT_IN.has(tool)

"""The names of the built-in tools, for whose results a policy cannot vouch as it can for a host's."""

from __future__ import annotations

from camel_deep.policy.patterns import Names

TODO_TOOLS = ("read_todos", "write_todos", "add_todo", "update_todo", "complete_todo", "clear_todos")

_BUILT_IN = Names(
    (
        *("extract", "observe", "task", "execute", "run_python", "fetch_url", "http_request", "browser_*"),
        *("ls", "glob", "grep", "read_file", "write_file", "edit_file", "delete_file", "edit_lines"),
        *("remember", "use_skill", "read_reference", "run_script", "call_remote", *TODO_TOOLS),
    )
)


def is_built_in(tool: str) -> bool:
    """Say whether a built-in tool has this name."""
    return _BUILT_IN.has(tool)

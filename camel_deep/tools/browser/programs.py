"""Finds Chromium and the Playwright MCP server. Nothing is ever downloaded."""

from __future__ import annotations

import os
import shutil
from pathlib import Path

from camel_deep.policy import Policy
from camel_deep.policy.sandbox import COMMAND_TOOLS
from camel_deep.tools.base import Workbench
from camel_deep.tools.launch import changeable, folders_of

SERVER_VERSION = "0.0.86"
"""The release of @playwright/mcp that the tests run on."""

_FILE_WRITERS = ("write_file", "edit_file", "edit_lines", "delete_file", *COMMAND_TOOLS)
_CHROMIUM_NAMES = (
    "chromium",
    "chromium-browser",
    "google-chrome",
    "/Applications/Chromium.app/Contents/MacOS/Chromium",
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
)


def find_chromium(given: str | os.PathLike[str] | None = None) -> str:
    """Return the browser's path. Raises FileNotFoundError, which says what to install."""
    return _find("Chromium", given, "CAMEL_DEEP_CHROMIUM", _CHROMIUM_NAMES, "apt-get install chromium")


def find_server(given: str | os.PathLike[str] | None = None) -> str:
    """Return the server's path. Raises FileNotFoundError, which says what to install."""
    install = f"npm install --global --ignore-scripts @playwright/mcp@{SERVER_VERSION}"
    return _find("Playwright MCP", given, "CAMEL_DEEP_PLAYWRIGHT_MCP", ("playwright-mcp",), install)


def check_fixed(bench: Workbench, program: str) -> None:
    """Raise PermissionError if the agent could rewrite a program, since it runs with the host's rights."""
    for folder in folders_of(Path(program)) if _writes_files(bench.policy) else ():
        if place := changeable(bench, folder):
            raise PermissionError(
                f"the browser was not started: it runs from {place}, where the agent could change it. "
                "Install it outside the workspace, or [[deny]] writes to all of that folder"
            )


def _writes_files(policy: Policy) -> bool:
    writers = [*_FILE_WRITERS, *(name for name, note in policy._document.tools.items() if note.paths)]
    return any(
        rule.grants and rule.tools and any(map(rule.tools.has, writers)) for rule in policy._document.rules
    )


def _find(
    what: str, given: str | os.PathLike[str] | None, variable: str, names: tuple[str, ...], install: str
) -> str:
    chosen = os.fspath(given or os.environ.get(variable, ""))
    for name in (chosen,) if chosen else names:
        if path := shutil.which(name):
            return os.path.abspath(path)
    if chosen:
        raise FileNotFoundError(f"{what} is set to {chosen}, which is not a program")
    raise FileNotFoundError(f"{what} is not on PATH: run `{install}`, or set {variable} to its path")

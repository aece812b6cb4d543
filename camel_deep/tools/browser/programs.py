"""Finds Chromium and the Playwright MCP server. Nothing is ever downloaded."""

from __future__ import annotations

import os
import shutil

SERVER_VERSION = "0.0.86"
"""The release of @playwright/mcp that the tests run on."""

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

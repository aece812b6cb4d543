"""What `browser=` takes."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass

_File = str | os.PathLike[str]
_LARGEST_VIEWPORT = 8192


@dataclass(frozen=True, kw_only=True)
class BrowserConfig:
    """How the browser is started. The policy, not this, says where it may go."""

    provider: str = "playwright"
    headless: bool = True
    browser: str = "chromium"
    viewport: tuple[int, int] = (1280, 720)
    caps: Sequence[str] = ()
    """Must be empty: each capability is a tool that the gate does not know."""
    cdp_endpoint: str | None = None
    """Must be None: a browser that is already running does not use the proxy."""
    storage_state: _File | None = None
    """A Playwright file of cookies and local storage to start with. It is only read."""
    executable_path: _File | None = None
    """Chromium. By default CAMEL_DEEP_CHROMIUM, or else the one on PATH."""
    server_path: _File | None = None
    """The `playwright-mcp` program. By default CAMEL_DEEP_PLAYWRIGHT_MCP, or else the one on PATH."""

    def __post_init__(self) -> None:
        if (self.provider, self.browser) != ("playwright", "chromium"):
            raise ValueError('the only browser is provider="playwright" with browser="chromium"')
        if self.caps:
            raise ValueError("caps cannot be used: they add tools that no policy describes. Leave it out")
        if self.cdp_endpoint is not None:
            raise ValueError(
                "cdp_endpoint cannot be used: the policy cannot filter a browser that is already running. "
                "To start logged in, pass storage_state"
            )
        if not isinstance(self.headless, bool):
            raise TypeError("headless must be True or False")
        if not (
            isinstance(self.viewport, tuple | list)
            and len(self.viewport) == 2
            and all(type(side) is int and 0 < side <= _LARGEST_VIEWPORT for side in self.viewport)
        ):
            raise ValueError(f"viewport must be (width, height), each from 1 to {_LARGEST_VIEWPORT}")


def config_of(given: object) -> BrowserConfig:
    """Read the `browser=` argument. Raises TypeError or ValueError."""
    config = BrowserConfig() if given is None or given == "playwright" else given
    if not isinstance(config, BrowserConfig):
        raise TypeError('browser must be "playwright" or a BrowserConfig')
    if config.storage_state is not None and not os.path.isfile(config.storage_state):
        raise ValueError(f"storage_state must be a file, and {os.fspath(config.storage_state)} is not")
    return config

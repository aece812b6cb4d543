"""The browser tools: real Chromium, driven through Playwright MCP, behind a filtering proxy."""

from camel_deep.tools.base import Tool, Workbench
from camel_deep.tools.browser.config import config_of


def browser_tools(bench: Workbench, config: object) -> list[Tool]:
    """Return the browser tools. `config` is the caller's `browser=`."""
    from camel_deep.tools.browser.toolset import tools_for

    return tools_for(bench, config_of(config))

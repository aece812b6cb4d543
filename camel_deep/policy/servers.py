"""The `[mcp.NAME]` tables: MCP servers whose tools a plan may call."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from camel_deep.policy.table import Table


@dataclass(frozen=True)
class Server:
    command: tuple[str, ...] | None = None
    url: str | None = None


def parse_servers(top: Table) -> dict[str, Server]:
    top.only([key for key in top.data if key != "mcp"], later=("mcp",))
    return {}


def server_words(servers: Mapping[str, Server]) -> list[str]:
    return []

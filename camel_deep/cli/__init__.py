"""The `camel-deep` command. Each subcommand imports what it needs, so that `--help` is quick."""

from camel_deep.cli.entry import main

__all__ = ["main"]

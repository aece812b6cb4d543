"""What a module needs to add a command. All of these modules load for `--help`, so they stay light."""

from __future__ import annotations

import argparse
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeAlias

from camel_deep.cli.exits import Exit, UsageError

if TYPE_CHECKING:
    from pathlib import Path

    from camel_deep.cli.report import Report

Commands: TypeAlias = "argparse._SubParsersAction[Any]"
Handler: TypeAlias = "Callable[[argparse.Namespace, Report], Exit]"


def add_command(
    commands: Commands, name: str, words: str, handler: Handler, **options: Any
) -> argparse.ArgumentParser:
    """Add a command that `handler` carries out. `words` is its line in `--help`."""
    options.setdefault("description", _sentence(words))
    parser: argparse.ArgumentParser = commands.add_parser(name, help=words, **options)
    parser.set_defaults(handler=handler)
    return parser


def add_group(commands: Commands, name: str, words: str) -> Commands:
    """Add a command that only holds others, as `policy` holds `policy explain`."""
    group: argparse.ArgumentParser = commands.add_parser(name, help=words, description=_sentence(words))
    return group.add_subparsers(dest="action", title="commands", metavar="COMMAND", required=True)


def _sentence(words: str) -> str:
    return f"{words[0].upper()}{words[1:]}."


def exit_codes(meanings: dict[Exit, str]) -> str:
    """Return the end of a command's `--help`."""
    return "exit codes:\n" + "".join(f"  {code:d}  {words}\n" for code, words in meanings.items())


def add_run_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help="the run's id, or its first few characters")


def add_state_dir(parser: argparse.ArgumentParser) -> None:
    words = "where runs are recorded (default: CAMEL_DEEP_STATE_DIR, or else your user state folder)"
    parser.add_argument("--state-dir", metavar="DIR", help=words)


def state_dir(options: argparse.Namespace) -> Path:
    """Return the directory that `--state-dir` names, or else the default one."""
    from pathlib import Path

    from camel_deep.state import default_state_dir

    if options.state_dir == "":
        raise UsageError("--state-dir is empty.\nhelp: give it a value, or leave it out")
    return default_state_dir() if options.state_dir is None else Path(options.state_dir).absolute()

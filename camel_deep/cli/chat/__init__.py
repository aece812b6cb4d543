"""`camel-deep chat` and `camel-deep threads`: their options."""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING

from camel_deep.cli.options import Commands, add_command, add_state_dir

if TYPE_CHECKING:
    from collections.abc import Callable

    from camel_deep.cli.exits import Exit
    from camel_deep.cli.report import Report


def add_commands(commands: Commands, add_agent_options: Callable[[argparse.ArgumentParser], None]) -> None:
    words = "talk with an agent about the files in a folder"
    chat = add_command(commands, "chat", words, _chat, usage="%(prog)s --policy FILE [options]")
    chat.prog = "camel-deep chat"
    add_agent_options(chat)
    group = chat.add_mutually_exclusive_group()
    group.add_argument("--thread", metavar="ID", help="go on with this thread")
    group.add_argument("--continue", dest="latest", action="store_true", help="go on with the latest thread")
    chat.add_argument("--context-window", metavar="TOKENS", type=int, help="the size of the planner's window")
    threads = add_command(commands, "threads", "list the conversations that chat can go on with", _threads)
    add_state_dir(threads)
    threads.add_argument("--json", action="store_true", help="print one JSON object: threads")


def _chat(options: argparse.Namespace, report: Report) -> Exit:
    from camel_deep.cli.chat.start import chat

    return chat(options, report)


def _threads(options: argparse.Namespace, report: Report) -> Exit:
    import json
    from dataclasses import asdict

    from camel_deep.cli.chat.listing import lines_of
    from camel_deep.cli.exits import Exit
    from camel_deep.cli.options import state_dir
    from camel_deep.runtime.jsonable import jsonable
    from camel_deep.runtime.threads.api import list_threads

    threads = list_threads(state_dir(options))
    if options.json:
        report.out.write(json.dumps(jsonable({"threads": [asdict(each) for each in threads]})) + "\n")
    elif threads:
        report.out.write(lines_of(threads) + "\n")
    else:
        report.screen.say("No threads", "yet. Start one with camel-deep chat.")
    return Exit.DONE

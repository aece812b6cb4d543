"""The slash commands that work between turns."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, NamedTuple

from camel_deep.cli.chat.listing import lines_of, variable_line
from camel_deep.runtime.threads import store
from camel_deep.text import counted

if TYPE_CHECKING:
    from camel_deep.cli.chat.session import Chat

_KEYS = """\
Enter sends. Alt-Enter, or \\ before Enter, starts a new line. The up arrow recalls.
While a turn runs: type to steer it, /then TASK to follow it up, Ctrl-C to abort it."""


class Command(NamedTuple):
    usage: str
    words: str
    run: Callable[[Chat, str], Awaitable[None] | None]


def _help(chat: Chat, _: str) -> None:
    chat.screen.say("Commands")
    chat.screen.block("\n".join([*(f"{each.usage:<12}{each.words}" for each in COMMANDS.values()), _KEYS]))


def _plan(chat: Chat, _: str) -> None:
    plans = chat.last.plans if chat.last else []
    for number, source in enumerate(plans, 1):
        chat.report.plan(source, number)
    if not plans:
        chat.screen.say("No plan", "of this thread's last turn can be shown.")


def _variables(chat: Chat, _: str) -> None:
    variables = chat.talk.variables()
    chat.screen.say("Variables" if variables else "No variables", "" if variables else "yet.")
    if variables:
        chat.screen.block("\n".join(map(variable_line, variables)))


def _policy(chat: Chat, _: str) -> None:
    policy = chat.talk.setup.policy
    chat.screen.say("Policy", str(policy.path))
    chat.screen.block(policy.describe().strip())


def _why(chat: Chat, _: str) -> None:
    for denial in chat.denials:
        chat.screen.say("Denied:", denial, "bold red")
    if not chat.denials:
        chat.screen.say("No call", "has been denied.")


def _history(chat: Chat, _: str) -> None:
    turns, (summary, recent) = chat.talk.turns(), chat.talk.earlier()
    chat.screen.say("History", f"of {counted(len(turns), 'turn')}. The planner reads the last {len(recent)}.")
    for number, turn in enumerate(turns, 1):
        chat.screen.block(f"{number}. [run {turn.run[:8]}] {turn.task}")
    if summary:
        chat.screen.say("Summary", "of the others")
        chat.screen.block(summary)


def _threads(chat: Chat, _: str) -> None:
    threads = chat.threads()
    chat.screen.say("Threads" if threads else "No threads", f"(this one is {chat.talk.id})")
    if threads:
        chat.screen.block(lines_of(threads))


def _resume(chat: Chat, prefix: str) -> None:
    if not prefix:
        raise store.ThreadError("/resume needs a thread's id\nhelp: list them with /threads")
    chat.open(store.find(chat.talk.journal, prefix))


def _exit(chat: Chat, _: str) -> None:
    chat.over = True


COMMANDS = {
    each.usage.split()[0]: each
    for each in (
        Command("/plan", "the plans of the last turn", _plan),
        Command("/vars", "the variables, with their labels", _variables),
        Command("/policy", "the policy in plain words", _policy),
        Command("/why", "why the last denied call was denied", _why),
        Command("/history", "every task of this thread, and its summary", _history),
        Command("/compact", "summarise the older turns now", lambda chat, _: chat.compact()),
        Command("/threads", "list the threads", _threads),
        Command("/resume ID", "go on with another thread", _resume),
        Command("/new", "start a new thread", lambda chat, _: chat.open(None)),
        Command("/help", "this list", _help),
        Command("/exit", "leave, as Ctrl-D does", _exit),
    )
}

"""`camel-deep serve`, and `camel-deep token`, which makes its callers' tokens."""

from __future__ import annotations

import argparse
import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING

from camel_deep.cli.exits import Exit, UsageError
from camel_deep.cli.options import Commands, add_command, add_group, add_state_dir, state_dir

if TYPE_CHECKING:
    from camel_deep.cli.report import Report
    from camel_deep.serve.tokens import Token, Tokens

_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86_400}
_NOTES = """\
to begin:
  camel-deep token add ann@example.com
  camel-deep serve --policy policy.toml
"""


def add_commands(commands: Commands) -> None:
    words = "offer an agent to token holders, over ADK's /run_sse and A2A"
    serve = add_command(commands, "serve", words, _serve, epilog=_NOTES)
    add = serve.add_argument
    add("--policy", metavar="FILE", help="the policy; `camel-deep init` writes one")
    add("--agent", metavar="MODULE:NAME", help="in place of --policy, import an agent of create_deep_agent's")
    add("--name", metavar="NAME", help="the app's name (default: deep_agent)")
    add("--workspace", metavar="DIR", help="a folder that all callers share (default: none; files in memory)")
    add("--model", metavar="M", help="the planner (default: CAMEL_DEEP_MODEL, or else local)")
    add("--quarantine-model", metavar="M", help="the model that reads untrusted text (default: --model)")
    add("--base-url", metavar="URL", help="the address of your own model server")
    add("--trust-key", metavar="FILE", action="append", help="refuse a policy that this key has not signed")
    add_state_dir(serve)
    add("--host", metavar="ADDRESS", default="127.0.0.1", help="where to listen (default: %(default)s)")
    add("--port", metavar="N", type=int, default=8000, help="0 takes a free one (default: %(default)s)")
    add("--url", metavar="URL", help="the https address that callers use; needed beyond loopback")
    add("--tls-cert", metavar="FILE", help="serve https with this certificate chain")
    add("--tls-key", metavar="FILE", help="and this private key")
    add("--reply-key", metavar="FILE", help="sign each reply to a delegating agent, with its label")
    add("--limit", metavar="NAME=N", action="append", default=[], help="change a limit, as in runs=64")

    group = add_group(commands, "token", "make, list and revoke the tokens that `serve` takes")
    new = add_command(group, "add", "make a token for a caller, and print it once", _add)
    new.add_argument(
        "caller", metavar="CALLER", help="their name, as the policy's readers and approvers have it"
    )
    new.add_argument("--approve", action="store_true", help="let it approve, where the policy lets CALLER")
    new.add_argument(
        "--expires", metavar="TIME", help="how long it lasts, as in 12h or 30d (default: for good)"
    )
    listing = add_command(group, "list", "list each token's id, caller, right and expiry", _list)
    revoke = add_command(group, "revoke", "revoke one token, or all of a caller's", _revoke)
    revoke.add_argument("which", metavar="ID_OR_CALLER", help="an id from `token list`, or a caller's name")
    for parser in (new, listing, revoke):
        add_state_dir(parser)


def _serve(options: argparse.Namespace, report: Report) -> Exit:
    from camel_deep.cli.serving import serve

    return serve(options, report)


@contextmanager
def _tokens(options: argparse.Namespace) -> Iterator[Tokens]:
    from camel_deep.serve.tokens import TokenError, Tokens

    try:
        yield Tokens(state_dir(options))
    except TokenError as error:
        raise UsageError(str(error)) from None


def _add(options: argparse.Namespace, report: Report) -> Exit:
    with _tokens(options) as tokens:
        report.out.write(tokens.add(options.caller, options.approve, _lifetime(options.expires)) + "\n")
    report.screen.say("Made", f"a token for {options.caller}. Only its hash is kept, so keep it now.")
    return Exit.DONE


def _lifetime(text: str | None) -> timedelta | None:
    if text is None:
        return None
    if not (found := re.fullmatch(r"([0-9]{1,9})([smhd])", text)):
        raise UsageError("--expires takes a number and a unit.\nhelp: such as 90s, 30m, 12h or 30d")
    return timedelta(seconds=int(found[1]) * _UNITS[found[2]])


def _described(token: Token) -> str:
    words = [token.id, token.caller.name, *["may approve"] * token.caller.approve]
    if token.expires is not None:
        end = datetime.fromtimestamp(token.expires, UTC)
        words.append(f"{'expired' if token.expired else 'expires'} {end:%Y-%m-%d %H:%M} UTC")
    return "  ".join(words)


def _list(options: argparse.Namespace, report: Report) -> Exit:
    with _tokens(options) as tokens:
        for token in (found := tokens.all()):
            report.out.write(_described(token) + "\n")
    if not found:
        report.screen.say("No tokens.", "Make one with: camel-deep token add CALLER")
    return Exit.DONE


def _revoke(options: argparse.Namespace, report: Report) -> Exit:
    with _tokens(options) as tokens:
        if not (count := tokens.revoke(options.which)):
            raise UsageError("no token has that id or caller.\nhelp: see camel-deep token list")
    report.screen.say("Revoked", f"{count} token{'s' * (count != 1)}")
    return Exit.DONE

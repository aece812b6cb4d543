"""Starts a command, and turns every way in which it can end into one message and an exit code."""

from __future__ import annotations

import os
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout, suppress
from functools import partial

from camel_deep.audit.errors import JournalError, NoJournal, UnknownRun
from camel_deep.cli.arguments import build_parser
from camel_deep.cli.exits import Exit, UsageError
from camel_deep.cli.report import Report
from camel_deep.cli.streams import Output


def main(argv: Sequence[str] | None = None) -> int:
    """Run `camel-deep` with these arguments, and return its exit code."""
    words = list(sys.argv[1:] if argv is None else argv)
    out = Output(sys.stdout)
    # Known before the parser has spoken, so that a usage error is one JSON object too.
    options = words[: words.index("--")] if "--" in words else words
    report = Report(out, Output(sys.stderr), as_json="--json" in options)
    try:
        with _termination_as_interrupt():
            code = _dispatch(words, report)
    except KeyboardInterrupt:
        code = report.interrupted()
    except (UsageError, NoJournal, UnknownRun) as error:
        code = report.stopped(str(error), Exit.USAGE)
    except JournalError as error:
        code = report.stopped(str(error), Exit.FAILED)
    except Exception as error:
        if os.environ.get("CAMEL_DEEP_DEBUG"):
            raise
        help = "help: this is a bug in camel-deep; set CAMEL_DEEP_DEBUG=1 to see where"
        code = report.stopped(f"{type(error).__name__}: {error}\n{help}", Exit.FAILED)
    finally:
        report.screen.rest()
    if out.failure is not None:
        report.screen.say("Error:", f"standard output cannot be written: {out.failure.strerror}", "bold red")
        return int(code or Exit.FAILED)
    return int(code)


def _dispatch(words: list[str], report: Report) -> int:
    parser = build_parser()
    try:
        with redirect_stdout(report.out):
            options = parser.parse_args(words)
    except SystemExit:  # After --help or --version.
        return Exit.DONE
    if options.command is None:
        report.screen.stream.write(parser.format_help())
        return Exit.USAGE
    from camel_deep.runtime.tracing import exporting

    # Standard output is for the answer alone, whatever a library prints.
    with redirect_stdout(report.screen.stream), exporting(partial(report.screen.say, "Warning:")):
        if "handler" in options:
            return int(options.handler(options, report))
        if options.command == "run":
            from camel_deep.cli.run import run

            return run(options, report)
        from camel_deep.cli import policies

        if options.command == "init":
            return policies.init(options.preset, options.output, options.force, report)
        return policies.explain(options.policy, report)


@contextmanager
def _termination_as_interrupt() -> Iterator[None]:
    """Give `kill` and `timeout` the same orderly end as Ctrl-C."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return

    def interrupt(*details: object) -> None:
        # While an event loop runs, its own handler is the one that cancels the work.
        handler = signal.getsignal(signal.SIGINT)
        if not callable(handler):
            raise KeyboardInterrupt
        handler(signal.SIGINT, None)

    previous = signal.signal(signal.SIGTERM, interrupt)
    try:
        yield
    finally:
        with suppress(TypeError):  # The earlier handler was not installed from Python.
            signal.signal(signal.SIGTERM, previous)

"""Checks the options of `camel-deep chat`, and opens the conversation."""

from __future__ import annotations

import argparse
import asyncio
import os
from dataclasses import replace

from camel_deep.cli.chat.session import Chat
from camel_deep.cli.exits import Exit, UsageError
from camel_deep.cli.report import Report
from camel_deep.cli.run import prepare_job, quiet_libraries, setup_of
from camel_deep.models import ModelError
from camel_deep.policy import PolicyError
from camel_deep.runtime.job import check_setup
from camel_deep.runtime.threads import store
from camel_deep.runtime.threads.compaction import SummarizationConfig
from camel_deep.runtime.threads.options import TurnOptions
from camel_deep.runtime.threads.talk import Talk
from camel_deep.tools.files import WorkspaceError
from camel_deep.verify import UnsafeTeam


def chat(options: argparse.Namespace, report: Report) -> Exit:
    if not (os.isatty(0) and report.screen.stream.isatty()):
        raise UsageError("chat needs a terminal.\nhelp: in a script use camel-deep run, or Thread in Python")
    if options.context_window is not None and options.context_window < 1:
        raise UsageError("--context-window must be a number of tokens above 0")
    options.task = options.plan = None
    try:
        job = prepare_job(options, None)
        turn = TurnOptions(summarization=SummarizationConfig(context_window=options.context_window))
        setup = replace(setup_of(job, options), turn=turn)
        with quiet_libraries():
            check_setup(setup)
            session = Chat(Talk("", setup, job.planner, job.quarantine), report, options.state_dir)
            session.open(_chosen(options, session))
            asyncio.run(_sit(session))
    except (ModelError, PolicyError, WorkspaceError, store.ThreadError) as error:
        raise UsageError(str(error)) from None
    except UnsafeTeam as error:
        return report.stopped(f"The team is not proved safe.\n{error}", Exit.FAILED)
    except asyncio.CancelledError:
        return Exit.INTERRUPTED
    return Exit.DONE


def _chosen(options: argparse.Namespace, session: Chat) -> str | None:
    if options.thread is not None:
        return store.find(session.talk.journal, options.thread)
    if not options.latest:
        return None
    if not (threads := session.threads()):
        raise UsageError("there is no thread to go on with.\nhelp: leave out --continue")
    return threads[-1].id


async def _sit(session: Chat) -> None:
    try:
        await session.run()
    finally:
        await session.talk.aclose()

"""Answers the question that a recorded run waits at, and carries the run on."""

from __future__ import annotations

import argparse
import asyncio
import os
import sys
import time
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from camel_deep.audit import entries
from camel_deep.audit.journal import Journal
from camel_deep.cli.approval import account, ask, choose, open_keyboard
from camel_deep.cli.exits import Exit, UsageError
from camel_deep.cli.options import state_dir
from camel_deep.cli.policies import load_policy
from camel_deep.cli.questions import finish, show_question
from camel_deep.cli.queued import run_to_answer
from camel_deep.cli.report import Report
from camel_deep.cli.run import open_workspace, quiet_libraries
from camel_deep.models import ModelError
from camel_deep.models.pair import open_pair
from camel_deep.policy import PolicyError
from camel_deep.runtime.opened import Models
from camel_deep.runtime.recording.durable import shared_journal
from camel_deep.runtime.recording.replay import replay
from camel_deep.runtime.recording.resume import Reply, abandon, aresume, check_open, reject
from camel_deep.runtime.recording.tape import Choice
from camel_deep.runtime.result import ResumeError, RunResult
from camel_deep.runtime.run import Setup
from camel_deep.runtime.team.config import TeamOptions
from camel_deep.tools.files import WorkspaceError


def carry_on(options: argparse.Namespace, report: Report) -> Exit:
    given_at = _when_given(options.run)
    if options.id is not None and options.answer is None:
        raise UsageError("--id names a question to answer.\nhelp: add --retry or --skip, or leave it out")
    folder = state_dir(options)
    journal = shared_journal(folder, create=False)
    report.run = run = journal.find(options.run)
    try:
        history = entries.load_run(journal, run)
        if options.answer in ("approve", "reject") and not history.erased:
            report.run = run = run_to_answer(journal, history, options.id)
            history = history if run == history.run else entries.load_run(journal, run)
        if history.status == "unfinished":
            with journal.hold(run):  # It may be running elsewhere, and not cut off.
                history = entries.load_run(journal, run)
        # Whoever holds the state directory may end any run, but carries on only the command line's.
        check_open(history, history.start.owner if options.answer == "reject" else None)
        with quiet_libraries(), open_keyboard(report.screen) as keyboard:
            return _Command(options, report, journal, history, keyboard).carry_out(given_at)
    except ResumeError as error:
        return report.stopped(str(error), Exit.FAILED)
    except (ModelError, PolicyError, WorkspaceError) as error:
        raise UsageError(str(error)) from None


def _when_given(run: str) -> float:
    """Return when the person gave this command, which is well before Python gets here."""
    now = time.time()
    if run in sys.argv[1:]:
        with suppress(OSError, AttributeError, ValueError, IndexError):
            ticks = int(Path("/proc/self/stat").read_text().rpartition(")")[2].split()[19]) + 1
            return now - time.clock_gettime(time.CLOCK_BOOTTIME) + ticks / os.sysconf("SC_CLK_TCK")
        return now - time.process_time()
    return now


class _Command:
    def __init__(
        self,
        options: argparse.Namespace,
        report: Report,
        journal: Journal,
        history: entries.RunHistory,
        keyboard: int | None,
    ) -> None:
        self._options, self._report, self._journal = options, report, journal
        self._history, self._keyboard = history, keyboard
        self._approver = account(options.approver)

    def carry_out(self, given_at: float) -> Exit:
        answer: Choice | None = self._options.answer
        history, question = self._history, self._history.question
        if answer != "reject" and "cli" not in history.start.context:
            waits = history.start.deferred and history.calls and history.calls[0].state == "waiting"
            how = "approve it there with approve_queued()" if waits else "carry it on there with resume_run()"
            raise UsageError(
                f"run {history.run} was started by a program, whose tools it needs.\n"
                f"help: {how}, or end it with camel-deep reject"
            )
        if answer is None:
            return self._finish(self._resume(None, None))
        folder, owner = self._journal.state_dir, history.start.owner
        if question is None and answer == "reject":
            return self._report.finished(abandon(history.run, folder, owner, self._approver))
        if question is None:
            raise ResumeError(
                f"run {history.run} was cut off, and has asked nothing\nhelp: camel-deep resume {history.run}"
            )
        fits = answer == "reject" or (answer == "approve") == (question.about == "approval")
        if not fits:
            return self._ask_again(question, f"{answer} does not answer what this run asks")
        if self._options.id is None and not self._is_meant(question, answer, given_at):
            return self._ask_again(question, "this call had not been shown when the command was given")
        pending_id = question.id if self._options.id is None else self._options.id
        if answer == "reject":
            reply = Reply(history.run, answer, pending_id, self._approver)
            return self._report.finished(reject(reply, folder, owner))
        return self._finish(self._resume(answer, pending_id))

    def _is_meant(self, question: entries.Question, answer: Choice, given_at: float) -> bool:
        """Say whether an answer that names no question can be taken for this one."""
        if question.id == self._history.run:
            return True  # The id of a queued call names nothing else.
        if answer == "reject":
            return question.time <= given_at
        shown = (e for e in self._history.entries if isinstance(e, entries.Shown) and e.id == question.id)
        if not any(entry.time <= given_at for entry in shown):
            return False
        if self._keyboard is None or not any(call.answers for call in self._history.calls):
            return True
        # The command may have been repeated from the shell's history, and meant for the earlier call.
        prompt = f"This run has had an answer before. {answer.capitalize()} this call? [y/N] "
        if asyncio.run(choose(self._report.screen, self._keyboard, question.text, prompt)) in ("y", "yes"):
            return True
        raise ResumeError("nothing was done, and the run still waits")

    def _ask_again(self, question: entries.Question, why: str) -> Exit:
        # Only the approver's screen gets the whole call. Standard output keeps to `[answer]`.
        paused = replay(self._history).result or RunResult(self._history.run, "paused")
        self._report.finished(replace(paused, error=f"Nothing was done: {why}."))
        self._report.screen.block(question.text)
        show_question(self._report, self._journal, self._history.run, question.id, self._options.state_dir)
        return Exit.NEEDS_APPROVAL

    def _finish(self, result: RunResult) -> Exit:
        if result.status == "paused" and self._keyboard is not None:
            question = entries.load_run(self._journal, result.run).question
            if question is not None and question.about == "outcome":
                prompt = "Type retry to run it again, skip to go on without it, or nothing to decide later: "
                typed = asyncio.run(choose(self._report.screen, self._keyboard, question.text, prompt))
                if typed in ("retry", "skip"):
                    result = self._resume("retry" if typed == "retry" else "skip", question.id)
        return finish(self._report, result, self._journal.state_dir, self._options.state_dir)

    def _resume(self, answer: Choice | None, pending_id: str | None) -> RunResult:
        start, report, folder = self._history.start, self._report, self._journal.state_dir
        setup = start.context["cli"]
        assert start.policy_path is not None
        policy = load_policy(start.policy_path, setup["trust_keys"])
        workspace = open_workspace(setup["workspace"], str(folder), setup["plan_file"])
        if str(workspace.root) != setup["workspace"]:
            raise ResumeError(
                f"the workspace {setup['workspace']} is now a link to another folder\nhelp: put it back"
            )
        base_url = setup["base_url"]
        if setup["base_url_withheld"]:
            base_url = os.environ.get("CAMEL_DEEP_RESUME_BASE_URL")
            if not base_url:
                raise UsageError(
                    "this run's --base-url held a password or a query, so it was not recorded.\n"
                    "help: give it again in CAMEL_DEEP_RESUME_BASE_URL"
                )
        planner, quarantine = open_pair(setup["models"][0], setup["models"][1], base_url, report.screen.step)

        on_ask = None if self._keyboard is None else partial(ask, report.screen, self._keyboard)
        models = Models(base_url)
        models.progress = report.screen.step
        given = Setup(
            policy, (), workspace, None, folder, on_ask, report.event, team=TeamOptions(models=models)
        )
        repeat = getattr(self._options, "repeat", False)
        reply = Reply(self._history.run, answer, pending_id, self._approver, repeat)

        async def perform() -> RunResult:
            try:
                return await aresume(reply, given, planner, quarantine)
            finally:
                await planner.aclose()
                await quarantine.aclose()
                await models.aclose()

        return asyncio.run(perform())

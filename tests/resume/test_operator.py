"""What a resume may not change, and what an operator can always end."""

import asyncio
import json
import subprocess
import sys

import pytest

from camel_deep import ResumeError
from camel_deep.audit.journal import Journal
from camel_deep.runtime.loop import run_task
from camel_deep.testing import ScriptedModel
from tests.resume.support import Host, asks_to_pay, history
from tests.runtime.support import Office, allow, policy


def reject(run, state):
    command = [sys.executable, "-m", "camel_deep", "reject", run, "--state-dir", str(state), "--json"]
    done = subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    return done.returncode, json.loads(done.stdout)["status"]


def test_a_resume_cannot_add_to_interrupt_on(tmp_path):
    office = Office()
    host = Host(tmp_path, office.tools)
    paused = host.run('pay(1)\nsend("a")')
    with pytest.raises(ResumeError, match="began without interrupt_on for send"):
        host.answer(paused, interrupt_on={"send": True})
    assert office.paid == []
    assert host.answer(paused).status == "done"


def test_the_operator_can_reject_a_run_that_belongs_to_a_conversation(tmp_path):
    options = Host(tmp_path, Office().tools).options
    paused = asyncio.run(run_task("Pay.", model=ScriptedModel(["pay(1)"]), owner="someone", **options))
    assert reject(paused.run, tmp_path) == (3, "denied")
    assert history(tmp_path, paused.run).status == "denied"


def test_the_operator_can_end_a_run_that_was_cut_off_before_it_asked(tmp_path):
    def stop() -> None:
        raise KeyboardInterrupt

    host = Host(tmp_path, [stop, *Office().tools], asks_to_pay())
    with pytest.raises(KeyboardInterrupt):
        host.run("stop()")
    with Journal.open_existing(tmp_path) as journal:
        runs = [summary.run for summary in journal.runs()]
    assert reject(runs[0], tmp_path) == (3, "denied")
    assert "ended it" in history(tmp_path, runs[0]).end.error


def test_a_withheld_rule_is_not_named_beside_the_question(tmp_path):
    first = '[[ask]]\nname = "first"\ntools = ["pay"]\ntrust = "any"\naccepts = ["*"]\nmax_calls = 1'
    rules = policy(allow("secret"), first, allow("pay", kind="ask"), "[answer]\naccepts = []")
    paused = Host(tmp_path, Office().tools, rules).run("pay(1)")
    assert paused.calls[-1].rule == paused.pending.rule == "<withheld>"
    assert "first" not in paused.error + paused.pending.text

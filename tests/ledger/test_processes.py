"""Real processes, racing and killed."""

import json
import os
import signal
import subprocess
import sys

import pytest

from camel_deep import Policy, ResumeError, approve_queued, queued_calls, resume_run, run_plan
from camel_deep.audit.journal import Journal
from tests.audit.support import ROOT
from tests.ledger.support import BASE, DEFER, ROUTINE
from tests.postgres.support import on_both_engines

pytestmark = on_both_engines

RULES = Policy.parse(BASE + ROUTINE + DEFER)


def options(folder, die=None):
    def pay(invoice: int, amount: int) -> None:
        if die == "before paying":
            os.kill(os.getpid(), signal.SIGKILL)
        with open(f"{folder}/paid", "a") as bank:
            bank.write(f"{invoice} {amount}\n")
        if die == "after paying":
            os.kill(os.getpid(), signal.SIGKILL)

    return {"policy": RULES, "tools": [pay], "state_dir": f"{folder}/state"}


def paid(folder):
    lines = (folder / "paid").read_text().splitlines() if (folder / "paid").exists() else []
    return [tuple(map(int, line.split())) for line in lines]


def work(folder, job, die, count):
    """Fork `count` workers, which all start when the pipe closes. Print how each ended."""
    start, go = os.pipe()
    workers = []
    for number in range(int(count)):
        if (pid := os.fork()) == 0:
            os.close(go)
            os.read(start, 1)
            try:
                if job.startswith("approve "):
                    result = approve_queued(job.split()[1], approver="ana", **options(folder, die))
                else:
                    result = run_plan(job.replace("ME", str(number)), **options(folder, die))
                os._exit(result.status != "done")
            except ResumeError:
                os._exit(2)
        workers.append(pid)
    os.close(go)
    print(json.dumps(sorted(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) for pid in workers)))


def processes(folder, job, die="", count=1):
    command = [sys.executable, "-m", "tests.ledger.test_processes", str(folder), job, die, str(count)]
    return json.loads(subprocess.run(command, cwd=ROOT, capture_output=True, check=True, timeout=300).stdout)


def test_eight_processes_racing_for_one_budget_never_exceed_it(tmp_path, cli):
    assert processes(tmp_path, "for n in range(6):\n    pay(ME * 10 + n, 3)", count=8) == [0] * 8
    assert sum(amount for _, amount in paid(tmp_path)) == 99
    assert len(queued_calls(tmp_path / "state")) == 48 - 33
    assert cli("audit", "verify", "--state-dir", tmp_path / "state").returncode == 0


def test_eight_processes_pay_queue_and_approve_each_call_once(tmp_path):
    assert processes(tmp_path, "pay(1, 1)\npay(2, 500)\npay(3, 1)", count=8) == [0] * 8
    queued = {call.args["invoice"]: call for call in queued_calls(tmp_path / "state")}
    assert len(queued_calls(tmp_path / "state")) == 3
    assert {invoice: call.repeats for invoice, call in queued.items()} == {1: True, 2: False, 3: True}
    assert processes(tmp_path, f"approve {queued[2].id}", count=8) == [0] + [2] * 7
    assert sorted(paid(tmp_path)) == [(1, 1), (2, 500), (3, 1)]


@pytest.mark.parametrize("die", ["before paying", "after paying"])
def test_a_kill_between_reserving_and_recording_frees_nothing(tmp_path, die):
    assert processes(tmp_path, "pay(1, 80)", die) == [-signal.SIGKILL]
    with Journal.open_existing(tmp_path / "state") as journal:
        killed = journal.runs()[0].run
    given = options(tmp_path)
    assert [call.decision for call in run_plan("pay(2, 21)\npay(1, 1)", **given).calls] == ["ask", "ask"]

    answer = {"answer": "retry" if die == "before paying" else "skip", "approver": "ana"}
    pending = resume_run(killed, **given).pending
    assert resume_run(killed, pending_id=pending.id, **answer, **given).status == "done"
    assert [call.decision for call in run_plan("pay(3, 20)\npay(4, 1)", **given).calls] == ["allow", "ask"]
    assert paid(tmp_path) == [(1, 80), (3, 20)]


def test_a_queued_call_that_is_killed_is_never_retried_on_its_own(tmp_path):
    given = options(tmp_path)
    id = run_plan("pay(1, 500)", **given).queued[0].queued
    assert processes(tmp_path, f"approve {id}", "before paying") == [-signal.SIGKILL]
    with pytest.raises(ResumeError, match="already answered"):
        approve_queued(id, approver="ana", **given)
    assert run_plan("pay(1, 500)", **given).queued[0].queued == id
    assert [call.state for call in queued_calls(tmp_path / "state")] == ["unknown"]
    pending = resume_run(id, **given).pending
    assert (pending.about, paid(tmp_path)) == ("outcome", [])
    assert resume_run(id, answer="retry", pending_id=pending.id, approver="ana", **given).status == "done"
    assert (paid(tmp_path), queued_calls(tmp_path / "state")) == ([(1, 500)], [])


if __name__ == "__main__":
    work(*sys.argv[1:])

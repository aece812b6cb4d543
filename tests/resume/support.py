"""What the tests of recorded runs share."""

from pathlib import Path
from typing import Any

from camel_deep import Policy, RunResult, resume_run, run_plan
from camel_deep.audit.entries import RunHistory, load_run
from camel_deep.audit.journal import Journal
from tests.runtime.support import ANY_DATA, allow, policy


def asks_to_pay(*tables: str) -> Policy:
    """Every call is allowed, and `pay` needs approval."""
    rest = f'[[allow]]\nname = "rest"\ntools = ["*", "!pay"]\n{ANY_DATA}'
    return policy(rest, allow("pay", ANY_DATA, kind="ask"), *tables)


def history(state: Path, run: str) -> RunHistory:
    with Journal.open_existing(state) as journal:
        return load_run(journal, run)


class Host:
    """A program that starts runs and answers them with one set-up."""

    def __init__(self, state: Path, tools: list[Any], rules: Policy | None = None, **options: Any) -> None:
        self.state = state
        self.options = {"policy": rules or asks_to_pay(), "tools": tools, "state_dir": state, **options}

    def run(self, source: str, **options: Any) -> RunResult:
        return run_plan(source, **self.options | options)

    def resume(self, run: str, **options: Any) -> RunResult:
        return resume_run(run, **self.options | options)

    def answer(self, paused: RunResult, answer: str = "approve", **options: Any) -> RunResult:
        assert paused.status == "paused", paused.error
        given = {"answer": answer, "pending_id": paused.pending.id, "approver": "ana"}
        return self.resume(paused.run, **given | options)

"""One thread with all that its turns need. The library, the ADK agent and `chat` are fronts for it."""

from __future__ import annotations

from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from camel_deep.audit import entries
from camel_deep.audit.errors import UnknownRun
from camel_deep.audit.journal import Journal
from camel_deep.audit.values import unpack_label
from camel_deep.labels import CLEAN, Label, join_all
from camel_deep.models.summary import Earlier, Exchange
from camel_deep.policy import PolicyError
from camel_deep.policy.team import ROOT
from camel_deep.runtime.destinations import check_listed
from camel_deep.runtime.loop import do_task
from camel_deep.runtime.recording.durable import shared_journal
from camel_deep.runtime.recording.replay import replay
from camel_deep.runtime.recording.resume import Reply, aresume
from camel_deep.runtime.result import ResumeError, RunResult
from camel_deep.runtime.run import Setup
from camel_deep.runtime.steering import Helm, Steering
from camel_deep.runtime.threads import store, variables

if TYPE_CHECKING:
    from camel_deep.models import Model

_COMPACT = "Compact the conversation."
_IN_USE = (
    "this thread, or another that shares its Steering, is in the middle of a turn\n"
    "help: wait for it to end, or give each conversation its own Steering"
)


@dataclass(frozen=True)
class PastTurn:
    """An earlier turn, as its thread's planner has read it."""

    run: str
    task: str
    plan: str


@dataclass(frozen=True)
class Talk:
    id: str
    setup: Setup
    planner: Model
    quarantine: Model
    instruction: str | None = None
    steering: Steering = field(default_factory=Steering)

    @property
    def journal(self) -> Journal:
        assert self.setup.state_dir is not None
        return shared_journal(self.setup.state_dir, create=True)

    async def converse(
        self, request: str | Reply, announce: Callable[[str], Awaitable[object]] | None = None
    ) -> AsyncGenerator[RunResult, None]:
        """Do a task, or answer a paused turn, and then each follow-up. A pause drops those that wait."""
        helm = Helm(self.steering)
        setup = replace(self.setup, turn=self.setup.turn._replace(thread=self.id, helm=helm))
        with helm.live(store.ThreadError(_IN_USE)):
            if isinstance(request, str):
                result = await self._run(request, setup)
            else:
                result = await aresume(request, setup, self.planner, self.quarantine)
            yield result
            while result.status != "paused" and (task := helm.next_task()) is not None:
                if announce is not None:
                    await announce(task)
                result = await self._run(task, replace(setup, inputs=None))
                yield result

    async def compact(self) -> RunResult:
        turn = self.setup.turn._replace(thread=self.id, schema=None, only_compacts=True)
        return await self._run(_COMPACT, replace(self.setup, inputs=None, turn=turn))

    async def _run(self, task: str, setup: Setup) -> RunResult:
        return await do_task(task, self.instruction, setup, self.planner, self.quarantine)

    def check_models(self) -> None:
        """Raise `ModelError` if any model that a turn may use is misspelt, or is not in the policy."""
        policy, team, summarization = self.setup.policy, self.setup.team, self.setup.turn.summarization
        tables, own = policy._document.team, (self.planner, self.quarantine)
        specs: list[Any] = [tables.agent(name).model for name in tables.members()[1:]]
        specs += [*(each.get("model") for each in team.subagents), summarization and summarization.model]
        assert team.models is not None
        for model in (*own, *(team.models.for_agent(spec, own) for spec in specs if spec is not None)):
            check_listed(policy, model)

    async def aclose(self) -> None:
        """Stop the local model, if it was started."""
        await self.planner.aclose()
        await self.quarantine.aclose()
        if self.setup.team.models is not None:
            await self.setup.team.models.aclose()

    def state(self) -> store.State | None:
        """Raises `ThreadError` if the thread is erased or another's."""
        return store.owned(self.journal, self.id, self.setup.owner, self.setup.principal)

    def _shown(self) -> store.State | None:
        """Return the thread as its next turn will find it, unless `[answer]` withholds its plans."""
        setup = self.setup
        state = store.next_turn(self.journal, self.id, setup.owner, setup.principal, setup.policy)
        return state if self._admits(unpack_label(state.read)) else None

    def _admits(self, label: Label) -> bool:
        return self.setup.policy._answer_refusal(label, self.setup.principal) is None

    def variables(self) -> list[variables.Variable]:
        state = self._shown()
        return [] if state is None else variables.described(self.journal, state, self._admits)

    def earlier(self) -> Earlier:
        if (state := self._shown()) is None:
            return Earlier("", [])
        summary = store.entry_at(self.journal, state.summary, entries.Summary)
        turns = (store.entry_at(self.journal, name, entries.Exchange) for name in state.recent)
        return Earlier(summary.text if summary else "", [Exchange(t.task, t.plan) for t in turns if t])

    def turns(self) -> list[PastTurn]:
        """Return every turn that has not been erased. A plan that `[answer]` withholds is empty."""
        self.state()
        journal, found = self.journal, []
        for row in store.members(journal, self.id):
            if turn := store.entry_at(journal, row["exchange"], entries.Exchange):
                shown = self._admits_first_plan(row["run"])
                found.append(PastTurn(row["run"], turn.task, turn.plan if shown else ""))
        return found

    def _admits_first_plan(self, run: str) -> bool:
        """Judge it by its own record, since new sources clear the label of the history."""
        if not self.setup.policy._limits_answer:
            return True
        start = entries.load_run(self.journal, run).start
        assert start.conversation is not None
        found = store.state_from(start.conversation)
        read = (found.read, start.conditions, start.briefings.get(ROOT, {}).get("label"))
        label = join_all(map(unpack_label, read))
        return label is CLEAN or (not store.sources_changed(found, self.setup.policy) and self._admits(label))

    def check_own(self, run: str) -> None:
        """Raise `ResumeError` for a run of another thread, or of none. Resuming says if it is unknown."""
        with suppress(UnknownRun):
            if isinstance(run, str) and entries.load_run(self.journal, run).start.thread != self.id:
                raise ResumeError(
                    f"run {run} is not a turn of thread {self.id}\nhelp: answer it where it was started"
                )

    def open_turn(self) -> entries.RunHistory | None:
        """Return the last turn, if it has paused or was cut off."""
        state = self.state()
        history = entries.load_run(self.journal, state.last_run) if state and state.last_run else None
        return history if history and history.end is None and not history.erased else None

    def last_result(self) -> RunResult | None:
        """Return how the last turn ended, from its record, unless another `[answer]` judged it."""
        state, policy = self.state(), self.setup.policy
        if state is not None and state.recent:
            history = entries.load_run(self.journal, state.recent[-1].partition(":")[0])
            if policy._limits_answer and policy.digest != history.start.policy_digest:
                return None
            with suppress(ResumeError, PolicyError):
                return replay(history).result
        return None

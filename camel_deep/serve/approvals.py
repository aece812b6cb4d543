"""Who may see a run's open question, and who may answer it. Everything here blocks."""

from __future__ import annotations

import time

from camel_deep.audit import entries
from camel_deep.labels import join_all
from camel_deep.policy import Policy
from camel_deep.runtime.gating.approvers import People
from camel_deep.runtime.recording import steps
from camel_deep.runtime.recording.tape import Choice
from camel_deep.runtime.result import WITHHELD, ApprovalRequest
from camel_deep.serve.limits import Declined
from camel_deep.serve.records import Records, no_such_run
from camel_deep.serve.tokens import Caller

MOST_LISTED = 100
_NO_RIGHT = "Your token may not approve. The call still waits for someone whose token may."
_HIDDEN = (
    "The policy's [answer] keeps part of this call from you, and nobody may approve what they cannot see."
)


class Approvals:
    def __init__(self, records: Records, policy: Policy) -> None:
        self._records, self._policy = records, policy

    def open_to(self, caller: Caller) -> list[tuple[str, ApprovalRequest]]:
        """Return the questions that `caller` may say yes to, each after the name of whose run it is."""
        if not caller.approve:
            raise Declined(403, "Your token may not approve.")
        found: list[tuple[str, ApprovalRequest]] = []
        for history in self._records.waiting():
            if self._refusal(caller, history) is None and (asked := self._question(history)):
                found.append((str(history.start.principal), asked))
            if len(found) == MOST_LISTED:
                break
        return found

    def check(self, caller: Caller, run: str, question: str, answer: Choice) -> entries.RunHistory:
        """Return the run, if `caller` may give it this answer. Anyone may refuse a call of their own."""
        history = self._records.any_history(run)
        if history is None:
            raise no_such_run()
        is_own = history.start.principal == caller.name
        if history.question is None or history.question.id != question:
            raise Declined(409, "The run is not waiting for that answer.") if is_own else no_such_run()
        if is_own and answer == "reject":
            return history
        if why := self._refusal(caller, history) or (None if self._question(history) else _HIDDEN):
            raise Declined(403, why) if is_own else no_such_run()
        return history

    def _refusal(self, caller: Caller, history: entries.RunHistory) -> str | None:
        """The gate checks the approver again when the run goes on. This decides who is shown the call."""
        question, policy = history.question, self._policy
        assert question is not None
        if not caller.approve:
            return _NO_RIGHT
        if history.start.policy_digest != policy.digest:
            return "The policy has changed since this run began. Reject the call, and ask again."
        if question.expires is not None and time.time() >= question.expires:
            return "The request for approval has expired. Reject the call, and ask again."
        call = history.calls[question.call - 1]
        decision = steps.decision_of(call.entry)
        labels = [call.conditions, *(part.label for part in call.arguments.values())]
        if policy._answer_refusal(join_all(labels), caller.name) is not None:
            return _HIDDEN
        # The text is the one made for the run's own caller, so it has the reasons if they may see those.
        if decision.explanation is not None and policy._document.answer_reader:
            decided, own = decision.explanation.decided, history.start.principal
            if policy._answer_refusal(decided, caller.name) and not policy._answer_refusal(decided, own):
                return _HIDDEN
        why = People(requesters=history.start.requesters).refusal(policy, decision.asks, caller.name, 0)
        if why is not None and policy._limits_answer:  # A rule's name can tell of calls that are hidden.
            return "The policy does not let you approve this call. It still waits for someone else."
        return why and f"The call still waits: {why}"

    def _question(self, history: entries.RunHistory) -> ApprovalRequest | None:
        result = self._records.report(history, labelled=False).result
        asked = result and result.pending
        return None if not asked or any(value is WITHHELD for value in asked.args.values()) else asked

"""All that a run tells its caller passes through here, and so through the policy's `[answer]` table."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime

from camel_deep.labels import Label, join
from camel_deep.policy import Explanation, Policy, Request
from camel_deep.runtime.events import CallDecided, CallFinished, Event, PlanWritten, Replayed
from camel_deep.runtime.gating.controls import may_run_or_queue
from camel_deep.runtime.gating.provenance import in_words, label_of
from camel_deep.runtime.gating.record import Entry, Record
from camel_deep.runtime.gating.structure import shown
from camel_deep.runtime.result import TOO_LONG, WITHHELD, ApprovalRequest, CallRecord
from camel_deep.text import printable, printable_lines


class Reporter:
    """Writes to the record in full, and then tells the caller what it may know."""

    def __init__(
        self,
        run: str,
        policy: Policy,
        record: Record,
        emit: Callable[[Event], None] | None,
        principal: str | None = None,
    ) -> None:
        self.run = run
        self.calls: list[CallRecord] = []
        self.plans: list[str] = []
        self._policy = policy
        self._record = record
        self._emit = emit
        self._principal = principal
        self._places: dict[int | None, int] = {}
        """Each call's place in `calls`, by its number. A gap in the numbers would tell of a hidden call."""

    def admits(self, label: Label) -> bool:
        """Say whether the caller may see data with this label."""
        return (not label.classes and label.readers is None) or self.refusal(label) is None

    def refusal(self, label: Label) -> Explanation | None:
        """Say why the caller may not see data with this label, or None if it may."""
        return self._policy._answer_refusal(label, self._principal)

    def tell(self, event: Event, label: Label) -> None:
        """Send an event, unless data that the caller may not see had a part in it."""
        if self._emit is not None and self.admits(label):
            self._emit(event)

    def plan_written(self, source: str, conditions: Label, announce: bool) -> None:
        """Note a plan, which carries the label of all that its planner had read."""
        if self.admits(conditions):
            self.plans.append(source)
            if announce:
                self.tell(PlanWritten(len(self.plans), source), conditions)

    def decided(self, entry: Entry) -> None:
        self._record.decided(entry)
        request, decision = entry.request, entry.decision
        # That a call was made at all tells of its conditions, so it is left out, not blanked.
        if self.admits(self._revealed_by(entry)):
            args = self._arguments(entry)
            secret = decision.verdict != "deny" and self._policy._rule_is_secret(request)
            rule = WITHHELD if secret else decision.rule
            # Identical calls share an id, so it would confirm a guess at a withheld argument.
            hides_id = entry.queued is not None and not self.admits(label_of(request))
            outcome = entry.approved, WITHHELD if hides_id else entry.queued
            whose = request.agent, self._places.get(entry.task)
            call = CallRecord(request.tool.name, args, decision.verdict, rule, entry.line, *outcome, *whose)
            self.calls.append(call)
            self._places[entry.number] = len(self.calls)
            if self._emit is not None:
                self._emit(CallDecided(len(self.calls), call))

    def finished(self, entry: Entry, error: Exception | None, label: Label) -> None:
        self._record.finished(entry, error, label)
        if self._emit is None:
            return
        event = CallFinished(self._places.get(entry.number, 0), entry.request.tool.name, "returned")
        if not (self.admits(label) and self.admits(label_of(entry.request))):
            event = replace(event, outcome="withheld")
        elif error is not None:
            event = replace(
                event, outcome="raised", error=printable(type(error).__name__, keep_newlines=False)
            )
        self.tell(event, self._revealed_by(entry))

    def _revealed_by(self, entry: Entry) -> Label:
        """Whether a call ran or was queued tells of its arguments too, and the run goes on after either."""
        stops = entry.decision.verdict == "deny" or entry.pending is not None
        if self._policy._limits_answer and not stops and may_run_or_queue(self._policy, entry.request):
            return label_of(entry.request)
        return entry.request.conditions

    def replayed(self, tool: str, label: Label) -> None:
        """Say that a call got an earlier attempt's result, and did not run."""
        self.tell(Replayed(f"{tool}: an earlier plan made this call"), label)

    def _arguments(self, entry: Entry) -> dict[str, object]:
        return {
            name: value if self.admits(label) else WITHHELD
            for name, (value, label) in entry.request.arguments.items()
        }

    def _may_hear_reasons(self, request: Request, why: Explanation) -> bool:
        return not self._policy._rule_is_secret(request) and self.admits(join(why.decided, label_of(request)))

    def approval(self, entry: Entry, for_approver: bool) -> ApprovalRequest:
        """Describe a call that needs approval. Whoever approves it sees all of it, uncut."""
        request, rule = entry.request, entry.decision.rule
        if not for_approver and self._policy._rule_is_secret(request):
            rule = WITHHELD
        lines = [f'{request.tool.name} needs approval under rule "{rule}"']
        if entry.pending is not None and entry.pending.about == "outcome":
            lines = [f"{request.tool.name} was cut off, and its outcome is unknown: it may have taken effect"]
        elif entry.decision.explanation is None:
            lines = [
                f'{request.tool.name} needs approval: rule "{rule}" allows it, and interrupt_on names it'
            ]
        if request.agent != "main":
            lines[0] += f", for agent {request.agent}"
        for name, (value, label) in request.arguments.items():
            if not (for_approver or self.admits(label)):
                lines.append(f"  {name} = {WITHHELD}")
                continue
            try:
                lines.append(f"  {name} = {shown(value)}")
            except ValueError:
                if for_approver:
                    raise  # Nobody may approve what they cannot see.
                lines.append(f"  {name} = {TOO_LONG}")
            if label.origins:
                lines.append(f"      {in_words(label)}")
        if request.hosts and not request.tool.hosts and (for_approver or self.admits(request.conditions)):
            lines.append(f"  It goes to {', '.join(map(repr, request.hosts))}")
        if request.conditions.origins:
            lines.append(f"  Whether this call is made depends on data: {in_words(request.conditions)}")
        why = entry.decision.explanation
        if why is not None and (for_approver or self._may_hear_reasons(request, why)):
            lines += [f"  {reason}" for reason in why.reasons]
        args = {name: part.value for name, part in request.arguments.items()}
        text = printable_lines(lines)
        visible = args if for_approver else self._arguments(entry)
        asked = ApprovalRequest(
            self.run, request.tool.name, visible, rule, entry.line, text, agent=request.agent
        )
        if entry.pending is None:
            return asked
        name, about, expires = entry.pending
        until = None if expires is None else datetime.fromtimestamp(expires, UTC)
        return replace(asked, id=name, about=about, expires=until)

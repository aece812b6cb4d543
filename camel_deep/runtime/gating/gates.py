"""Makes the gate that a run needs."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from camel_deep.runtime.gating.approvers import People, requesters_of
from camel_deep.runtime.gating.controls import has_controls
from camel_deep.runtime.gating.gate import Gate

if TYPE_CHECKING:
    from camel_deep.runtime.recording.tape import Tape
    from camel_deep.runtime.report import Reporter
    from camel_deep.runtime.run import Setup
    from camel_deep.runtime.tracing.spans import Trace


def open_gate(
    setup: Setup, tape: Tape | None, reporter: Reporter, *arguments: Any, trace: Trace | None = None
) -> Gate:
    """`arguments` are those of `Gate`, after the policy. Raises ValueError for want of a state directory."""
    policy = setup.policy
    if setup.state_dir is None and (why := policy._needs_state):
        raise ValueError(
            f"this policy needs a state directory: {why}\n"
            "help: pass state_dir=, with the same folder for every run"
        )
    if tape is None:
        gate = (trace.watching(Gate) if trace else Gate)(policy, *arguments)
    else:
        from camel_deep.runtime.gating.controlled import ControlledGate
        from camel_deep.runtime.gating.journalled import JournalGate

        kind = ControlledGate if has_controls(policy) else JournalGate
        gate = (trace.watching(kind) if trace else kind)(policy, *arguments)
        gate.attach(tape, reporter)
    if tape is not None and tape.start is not None:
        gate.people = People(setup.approver, tape.start.requesters)
    elif setup.on_ask is not None:
        gate.people = People(setup.approver, requesters_of(setup))
    return gate

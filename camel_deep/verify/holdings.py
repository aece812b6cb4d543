"""What a verified team holds, and what more it can safely be given while it runs. This needs no Z3."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field

from camel_deep.labels import Label, Trust
from camel_deep.policy.errors import quoted
from camel_deep.policy.team import READS_UNTRUSTED, Team
from camel_deep.verify.closure import chain, closure


@dataclass(frozen=True)
class Holdings:
    """The closure of a team's capabilities. It never changes, so runs and threads can share it.

    The rules do not show what `Labeled`, a stored file label, piped input or a host's variable
    adds. So keep one for each run, and before such data is handed to a plan or a tool:

        after = holdings.reading(label)
        if after.refusal is not None:
            ...  # Deny, and keep the old one.
        holdings = after

    Keeping the result matters, since two classes that are each harmless can be unsafe together.
    Where nothing that matters is new, the same object comes back after a few set look-ups.
    """

    team: Team = field(repr=False)
    held: frozenset[str]
    watched: frozenset[str] = field(repr=False)
    """What is not yet held, and is forbidden or needed by an implication."""
    refusal: str | None = None
    """Why the team may not hold this, or None. It names classes and tools, and quotes no data."""

    @staticmethod
    def of(team: Team, capabilities: Iterable[str]) -> Holdings:
        held = closure(capabilities, team.implies)
        return Holdings(team, held, team.mentioned() - held if team.forbid else frozenset())

    def reading(self, label: Label) -> Holdings:
        """Return the holdings once an agent has received data with this label."""
        if not self.watched:
            return self
        untrusted = [READS_UNTRUSTED] if label.trust is Trust.UNTRUSTED else []
        return self.adding([*(f"reads:{name}" for name in label.classes), *untrusted])

    def passing(self, label: Label, tool: str, *, steered: bool = False) -> Holdings:
        """Return the holdings once data with this label has flowed into a call of `tool`.

        The call itself counts too, so a run stays safe even if the proof took the tool for another.
        """
        if not self.watched:
            return self
        passed = (f"passes:{name}:{tool}" for name in label.classes)
        return self.adding([f"calls:{tool}", *[f"steered:{tool}"] * steered, *passed])

    def adding(self, capabilities: Iterable[str]) -> Holdings:
        """Return the holdings with more capabilities, such as those of a team that was verified again."""
        new = self.watched.intersection(capabilities)
        if not new:
            return self
        start = self.held | new
        held = closure(start, self.team.implies)
        refusal = self.refusal
        if refusal is None and (reached := sorted(held.intersection(self.team.forbid))):
            needed, _ = chain(reached[0], start, self.team.implies)
            causes = " and ".join(name for name in needed if name in new)
            refusal = f"with {causes} the team would reach {quoted(reached[0])}, which [closure] forbids"
        return Holdings(self.team, held, self.watched - held, refusal)

"""The state of a running plan: above all, what its control flow depends on."""

from __future__ import annotations

from collections.abc import Callable
from datetime import datetime
from typing import TYPE_CHECKING

from camel_deep.labels import CLEAN, Label, join
from camel_deep.limits import Limits
from camel_deep.plan.heap import Cell
from camel_deep.plan.host import HostFunction
from camel_deep.plan.meter import Meter, Spent

if TYPE_CHECKING:
    from camel_deep.plan.site import Site


class PlanError(BaseException):
    """An exception that a plan can catch, on its way up.

    It is no `Exception`, so the handlers that label the errors of Python's own functions pass it on.
    """

    def __init__(self, error: BaseException, label: Label, site: Site) -> None:
        self.error = error
        self.label = label
        self.decided = site.vm.pc
        self.site = site


class Machine(Meter):
    """Tracks conditions. Three rules make it sound:

    1. Code that looks at a value to decide anything calls `depend` with its label.
    2. A construct that ends, such as a branch or a call, puts what it depended on onto its result
       and onto all that it might have changed. Only then does `leave` forget it.
    3. Inside a `try`, any step might have raised, so nothing is forgotten until the `try` ends.
    """

    def __init__(
        self,
        limits: Limits,
        host: dict[str, HostFunction],
        clock: Callable[[], datetime],
        spent: Spent | None = None,
    ) -> None:
        super().__init__(limits, spent)
        self.host = host
        self.clock = clock
        self.base = CLEAN
        """The conditions that the whole plan runs under."""
        self.pc = CLEAN
        """What decided that control is here, as a selection."""
        self.local = CLEAN
        """What the innermost open construct has depended on, with its own trust."""
        self.guarded = 0
        """How many `try` statements could see an exception from here."""
        self.fills = False
        """Whether a `defaultdict` may exist, so that a look-up may change something."""
        self.received = CLEAN
        """All that the host has handed over. Any of it may have decided that a limit was reached."""
        self.printed: list[str] = []
        self.output = Cell((None, CLEAN))
        """Holds only a label: that of the printed text."""
        self.answer = Cell((None, CLEAN))
        self.own_classes: set[type] = set()
        """Classes beyond the library's that a plan may call. A tool's classes run host code."""
        self.host_records: set[type] = set()
        """The classes of tools' records. As schemas they would run host code outside the gate."""
        self.open_iterators = 0
        self.stopped_at: Site | None = None

    def depend(self, label: Label) -> None:
        """Note that what happens next depends on data with this label."""
        if label is not CLEAN and label is not self.local:
            self.local = join(self.local, label)
            self.pc = join(self.pc, label.selected)

    def risk(self, label: Label) -> None:
        """Note that data with this label decides whether an exception is raised."""
        if self.guarded:
            self.depend(label.selected)

    def enter(self) -> tuple[Label, Label]:
        """Open a construct."""
        saved = self.pc, self.local
        self.local = CLEAN
        return saved

    def leave(self, saved: tuple[Label, Label], escapes: bool = False) -> Label:
        """Close a construct and return what it depended on.

        If it `escapes` (by `break`, `continue` or `return`), what follows depends on that too.
        """
        decided = self.local
        if escapes or self.guarded:
            self.local = join(saved[1], decided.selected)
        else:
            self.pc, self.local = saved
        return decided

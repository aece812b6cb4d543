"""Holds a run to `[closure]`: no agent starts unless its team is proved safe, and no data makes it unsafe."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from camel_deep.labels import CLEAN, Label, Labeled, Origin, Part, Shaped, Trust, join, join_all
from camel_deep.plan.host import Halt, HostError
from camel_deep.policy import REQUIRED, Request
from camel_deep.policy.conditions import is_default
from camel_deep.runtime.gating.provenance import label_of
from camel_deep.runtime.gating.structure import marks_in
from camel_deep.tools.base import Refusal

if TYPE_CHECKING:
    from camel_deep.verify.holdings import Holdings

_HELP = (
    "help: keep that data from this team, or remove a grant; camel-deep verify lists what each agent holds"
)


class Unsafe(Halt):
    """Data arrived that the team may not hold. No plan got it."""

    def __init__(self, message: Part) -> None:
        self.message = message


class Watch:
    """The rules do not show the classes that host code, inputs and stored labels bring."""

    def __init__(self, holdings: Holdings) -> None:
        self._holdings = holdings
        self._grown_by = CLEAN

    def receive(self, source: str, data: Part | Shaped) -> None:
        """Note data that a plan is about to get, or raise `Unsafe`."""
        label = _whole_label(data)
        after = self._holdings.reading(label)
        if after.refusal is not None:
            message = f"{source} is denied: {after.refusal}\n{_HELP}"
            raise Unsafe(Part(message, join(label, self._grown_by)))
        self._keep(after, label)

    def refusal(self, request: Request) -> Refusal | None:
        """Say why a call may not run."""
        if (why := self._with(request).refusal) is None:
            return None
        text = f"{request.tool.name} is denied: "
        decided = join(label_of(request), self._grown_by)
        return Refusal(f"{text}{why}\n{_HELP}", f"{text}[closure] forbids it with this data", decided)

    def around(self, request: Request, run: Callable[[], Part | Shaped]) -> Part | Shaped:
        """Run a permitted call, and note what flows in and out."""
        self._keep(self._with(request), label_of(request))
        try:
            result = run()
        except HostError as failure:
            self.receive(f"The error of {request.tool.name}", Part(None, failure.label))
            raise
        self.receive(f"The result of {request.tool.name}", result)
        return result

    def _with(self, request: Request) -> Holdings:
        label = label_of(request)
        defaults = request.tool.parameters
        steered = any(
            part.label.trust is Trust.UNTRUSTED and not is_default(part.value, defaults.get(name, REQUIRED))
            for name, part in request.arguments.items()
        )
        return self._holdings.reading(label.selected).passing(label, request.tool.name, steered=steered)

    def _keep(self, after: Holdings, label: Label) -> None:
        if after is not self._holdings:
            self._holdings, self._grown_by = after, join(self._grown_by, label)


def _whole_label(data: Any) -> Label:
    if isinstance(data, Shaped):
        inside = data.value.values() if isinstance(data.value, dict) else data.value
        return join_all([data.label, *map(_whole_label, inside)])
    marks: list[Labeled] = list(marks_in((data,)))
    own = data.label if isinstance(data, Part) else CLEAN
    return join_all([own, *(Label.of(Origin("host", classes=m.classes, readers=m.readers)) for m in marks)])

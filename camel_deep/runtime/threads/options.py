"""What a caller adds to a run that is part of a conversation."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from camel_deep.runtime.steering import Helm
    from camel_deep.runtime.structured import OutputSchema
    from camel_deep.runtime.threads.compaction import SummarizationConfig


class TurnOptions(NamedTuple):
    thread: str | None = None
    helm: Helm | None = None
    schema: OutputSchema | None = None
    summarization: SummarizationConfig | None = None
    only_compacts: bool = False
    """Whether the run compacts its thread's history, and plans nothing."""

"""Opens the planner and the quarantined model when one base URL is given for both."""

from __future__ import annotations

from typing import TYPE_CHECKING

from camel_deep.models.model import Model
from camel_deep.models.provider import Progress
from camel_deep.models.specs import open_model

if TYPE_CHECKING:
    from google.adk.models.base_llm import BaseLlm


def open_pair(
    planner: str | BaseLlm | None,
    quarantine: str | BaseLlm | None,
    base_url: str | None,
    progress: Progress,
) -> tuple[Model, Model]:
    """Return both, as one object if they are the same. Raises `ModelError` for a bad spec.

    If either is `openai/NAME`, only such a model gets `base_url`, so that another provider's key is
    not sent to your own server. Otherwise each hosted model gets it.
    """
    if planner is None:
        planner = open_model(None).name
    if quarantine is None or quarantine is planner or (isinstance(planner, str) and quarantine == planner):
        both = open_model(planner, base_url, progress)
        return both, both
    first, second = _claim(planner), _claim(quarantine)
    return (
        open_model(planner, base_url if first >= second else None, progress),
        open_model(quarantine, base_url if second >= first else None, progress),
    )


def _claim(spec: str | BaseLlm) -> int:
    if not isinstance(spec, str) or spec.partition(":")[0] == "local":
        return 0
    return 2 if spec.startswith("openai/") else 1

"""Holds a run's models to the policy's `[[model]]` rules."""

from __future__ import annotations

from typing import TYPE_CHECKING

from camel_deep.labels import CLEAN, Label
from camel_deep.models.errors import ModelDenied
from camel_deep.policy import Explanation, Policy

if TYPE_CHECKING:
    from camel_deep.models import Model


def held(policy: Policy, model: Model | None) -> Model | None:
    """Return the model to use, so that its requests go to the host that the rules are asked about."""
    return model.pinned() if model is not None and policy._document.models else model


def refusal(policy: Policy, model: Model, label: Label) -> Explanation | None:
    """Say why data with this label may not be sent to `model`, or None if it may."""
    return policy._model_refusal(label, *model.endpoint()) if policy._document.models else None


def unlisted(policy: Policy, model: Model | None) -> str | None:
    """Say why `model` may be sent nothing at all. The text holds no data."""
    if model is None or refusal(policy, model, CLEAN) is None:
        return None
    name, host = model.endpoint()
    where = "an unknown host" if host is None else host
    return f'no [[model]] in the policy matches the model "{name}" at {where}'


def check_listed(policy: Policy, model: Model | None) -> None:
    """Raise `ModelDenied` if `model` may be sent nothing at all."""
    if problem := unlisted(policy, model):
        raise ModelDenied(
            f"{problem}, so nothing was sent\nhelp: choose a model that the policy names, or add a [[model]]"
        )

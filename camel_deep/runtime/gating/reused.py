"""The labels of a recorded result, when a retry gets it in place of making its call."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from camel_deep.labels import CLEAN, Label, Part, Shaped, Trust, join
from camel_deep.policy import Policy, Request
from camel_deep.policy.builtin import is_built_in
from camel_deep.policy.release import released
from camel_deep.policy.schema import Release
from camel_deep.runtime.gating.controls import joined


def relabelled(
    policy: Policy, earlier: Request, later: Request, result: Part | Shaped, label: Label, releases: bool
) -> Part | Shaped:
    """Add the `later` call's `label`. A `lookup` holds as it would have, and a release if `releases`."""
    if is_built_in(later.tool.name):
        return joined(result, label.computed)
    given = later._replace(arguments={name: Part(v, label) for name, (v, _) in later.arguments.items()})
    anew = policy._label_result(given, _bare(result), None, None)
    if releases and (release := policy._release_of(later.tool.name)):
        label = join(released(label, release), _unreleased(release, earlier, later))
    return _as_trusted_as(anew, result, label)


def without_lines(result: Part | Shaped) -> Part | Shaped:
    """Planners are told each origin's line, which an exposed agent's plan must not pick."""
    old = result.label
    origins = dict.fromkeys(origin._replace(line=None) for origin in old.origins)
    result = result._replace(label=Label.make(old.trust, old.classes, old.readers, origins, old.more_origins))
    return with_items(result, without_lines) if isinstance(result, Shaped) else result


def with_items(result: Shaped, change: Callable[[Any], Any]) -> Shaped:
    """Return the same container with each item changed."""
    if isinstance(result.value, dict):
        return result._replace(value={key: change(item) for key, item in result.value.items()})
    return result._replace(value=type(result.value)(map(change, result.value)))


def _bare(result: Part | Shaped) -> Any:
    return (with_items(result, _bare) if isinstance(result, Shaped) else result).value


def _as_trusted_as(anew: Part | Shaped, result: Part | Shaped, label: Label) -> Part | Shaped:
    """Add `label` as a selection to each part that a new call would only have chosen."""
    own = label.computed if anew.label.trust is Trust.UNTRUSTED else label.selected
    if isinstance(anew, Part):
        return joined(result, own)
    if isinstance(result, Part):
        return joined(result, label.computed)
    if isinstance(result.value, dict):
        items: Any = {key: _as_trusted_as(anew.value[key], item, label) for key, item in result.value.items()}
    else:
        pairs = zip(anew.value, result.value, strict=True)
        items = type(result.value)(_as_trusted_as(new, item, label) for new, item in pairs)
    return Shaped(items, join(result.label, own), result.record)


def _unreleased(release: Release, earlier: Request, later: Request) -> Label:
    """Return what a call holds that its rule did not admit, at the same place, when the release ran.

    Otherwise a plan could release its guesses, and in a retry have a secret pick the right one.
    """
    places = [(earlier.arguments[name].label, part.label) for name, part in later.arguments.items()]
    kept = CLEAN
    for then, now in [*places, (earlier.conditions, later.conditions)]:
        if join(then, now).readers == then.readers:
            now = released(now, replace(release, removes=release.removes & then.classes))
        kept = join(kept, now.selected)
    return kept

"""What a `[[release]]` does to a label."""

from __future__ import annotations

from camel_deep.labels import Label, Origin
from camel_deep.policy.builtin import is_built_in
from camel_deep.policy.patterns import Names
from camel_deep.policy.schema import Document, Release


def release_of(document: Document, tool: str) -> Release | None:
    """Return all the releases of one tool as one. A class that any of them adds is not removed."""
    found = [release for release in document.releases if release.tools.has(tool)]
    if not found or is_built_in(tool):
        return None
    adds = frozenset(name for release in found for name in release.adds)
    removes = frozenset(name for release in found for name in release.removes)
    return Release(Names((tool,)), removes - adds, adds, found[0].line)


def released(label: Label, release: Release) -> Label:
    """Take the released classes and the readers from a label and its origins. Trust stays."""
    if label.readers is None and not label.classes & release.removes:
        return label
    origins = dict.fromkeys(_released_origin(origin, release) for origin in label.origins)
    return Label.make(label.trust, label.classes - release.removes, None, origins, label.more_origins)


def _released_origin(origin: Origin, release: Release) -> Origin:
    if origin.readers is None and not origin.classes & release.removes:
        return origin
    # A file's name can identify a person as well as its text can, and the tool never cleaned it.
    return origin._replace(place=None, classes=origin.classes - release.removes, readers=None)

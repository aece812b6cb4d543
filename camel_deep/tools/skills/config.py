"""The caller's `skills=` and `skills_config=`."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

_EXTRA = ("skills_directories", "auto_discover", "strict_validation", "allow_experimental")


@dataclass(frozen=True, kw_only=True)
class SkillsConfig:
    """Settings for `skills=`. See docs/skills.md."""

    extra: Mapping[str, Any] = field(default_factory=dict)
    """The settings of adk-deepagents: skills_directories, auto_discover and strict_validation."""
    pins: Mapping[str, str] = field(default_factory=dict)
    """Each reviewed skill's digest, by its name. These come before the pins beside the policy."""

    def __post_init__(self) -> None:
        if not isinstance(self.extra, Mapping) or not isinstance(self.pins, Mapping):
            raise TypeError("the extra and the pins of a SkillsConfig must be dicts")
        for key in self.extra:
            if key not in _EXTRA:
                raise ValueError(f"SkillsConfig has no setting {key!r}: extra takes {', '.join(_EXTRA)}")
        for name, digest in self.pins.items():
            if not is_digest(digest):
                raise ValueError(
                    f"the pin of {name!r} must be 64 hexadecimal digits: copy it from camel-deep skills pin"
                )


def is_digest(text: object) -> bool:
    return isinstance(text, str) and re.fullmatch("[0-9a-f]{64}", text) is not None


def is_adk_skill(given: object) -> bool:
    """Ask without importing ADK: if the caller has not, this is none of its objects."""
    return isinstance(given, getattr(sys.modules.get("google.adk.skills.models"), "Skill", ()))


def sources_of(skills: Any, config: Any) -> tuple[list[Path], list[Any]]:
    """Return the folders and the ADK skills. Raises TypeError."""
    if not isinstance(config, SkillsConfig | None):
        raise TypeError("skills_config must be a SkillsConfig")
    extra = config.extra if config else {}
    found = _listed(skills)
    if extra.get("auto_discover", True):
        found += _listed(extra.get("skills_directories"))
    folders = (Path(os.path.abspath(Path(each).expanduser())) for each in found if not is_adk_skill(each))
    return list(dict.fromkeys(folders)), list(filter(is_adk_skill, found))


def _listed(given: Any) -> list[Any]:
    if given is None:
        return []
    is_list = isinstance(given, Iterable) and not isinstance(given, str) and not is_adk_skill(given)
    found = list(given) if is_list else [None]
    if not all((isinstance(each, str | os.PathLike) and each) or is_adk_skill(each) for each in found):
        raise TypeError('skills must be a list of folders or ADK Skill objects: write skills=["./skills"]')
    return found

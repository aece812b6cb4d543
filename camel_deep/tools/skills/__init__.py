"""Agent Skills: reading them, pinning them, and running their scripts."""

from camel_deep.tools.skills.config import SkillsConfig

__all__ = ["SkillsConfig"]

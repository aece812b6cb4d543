"""Stand-ins for models, for testing a policy and its tools with no key and no download."""

from camel_deep.testing.scripted import ScriptedModel

__all__ = ["ScriptedModel"]

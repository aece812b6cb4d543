"""camel-deep as an agent of Google's Agent Development Kit."""

from camel_deep.adk.agent import create_deep_agent

__all__ = ["create_deep_agent"]

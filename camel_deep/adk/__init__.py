from camel_deep.adk.create import create_deep_agent, create_deep_agent_async

__all__ = ["create_deep_agent", "create_deep_agent_async"]

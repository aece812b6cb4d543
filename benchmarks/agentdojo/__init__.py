"""camel-deep on AgentDojo (Debenedetti et al., 2024). See docs/agentdojo.md."""

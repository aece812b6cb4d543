"""Sub-agents: who is on a run's team, how a plan delegates, and how tasks run side by side."""

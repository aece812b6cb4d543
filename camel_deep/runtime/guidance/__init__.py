"""What a planner is given besides its task: memory and skills, once endorsed or pinned."""

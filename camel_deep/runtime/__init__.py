"""The gate, and the loop that plans, runs and retries around it."""

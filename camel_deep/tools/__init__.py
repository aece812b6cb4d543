"""The tools that plans can call. Each is a `base.Tool`, and only the gate runs one."""

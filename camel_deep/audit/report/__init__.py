"""Shows a recorded run to a person. `view` reads it, and `page` makes one HTML page of it."""

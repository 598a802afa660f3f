"""Training pairs from today's vectors, for maps that have no labels."""

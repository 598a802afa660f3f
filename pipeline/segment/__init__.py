"""The model's work on one chunk."""

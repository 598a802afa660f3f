"""A run's settings, its folder, and the work that it has left."""

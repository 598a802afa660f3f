"""SAM2, adapted to track buildings in small windows."""

"""Labels as users have them, read into examples."""

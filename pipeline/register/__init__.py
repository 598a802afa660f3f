"""Dating a user's register of buildings."""

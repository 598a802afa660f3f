"""A run that repeats on a cron: its Prefect deployment, the server that holds it, and the flow that it starts."""

"""Orchestration and entry points: the Prefect flow, the Ray actors and the command line."""

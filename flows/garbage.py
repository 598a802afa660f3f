"""How often Python looks for reference cycles."""

import atexit
import gc


def collect_garbage_seldom() -> None:
    """At the default of every 700 objects, a third of the time to import torch or Prefect is spent on it."""
    gc.set_threshold(50_000, 10, 10)
    atexit.register(gc.freeze)  # A last collection would only delay the exit.

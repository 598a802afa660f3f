"""How often Python looks for reference cycles."""

import atexit
import gc
import sys


def collect_garbage_seldom() -> None:
    """At the default of every 700 objects, a third of the time to import torch or Prefect is spent on it."""
    gc.set_threshold(50_000, 10, 10)
    atexit.register(_skip_last_collection)


def _skip_last_collection() -> None:
    """It would only delay the exit. But Triton, which training imports, lists every object that is left as a leak."""
    if "triton" not in sys.modules:
        gc.freeze()

"""Batch sizes, which a process halves for good each time that it runs out of memory."""

import gc
from collections.abc import Callable

_MOST_HALVINGS = 10  # By then every batch holds one item.
_halvings = 0


def batch_size(wanted: int) -> int:
    return max(wanted >> _halvings, 1)


def halve_batches(times: int) -> None:
    """Make them at least so many times halved."""
    global _halvings
    _halvings = max(_halvings, times)


def within_memory[Result](work: Callable[[], Result]) -> Result:
    """Repeat the work with ever smaller batches until it fits."""
    while True:
        try:
            return work()
        except (MemoryError, RuntimeError) as error:
            # Torch has a class for CUDA's failure, but only a message for the processor's and for cuBLAS's.
            signs = "out of memory", "can't allocate memory", "ALLOC_FAILED"
            is_memory = isinstance(error, MemoryError) or any(sign in str(error) for sign in signs)
            if not is_memory or _halvings >= _MOST_HALVINGS:
                raise
        halve_batches(_halvings + 1)
        gc.collect()  # Only out here are the failed call's tensors free.

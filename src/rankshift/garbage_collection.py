"""Python's garbage collector, set for the processes that rankshift starts.

Each stage and each worker's cell imports torch or MLflow anew, and the collector would walk their
modules again and again, then once more on the way out.
"""

import atexit
import gc

ALLOCATIONS_BETWEEN_COLLECTIONS = 10_000


def reduce_gc_overhead() -> None:
    """Changes the collector for good, so only the entry points of our processes may call it."""
    gc.set_threshold(ALLOCATIONS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)

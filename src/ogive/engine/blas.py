"""The state that the engine computes in: no floating-point warnings, and BLAS on one thread.

BLAS threads spin for a while after each call, on the cores that the next pass over the data needs.
With a few dozen parameters, that can make a fit many times slower.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController, get_cached_controller

from ogive.config import thread_count, using_threads
from ogive.engine.locks import module_lock

# With fewer parameters BLAS starts no threads, and with more they are worth having.
SERIAL_PARAMETERS = range(12, 1500)
# The entries of a matrix whose products with one of its own width use a single thread.
SMALL_PRODUCT = 48 * 48

_lock = module_lock()


def numerics(parameters: int) -> AbstractContextManager[Any]:
    return _serial() if parameters in SERIAL_PARAMETERS else np.errstate(all="ignore")


def _threaded(libraries: ThreadpoolController) -> list[str]:
    return [each.filepath for each in libraries.lib_controllers if (each.num_threads or 1) > 1]


@contextmanager
def _serial() -> Iterator[None]:
    """Each thread lifts the limits that it set itself, and no others.

    Some libraries have a limit for each thread. Others have one for the process, and threadpoolctl
    then ignores every thread but the one that set it.
    """
    limits = ExitStack()
    # Limiting a BLAS built on OpenMP lowers OpenMP's own limit, so ours is read first.
    with using_threads(thread_count()), np.errstate(all="ignore"):
        try:
            with _lock:
                libraries = get_cached_controller().select(user_api="blas")
                if paths := _threaded(libraries):
                    limits.enter_context(libraries.select(filepath=paths).limit(limits=1))
                    if _threaded(libraries) == paths:  # another thread's limit is in force
                        limits.close()
            yield
        finally:
            with _lock:
                limits.close()

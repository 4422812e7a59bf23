"""The instruction set and the threads in use."""

import functools
import numbers
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar

from ogive import _ext
from ogive.errors import SpecificationError

MAX_THREADS = 1024

_requested: ContextVar[int | None] = ContextVar("threads", default=None)
_can_thread = _ext.cpu.has_openmp()


def _stay_on_one_thread() -> None:
    # OpenMP's worker threads do not survive a fork, and a child that waits for them hangs.
    global _can_thread
    _can_thread = False


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_stay_on_one_thread)


@functools.cache
def _default_threads() -> int:
    from joblib import cpu_count  # respects affinity and CPU quotas

    # A list has a number for each level of nesting.
    stated = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    return min(max(1, int(stated) if stated.isdecimal() else int(cpu_count())), MAX_THREADS)


def thread_count() -> int:
    """How many threads a compiled loop may use now."""
    if not _can_thread:
        return 1
    return _requested.get() or min(_default_threads(), _ext.cpu.openmp_limit())


def using_threads(threads: int | None) -> AbstractContextManager[None]:
    """Run compiled loops on `threads` threads within this block; None changes nothing."""
    return nullcontext() if threads is None else _requesting(threads)


@contextmanager
def _requesting(threads: int) -> Iterator[None]:
    if not (isinstance(threads, int | numbers.Integral) and 1 <= threads <= MAX_THREADS):
        raise SpecificationError(
            f"threads must be a whole number from 1 to {MAX_THREADS}, not {threads!r}"
        )
    token = _requested.set(threads)
    try:
        yield
    finally:
        _requested.reset(token)


def show_config() -> None:
    """Print the version, the instruction set and the number of threads in use.

    Examples
    --------
    >>> import ogive as og
    >>> og.show_config()
    ogive ...
    """
    from importlib.metadata import version

    print(f"ogive {version('ogive')}")
    print(f"instruction set: {_ext.INSTRUCTION_SET} (available: {', '.join(_ext.AVAILABLE)})")
    print(f"threads: {thread_count()}" + ("" if _ext.cpu.has_openmp() else " (no OpenMP)"))

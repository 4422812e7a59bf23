"""The engine's Shards, over a store of partitions."""

import uuid
from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

import numpy as np

from ogive.data.dask.stores import Store, Stored
from ogive.engine.dataset import Shards

T = TypeVar("T")
U = TypeVar("U")

DERIVED_VALUES_KEPT = 6


class ChainedCall:
    """A function to apply after those of the calls before it.

    Compiled kernels cannot be pickled, so a part keeps what a call gave only as a cache.
    """

    def __init__(
        self, before: "ChainedCall | None", function: Callable[..., Any], *args: Any
    ) -> None:
        self.before, self.function, self.args = before, function, args
        self.key = uuid.uuid4().hex

    def __call__(self, part: Stored) -> Any:
        value = part.value if self.before is None else self.before.cached(part)
        with np.errstate(all="ignore"):
            return self.function(value, *self.args)

    def cached(self, part: Stored) -> Any:
        if self.key in part.saved:
            return part.saved[self.key]
        value = part.derived.pop(self.key, None)
        part.derived[self.key] = value = self(part) if value is None else value
        for oldest in list(part.derived)[:-DERIVED_VALUES_KEPT]:
            part.derived.pop(oldest, None)
        return value


class PairedCall(ChainedCall):
    """The results of two chains of calls on one part."""

    def __init__(self, *calls: ChainedCall | None) -> None:
        self.calls, self.key = calls, uuid.uuid4().hex

    def cached(self, part: Stored) -> Any:
        return tuple(part.value if call is None else call.cached(part) for call in self.calls)


class Partitions(Generic[T]):
    """A value for each partition. `map` is lazy, `gather` fetches, and `keep` stores."""

    def __init__(self, store: Store, call: ChainedCall | None = None) -> None:
        self._store, self._call = store, call

    def is_open(self) -> bool:
        return self._store.is_open()

    def map(self, function: Callable[..., U], *arguments: Any) -> "Partitions[U]":
        return Partitions(self._store, ChainedCall(self._call, function, *arguments))

    def saved(self) -> "Partitions[T]":
        """The same values, computed once and not for each pass. They must be picklable."""
        assert self._call is not None
        self._store.save(self._call.key, self._call)
        return self

    def gather(self, function: Callable[..., U], *arguments: Any) -> list[U]:
        return self._store.run([ChainedCall(self._call, function, *arguments)] * len(self._store))

    def zip(self, other: Shards[Any]) -> Shards[Any]:
        assert isinstance(other, Partitions) and other._store is self._store
        return Partitions(self._store, PairedCall(self._call, other._call))

    def keep(self, function: Callable[..., U], own: Sequence[Any], *shared: Any) -> "Partitions[U]":
        """Store function(part, its own argument, *shared), leaving out parts whose own is None."""
        calls = [None if x is None else ChainedCall(self._call, function, x, *shared) for x in own]
        return Partitions(self._store.keep(calls))

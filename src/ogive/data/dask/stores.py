"""Where prepared partitions are kept: on a cluster's workers, or else in temporary files."""

import io
import mmap
import os
import pickle
import shutil
import tempfile
import uuid
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import cloudpickle
import dask
import numpy as np

from ogive.config import using_threads
from ogive.errors import SpecificationError

ALIGNMENT = 64


class Stored:
    """One partition's value, with a few values derived from it, which are never sent anywhere.

    The `saved` ones go with it to its file.
    """

    def __init__(self, value: Any, size: int, saved: dict[str, Any] | None = None) -> None:
        self.value, self.size, self.saved = value, size, saved or {}
        self.derived: dict[str, Any] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Stored, (self.value, self.size, self.saved)

    def __sizeof__(self) -> int:
        """Told the true size, Dask moves work to the data and not data to the work."""
        return self.size


Task = Callable[[Stored], Any]


class Store(Protocol):
    def __len__(self) -> int: ...

    def is_open(self) -> bool:
        """Whether the parts can still be reached."""

    def run(self, tasks: Sequence[Task]) -> list[Any]:
        """Each part's task, with the results brought here."""

    def keep(self, tasks: Sequence[Task | None]) -> "Store":
        """The results as new parts. A part with no task is left out."""

    def save(self, key: str, task: Task) -> None:
        """Add each part's result to its `saved` values, if it would otherwise be lost."""


def load(data: Any, prepare: Callable[[Any], Stored], threads: int | None) -> Store:
    """Prepare each partition of a Dask DataFrame once."""
    sources = data.to_delayed()
    parts = [
        dask.delayed(_on_threads)(threads, prepare, source, dask_key_name=key)
        for source, key in zip(sources, _keys("prepare", len(sources)), strict=True)
    ]
    client = getattr(dask.base.get_scheduler(), "__self__", None)
    if client is not None:
        return Workers(client, client.compute(parts), threads)
    folder = Folder()
    files = [dask.delayed(_write)(part, folder.path / uuid.uuid4().hex) for part in parts]
    return Files(folder, list(dask.compute(*files)))


def _keys(action: str, count: int) -> list[tuple[str, int]]:
    """A task group for each round. Dask takes a group with many more tasks than inputs for one that
    loads data, and then places its tasks without regard to where the parts are."""
    group = f"ogive-{action}-{uuid.uuid4().hex}"
    return [(group, number) for number in range(count)]


def _on_threads(threads: int | None, function: Callable[[Any], Any], argument: Any) -> Any:
    # Dask already runs a task on each core.
    with using_threads(threads or 1):
        return function(argument)


def _run(part: Stored, task: Task, threads: int | None) -> bytes:
    # Dask would bring arrays back unaligned in memory, which the compiled code refuses.
    return cloudpickle.dumps(_on_threads(threads, task, part))


def _keep(part: Stored, task: Task, threads: int | None) -> Stored:
    return Stored(_on_threads(threads, task, part), part.size)


@dataclass(frozen=True)
class Workers:
    """A Store on a cluster. Dask computes a partition again if its worker is lost."""

    client: Any
    futures: Sequence[Any]
    threads: int | None

    def __len__(self) -> int:
        return len(self.futures)

    def is_open(self) -> bool:
        return self.client.status == "running" and not any(f.cancelled() for f in self.futures)

    def run(self, tasks: Sequence[Task]) -> list[Any]:
        if not self.is_open():
            raise SpecificationError(
                "This needs the fit's rows, which were lost when its Dask client was closed or "
                "restarted. Ask for it while the client is open, or fit again."
            )
        keys = _keys("run", len(tasks))
        futures = self.client.map(_run, self.futures, tasks, key=keys, threads=self.threads)
        return list(map(pickle.loads, self.client.gather(futures)))

    def keep(self, tasks: Sequence[Task | None]) -> "Workers":
        pairs = [pair for pair in zip(self.futures, tasks, strict=True) if pair[1] is not None]
        keys = _keys("keep", len(pairs))
        futures = self.client.map(_keep, *zip(*pairs, strict=True), key=keys, threads=self.threads)
        return Workers(self.client, futures, self.threads)

    def save(self, key: str, task: Task) -> None:
        """A worker's parts stay in memory, and so do their derived values."""


class Folder:
    """A temporary folder, deleted with the last store that uses it."""

    def __init__(self) -> None:
        parent = dask.config.get("temporary-directory", None)
        self.path = Path(tempfile.mkdtemp(prefix="ogive-", dir=parent))
        weakref.finalize(self, _remove, self.path, os.getpid())


def _remove(folder: Path, owner: int) -> None:
    if os.getpid() == owner:  # a forked child must leave its parent's files
        shutil.rmtree(folder, ignore_errors=True)


@dataclass(frozen=True)
class File:
    """A pickled Stored whose arrays lie in a file, each at an (offset, size)."""

    path: Path
    skeleton: bytes
    arrays: list[tuple[int, int]]

    def open(self, folder: Folder) -> tuple[Stored, memoryview]:
        with self.path.open("rb") as file:
            mapping = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        # Windows cannot delete a mapped file, so the folder must outlive the mapping.
        weakref.finalize(mapping, lambda _: None, folder)
        view = memoryview(mapping)
        buffers = [view[offset : offset + size] for offset, size in self.arrays]
        return pickle.loads(self.skeleton, buffers=buffers), view


def _address(memory: memoryview) -> int:
    return int(np.frombuffer(memory, np.uint8).ctypes.data)


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        """NumPy would write a repeated constant out in full, and into the skeleton in memory."""
        if type(value) is np.ndarray and value.strides == (0,) and len(value):
            return np.broadcast_to, (value[:1].copy(), value.shape)
        return super().reducer_override(value)


def _write(part: Stored, path: Path, mapped: memoryview | None = None) -> File:
    """Append the part's arrays to the file, except those that are views of it already."""
    buffers: list[pickle.PickleBuffer] = []
    skeleton = io.BytesIO()
    _Pickler(skeleton, protocol=5, buffer_callback=buffers.append).dump(part)
    arrays = []
    with path.open("ab") as file:
        file.write(bytes(1))  # an empty file cannot be mapped
        for memory in (buffer.raw() for buffer in buffers):
            offset = -1 if mapped is None else _address(memory) - _address(mapped)
            if mapped is None or not 0 <= offset < len(mapped):
                file.write(bytes(ALIGNMENT - file.tell() % ALIGNMENT))
                offset = file.tell()
                file.write(memory)
            arrays.append((offset, len(memory)))
    return File(path, skeleton.getvalue(), arrays)


@dataclass(frozen=True)
class Files:
    """A Store on disk. One partition is mapped at a time, and its task has all the threads."""

    folder: Folder
    files: list[File]

    def __len__(self) -> int:
        return len(self.files)

    def is_open(self) -> bool:
        return True

    def run(self, tasks: Sequence[Task]) -> list[Any]:
        return [self._result(file, task) for file, task in zip(self.files, tasks, strict=True)]

    def _result(self, file: File, task: Task) -> Any:
        """A result that holds a view of the file is copied, or it would keep the file mapped."""
        part, view = file.open(self.folder)
        mapping, result = weakref.ref(view.obj), task(part)
        del part, view
        return result if mapping() is None else pickle.loads(cloudpickle.dumps(result))

    def keep(self, tasks: Sequence[Task | None]) -> "Files":
        files = []
        for file, task in zip(self.files, tasks, strict=True):
            if task is not None:
                part, mapped = file.open(self.folder)
                files.append(_write(Stored(task(part), part.size), file.path, mapped))
        return Files(self.folder, files)

    def save(self, key: str, task: Task) -> None:
        for number, file in enumerate(self.files):
            part, mapped = file.open(self.folder)
            part.saved[key] = task(part)
            self.files[number] = _write(part, file.path, mapped)

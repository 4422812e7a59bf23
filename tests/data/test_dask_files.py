"""Windows cannot delete a mapped file, so nothing may map a fit's files when they are deleted."""

import gc
import mmap
import weakref

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import ogive as og
from ogive.data.dask import stores


@pytest.fixture
def partitioned():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=600), "year": rng.integers(2000, 2004, 600)})
    frame["y"] = frame.x + rng.normal(size=600) > 0
    frame["firm"] = np.arange(600) // 10
    return dd.from_pandas(frame, npartitions=3)


@pytest.fixture
def mappings(monkeypatch, tmp_path):
    """Those that are open. At the end, none may have been open when the folder was deleted."""
    mapped, at_removal = weakref.WeakSet(), []
    new, remove = mmap.mmap, stores._remove

    def watched_mapping(*arguments, **options):
        mapped.add(mapping := new(*arguments, **options))
        return mapping

    def watched_removal(*arguments):
        at_removal.append(len(list(mapped)))
        remove(*arguments)

    monkeypatch.setattr(mmap, "mmap", watched_mapping)
    monkeypatch.setattr(stores, "_remove", watched_removal)
    with dask.config.set({"temporary-directory": str(tmp_path)}):
        yield mapped
    gc.collect()
    assert at_removal == [0]
    assert not list(tmp_path.iterdir())


def test_no_file_stays_mapped_between_calls(partitioned, mappings, tmp_path):
    """A fit often lives until Python exits, and its files are deleted then."""
    fit = og.logit("y ~ x * C(year)", partitioned, cluster="firm")
    fit.effects()
    fit.margins(by="year")
    str(fit.summary())
    gc.collect()
    assert list(tmp_path.iterdir())
    assert not list(mappings)


def test_files_outlive_a_view_of_them(partitioned, mappings, tmp_path):
    """As when a traceback holds a task's arrays."""
    store = stores.load(partitioned, lambda part: stores.Stored(part.x.to_numpy().copy(), 0), None)
    views = []
    store.run([lambda part: views.append(part.value)] * 3)
    del store
    assert len(list(mappings)) == 3
    assert list(tmp_path.iterdir())
    views.clear()


def test_a_constant_limit_is_not_kept_in_memory_for_each_row():
    x, error = np.random.default_rng(0).normal(size=(2, 40_000))
    data = dd.from_pandas(pd.DataFrame({"x": x, "y": x + error + 2}), npartitions=2)
    fit = og.truncreg("y ~ x", data, left=0)
    assert all(len(file.skeleton) < 60_000 for file in fit._sample.parts._store.files)

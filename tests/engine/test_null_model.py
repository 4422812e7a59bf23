"""A large fit's null log-likelihood, against that of the outcomes' own shares."""

import numpy as np
import pandas as pd
import pytest

import ogive as og


@pytest.mark.parametrize("weights", [{}, {"weights": "w"}, {"fweights": "f"}])
@pytest.mark.parametrize(
    ("model", "formula", "options", "outcomes"),
    [
        (og.ologit, "grade ~ x", {}, ["grade"]),
        (og.mlogit, "grade ~ x", {}, ["grade"]),
        (og.biprobit, ["y ~ x", "s ~ z"], {}, ["y", "s"]),
        (og.heckoprobit, "seen ~ x", {"select": "s ~ x + z"}, ["seen"]),
    ],
)
def test_the_null_model_fits_each_cell(model, formula, options, outcomes, weights):
    random = np.random.default_rng(0)
    x, z, e, u = random.normal(size=(4, 2500))
    data = pd.DataFrame({"x": x, "z": z, "y": x + e > 0, "s": z + e / 2 + u > 0, "one": 1})
    data = data.assign(w=random.uniform(1, 3, 2500), f=random.integers(3, size=2500))
    data["grade"] = np.digitize(x + e, [-1, 0.5])
    data["seen"] = data["grade"].where(data["s"])
    fit = model(formula, data, **options, **weights)
    totals = data.groupby(outcomes, dropna=False)[[*weights.values(), "one"][0]].sum()
    assert fit.llnull == pytest.approx(totals @ np.log(totals / totals.sum()), rel=1e-10)

"""Sums from an index's moments within bins, against the same sums taken row by row."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import ogive as og
from ogive.effects import bins

ROWS = 9000


def simulated():
    random = np.random.default_rng(0)
    data = pd.DataFrame({"x": random.normal(size=ROWS), "w": random.uniform(1, 2, ROWS)})
    data["g"], data["h"] = random.integers(12, size=ROWS), random.integers(30, size=ROWS)
    data["person"] = np.arange(ROWS) // 6
    index = data["x"] / 2 + np.sin(data["g"]) / 3 + random.normal(size=ROWS // 6)[data["person"]]
    latent = index + random.normal(size=ROWS)
    sharp = data["x"] + np.sin(data["g"]) + 1e-3 * random.normal(size=ROWS)
    return data.assign(y=latent > 0, grade=np.digitize(latent, [-1, 1]), z=latent, sharp=sharp)


@pytest.mark.parametrize(
    ("model", "formula", "options", "is_binned"),
    [
        (og.probit, "y ~ x + C(g) + C(h) * w", {"weights": "w"}, True),
        (og.ologit, "grade ~ x + C(g)", {"offset": "w"}, True),
        (og.tobit, "z ~ x + C(g)", {"left": 0}, True),
        (og.logit, "y ~ x", {"panel": "person"}, True),
        (og.tobit, "sharp ~ x + C(g)", {"left": 0}, False),  # its mean has a kink
    ],
)
def test_effects_are_those_of_the_rows(model, formula, options, is_binned, monkeypatch):
    fit, found, binned = model(formula, simulated(), **options), [], bins._binned
    variables = "x" if "panel" in options else ["x", "g"]
    monkeypatch.setattr(bins, "_binned", lambda *given: found.append(binned(*given)) or found[-1])
    monkeypatch.setattr(bins, "FIXED_COST", 0)
    effects = fit.effects(variables=variables)
    assert found and all((each is not None) == is_binned for each in found)
    monkeypatch.setattr(bins, "FEWEST_ROWS", ROWS)
    expected = fit.effects(variables=variables)
    assert_allclose(effects.params, expected.params, rtol=1e-11, atol=1e-13)
    assert_allclose(effects.bse, expected.bse, rtol=1e-10)

"""Refuses a scale equation whose regressors lie too far from zero, as a calendar year can.

The other parameters are stated for scale regressors of zero. So they carry a factor exp(zg), at the
mean of z, which a float may not hold.
"""

import math

import numpy as np

from ogive.engine.design import Floats
from ogive.engine.maximize import Solution, by_centred_scales
from ogive.engine.objective import Objective
from ogive.errors import DataError

# Variances carry the factor's square, and overflow a little past the first of these values of zg.
# Past the second, the factor is reason enough for a fit to fail.
LARGEST_SHIFT, TROUBLESOME_SHIFT = 320, 100


def refuse_distant_scales(solution: Solution) -> None:
    objective, point = solution.objective, solution.point
    if point.converged:
        _refuse_past(LARGEST_SHIFT, objective, point.theta)
    elif (
        objective.constraints is None and (theta := by_centred_scales(objective, None)) is not None
    ):
        _refuse_past(TROUBLESOME_SHIFT, objective, theta)


def _refuse_past(largest: float, objective: Objective, theta: Floats) -> None:
    for scale in (e for e in objective.parameters.equations if e.role == "scale"):
        span, means = scale.span, objective.conditioned[scale.design].means()
        shifts = means * (objective.conditioning[span, span] @ objective.expand(theta)[span])
        if abs(shifts.sum()) > largest:
            worst = int(np.argmax(np.abs(shifts)))
            name = objective.likelihood.designs[scale.design].names[worst]
            raise DataError(
                f"The scale regressor {name} is too far from zero: the other parameters would be "
                f"multiplied by about 1e{abs(shifts.sum()) / math.log(10):.0f} or its inverse, and "
                f"overflow. Centre it, by subtracting about {means[worst]:.4g}."
            )

"""Numerical derivatives of a row-by-row function in its few indices, whatever the regressors."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ogive.engine.design import Floats

# For an index of natural size one. Truncation and rounding errors are then both near 1e-8.
STEP = 3e-4
MOST_RESCALINGS = 8

RowFunction = Callable[[Sequence[Any]], Floats]


def index_derivatives(
    function: RowFunction,
    indices: Sequence[Any],
    order: int,
    scaled: Sequence[bool],
    longest: Sequence[float] = (),
) -> tuple[list[Floats], list[float]]:
    """Each row's value, first derivatives, and second ones in the order (0,0), (1,0), (1,1), ...

    An index is an array or one number. Those not already `scaled` get a step to suit their units,
    which is at most any `longest`. The steps are returned too.
    """

    def moved(*steps: tuple[int, float]) -> Floats:
        changed = list(indices)
        for k, step in steps:
            changed[k] = changed[k] + step
        return function(changed)

    value = function(indices)
    if order == 0 or not np.isfinite(value).all():
        return [value], []
    steps, firsts, curvatures, seconds = [], [], [], []
    for k, index in enumerate(indices):
        step = STEP * max(1.0, 1e-3 * float(np.abs(index).max(initial=0)))
        step, most = (longest[k], 1) if longest else (step, math.inf)
        for _ in range(MOST_RESCALINGS):
            up, down = moved((k, step)), moved((k, -step))
            rise, curvature = up - down, up + down - 2 * value
            factor = 1 if scaled[k] else min(_rescaling(rise, curvature), most)
            if 1 / 8 < factor < 8:
                break
            step *= factor
        else:
            step /= factor
        steps.append(step)
        firsts.append(rise / (2 * step))
        curvatures.append(curvature)
        for j in range(k if order == 2 else 0):
            both = moved((k, step), (j, steps[j])) + moved((k, -step), (j, -steps[j])) - 2 * value
            seconds.append((both - curvature - curvatures[j]) / (2 * step * steps[j]))
        seconds.append(curvature / step**2)
    return [value, *firsts, *(seconds if order == 2 else ())], steps


def _rescaling(rise: Floats, curvature: Floats) -> float:
    """By how much a step should change, to move the function as STEP would in natural units."""
    slope, size = float(np.abs(rise).mean()) / 2, float(np.abs(curvature).mean())
    if not math.isfinite(slope + size):
        return 1e-2
    # Far from a maximum the slope is steep beside the size, which must still be resolved.
    moved = max(math.sqrt(size), slope / 30)
    return min(STEP / moved, 1e3) if moved else 1.0

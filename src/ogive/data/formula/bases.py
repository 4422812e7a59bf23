"""formulaic's splines and polynomials, with their exact slopes, from what it has learned.

Its own evaluation makes dozens of temporary columns, and takes several times as long as a fit.
Each function here takes x as an array or a Dual, and gives None for a case that it leaves to it.
"""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ogive._ext.splines import b_splines
from ogive.config import thread_count
from ogive.engine.design import Floats, in_pieces
from ogive.parsing.dual import Dual

CACHED_ROWS = 1 << 13

State = dict[str, Any]
Given = dict[str, Any]  # a call's arguments, by name
Original = Callable[[Floats], Any]  # formulaic's own result at some points


def basis_spline(x: Any, state: State, given: Given, original: Original) -> Any:
    knots, degree = np.array(state["knots"], np.float64), given["degree"]
    gaps = np.diff(knots)
    # The slope jumps at a linear spline's knots, and may do so at repeated ones.
    is_smooth = degree > 1 and gaps[degree:-degree].all()
    if not (gaps >= 0).all() or (isinstance(x, Dual) and not is_smooth):
        return None
    fields = range(not given["include_intercept"], len(gaps) - degree)
    columns = _spline_columns(x, knots, degree, len(fields), None, original)
    return _named(fields, columns, given["include_intercept"])


def cubic_spline(x: Any, state: State, given: Given, original: Original) -> Any:
    constraints = state["constraints"]
    rows = None if constraints is None else tuple(map(tuple, np.atleast_2d(constraints)))
    knots, multiples = _in_b_splines(tuple(state["knots"]), state["cyclic"], rows)
    columns = _spline_columns(x, knots, 3, len(multiples), multiples, original)
    return _named(range(1, len(multiples) + 1), columns)


@functools.lru_cache(maxsize=32)
def _in_b_splines(
    knots: tuple[float, ...], cyclic: bool, constraints: Any
) -> tuple[Floats, Floats]:
    """Cubic B-splines' knots, and the multiples of them that make each column of cr or cc.

    They are matched at the means of three successive knots, where the system is well conditioned.
    """
    from formulaic.transforms import TRANSFORMS

    padded = np.pad(np.array(knots, np.float64), 3, mode="edge")
    points = sliding_window_view(padded[1:-1], 3).mean(axis=1).clip(knots[0], knots[-1])
    state = {"knots": knots, "cyclic": cyclic, "constraints": constraints and np.array(constraints)}
    wanted = np.array([*TRANSFORMS["cr"](points, _state=state).values()])
    splines = b_splines(points, padded, 3, len(points), None, False, 1)
    return padded, np.ascontiguousarray(np.linalg.solve(splines.T, wanted.T).T)


def _spline_columns(
    x: Any, knots: Floats, degree: int, width: int, multiples: Floats | None, original: Original
) -> list[Any]:
    points = np.ascontiguousarray(x.value if isinstance(x, Dual) else x)
    values = b_splines(points, knots, degree, width, multiples, False, thread_count())
    if not knots[0] <= points.min() <= points.max() <= knots[-1]:
        outside = ~((knots[0] <= points) & (points <= knots[-1]))
        values[:, outside] = [*original(np.asarray(x)[outside]).values()]  # a Dual refuses
    if not isinstance(x, Dual):
        return list(values)
    slopes = b_splines(points, knots, degree, width, multiples, True, thread_count())
    slopes *= x.slope
    return list(map(Dual, values, slopes))


def polynomials(x: Any, state: State, given: Given, original: Original) -> Any:
    from formulaic.materializers.types import FactorValues

    fields = range(1, given["degree"] + 1)
    if isinstance(x, Dual):
        return _named(fields, list(_recurrence(x, state, len(fields))))
    matrix = np.empty((len(x), len(fields)), order="F")
    for rows in in_pieces(len(x), CACHED_ROWS):
        for k, column in enumerate(_recurrence(x[rows], state, len(fields))):
            matrix[rows, k] = column
    return FactorValues(matrix, column_names=tuple(map(str, fields)))


def _recurrence(x: Any, state: State, degree: int) -> Iterator[Any]:
    """p[k+1] = (x - alpha[k]) p[k] - p[k-1] norms2[k] / norms2[k-1], each scaled to length 1."""
    before, current, squares = 0.0, 1.0, state["norms2"]
    for k in range(degree):
        step = squares[k] / squares[k - 1] if k else 0
        before, current = current, (x - state["alpha"][k]) * current - step * before
        yield current / np.sqrt(squares[k + 1])


def scaled(x: Any, state: State, given: Given, original: Original) -> Any:
    if not isinstance(x, Dual):
        return None
    return Dual(original(x.value), x.slope / (1 if state["scale"] is None else state["scale"]))


def _named(fields: range, columns: Sequence[Any], spans_intercept: bool = False) -> Any:
    from formulaic.materializers.types import FactorValues

    return FactorValues(dict(zip(fields, columns, strict=True)), spans_intercept=spans_intercept)


EVALUATED: dict[str, Callable[[Any, State, Given, Original], Any]] = {
    **dict.fromkeys(["center", "scale", "standardize"], scaled),
    **dict.fromkeys(["cr", "cc"], cubic_spline),
    "bs": basis_spline,
    "poly": polynomials,
}

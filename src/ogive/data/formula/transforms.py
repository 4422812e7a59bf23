"""What formulaic's transforms and the usual summaries learn from the rows, which may have
frequencies; and how many columns a transform is about to make."""

import functools
import inspect
from collections.abc import Callable
from numbers import Number
from operator import length_hint
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ogive.data.formula.bases import EVALUATED, State
from ogive.data.limits import MAX_SPLINE_DEGREE, check_column_count
from ogive.engine.design import Floats, in_pieces
from ogive.errors import DataError
from ogive.parsing.dual import Dual


class NeedsRepeatedRows(Exception):
    """A function of the rows that has no weighted form here."""


class TransformCall(NamedTuple):
    function: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    def arguments(self) -> dict[str, Any]:
        defaults = _defaults(self.function, len(self.args), *self.kwargs)
        return defaults | dict(zip(defaults, self.args, strict=False)) | self.kwargs

    def at(self, x: Any, state: State) -> Any:
        """formulaic's own result, with another first argument."""
        return self.function(x, *self.args[1:], **self.kwargs, _state=state)


@functools.lru_cache(maxsize=128)
def _defaults(function: Callable[..., Any], positional: int, *keywords: str) -> dict[str, Any]:
    """Every parameter in order, with None for those given. A call that cannot be bound raises."""
    bound = inspect.signature(function).bind(*[None] * positional, **dict.fromkeys(keywords))
    bound.apply_defaults()
    return bound.arguments


def _name(function: Any) -> str | None:
    from formulaic.transforms import TRANSFORMS

    return next((name for name in LEARNED if TRANSFORMS[name] is function), None)


def check_size(name: str, call: TransformCall, rows: int) -> None:
    if (kind := _name(call.function)) is None:
        return
    given = call.arguments()
    df, degree = (int(given.get(key) or 0) for key in ("df", "degree"))
    check_column_count(name, max(df, length_hint(given.get("knots")) + degree), rows)
    if kind == "bs" and degree > MAX_SPLINE_DEGREE:
        raise DataError(
            f"{name} is of degree {degree:,}, and the limit is {MAX_SPLINE_DEGREE}. For a more "
            "flexible curve, raise df."
        )


def transformed(call: TransformCall, state: State, frequencies: Floats | None) -> Any:
    """A transform's result. An empty `state` is first learned."""
    if state or not _start_from_ends(call, state):
        result = _evaluated(call, state)
        if frequencies is None or not state:
            return result
    if (kind := _name(call.function)) is None or (
        frequencies is not None and np.shape(call.args[0]) != frequencies.shape
    ):
        raise NeedsRepeatedRows
    LEARNED[kind](state, np.asarray(call.args[0], np.float64), frequencies, call)
    return _evaluated(call, state)


def _numbers(call: TransformCall) -> Any:
    """The first argument, if it is one column of float64 or a Dual."""
    x: Any = call.args[0] if call.args else None
    is_plain = getattr(x, "dtype", None) == np.float64 and np.ndim(x) == 1 and np.size(x)
    return np.asarray(x) if is_plain else x if isinstance(x, Dual) else None


def _start_from_ends(call: TransformCall, state: State) -> bool:
    """Have formulaic check a basis's options and set up its state on just the least and most x."""
    if _name(call.function) not in ("bs", "cr", "cc", "poly"):
        return False
    x, given = _numbers(call), call.arguments()
    if not isinstance(x, np.ndarray) or given.get("raw"):
        return False
    low, high = x.min(), x.max()
    lower, upper = given.get("lower_bound"), given.get("upper_bound")
    if not (low if lower is None else lower) <= low < high <= (high if upper is None else upper):
        return False
    with np.errstate(all="ignore"):  # two points do not determine a polynomial
        call.at(np.array([low, high]), state)
    return True


def _evaluated(call: TransformCall, state: State) -> Any:
    result = None
    if state and (kind := _name(call.function)) and (x := _numbers(call)) is not None:
        result = EVALUATED[kind](x, state, call.arguments(), lambda points: call.at(points, state))
    return call.function(*call.args, **call.kwargs, _state=state) if result is None else result


def quantiles(x: Floats, frequencies: Floats | None, shares: Any) -> Any:
    """NumPy's default quantiles of the repeated rows."""
    if frequencies is None:
        return _sorted_quantiles(np.sort(x), None, shares)  # sorting is vectorised
    order = np.argsort(x)
    return _sorted_quantiles(x[order], frequencies[order].cumsum(), shares)


def _sorted_quantiles(x: Floats, ends: Floats | None, shares: Any) -> Any:
    """`ends` has the cumulative frequencies."""
    place = np.asarray(shares, np.float64) * ((len(x) if ends is None else ends[-1]) - 1)
    low, high = (
        x[whole.astype(np.intp) if ends is None else ends.searchsorted(whole, "right")]
        for whole in (np.floor(place), np.ceil(place))
    )
    return low + (high - low) * (place - np.floor(place))


def _mean(x: Floats, frequencies: Floats | None) -> Any:
    return np.average(x, weights=frequencies)


def _mean_square(x: Floats, frequencies: Floats | None, ddof: float) -> Any:
    count = len(x) if frequencies is None else frequencies.sum()
    return _mean(x * x, frequencies) * count / (count - ddof)


def _scale(state: State, x: Floats, frequencies: Floats | None, call: TransformCall) -> None:
    given = call.arguments()
    if given.get("center", True) is True:
        state["center"] = _mean(x, frequencies)
    if given.get("scale", given.get("rescale")) is True:
        centred = x if state["center"] is None else x - state["center"]
        state["scale"] = np.sqrt(_mean_square(centred, frequencies, state["ddof"]))


def _basis_spline(state: State, x: Floats, frequencies: Floats | None, call: TransformCall) -> None:
    given = call.arguments()
    if not given["df"]:
        return
    used = ~np.isnan(x)
    if getattr(given["extrapolation"], "value", given["extrapolation"]) != "extend":
        used = (state["lower_bound"] <= x) & (x <= state["upper_bound"])
    if not used.all():
        x, frequencies = x[used], None if frequencies is None else frequencies[used]
    inner = slice(given["degree"] + 1, -given["degree"] - 1)
    if count := len(state["knots"][inner]):
        shares = np.linspace(0, 1, count + 2)[1:-1]
        state["knots"][inner] = quantiles(x, frequencies, shares).tolist()


def _cubic_spline(state: State, x: Floats, frequencies: Floats | None, call: TransformCall) -> None:
    """Its knots come from the distinct values, so only a centring depends on the frequencies."""
    given = call.arguments()
    if given["df"] is not None:
        distinct = np.unique(x)
        start = distinct.searchsorted(state["lower_bound"])
        distinct = distinct[start : distinct.searchsorted(state["upper_bound"], "right")]
        shares = np.linspace(0, 100, len(state["knots"]))[1:-1] / 100
        state["knots"][1:-1] = _sorted_quantiles(distinct, None, shares).tolist()
    if isinstance(given["constraints"], str):
        rule = getattr(given["extrapolation"], "value", given["extrapolation"])
        options = {"extrapolation": "extend" if rule == "zero" else rule}
        free, sums = state | {"constraints": None}, np.zeros(())
        for rows in in_pieces(len(x)):
            columns = _evaluated(TransformCall(call.function, (x[rows],), options), free).values()
            weights = 1 if frequencies is None else frequencies[rows]
            sums = sums + [(column * weights).sum() for column in columns]
        state["constraints"] = sums[None] / (len(x) if frequencies is None else frequencies.sum())


def _polynomials(state: State, x: Floats, frequencies: Floats | None, call: TransformCall) -> None:
    """The three-term recurrence of orthogonal polynomials, in place."""
    centres, squares = state["alpha"], state["norms2"]
    before, current, spare = np.zeros(len(x)), np.ones(len(x)), np.empty(len(x))
    for degree in range(len(squares)):
        np.square(current, out=spare)
        if frequencies is not None:
            spare *= frequencies
        squares[degree] = spare.sum()
        if degree + 1 < len(squares):
            centres[degree] = np.multiply(spare, x, out=spare).sum() / squares[degree]
            before *= -squares[degree] / squares[degree - 1] if degree else 0
            before += np.multiply(np.subtract(x, centres[degree], out=spare), current, out=spare)
            before, current = current, before


# Each corrects a state that was learned from other rows, or from each row once.
LEARNED: dict[str, Callable[[State, Floats, Floats | None, TransformCall], None]] = {
    **dict.fromkeys(["center", "scale", "standardize"], _scale),
    **dict.fromkeys(["cr", "cc"], _cubic_spline),
    "bs": _basis_spline,
    "poly": _polynomials,
}


def weighted_summary(call: TransformCall, unweighted: Any, frequencies: Floats) -> Any:
    """A summary of a column, as NumPy's function or as the column's method."""
    function, args, kwargs = call
    owner, name = getattr(function, "__self__", None), getattr(function, "__name__", "")
    is_method = isinstance(owner, pd.Series)
    is_numpy = vars(np).get(name) is function
    if is_numpy and all(isinstance(x, Number | str) for x in (*args, *kwargs.values())):
        return unweighted  # a constant, such as np.sqrt(2)
    column, *rest = (owner, *args) if is_method else args or [None]
    if not (
        (is_method or is_numpy)
        and isinstance(column, pd.Series)
        and column.dtype in (np.float64, np.bool_)
        and column.index.equals(pd.RangeIndex(len(frequencies)))
        and np.isfinite(x := column.to_numpy(np.float64)).all()
    ):
        raise NeedsRepeatedRows
    match name, rest, list(kwargs):
        case (("min" | "max"), [], []):
            return unweighted
        case "sum", [], []:
            return (x * frequencies).sum()
        case "mean", [], []:
            return _mean(x, frequencies)
        case (("var" | "std"), [], ([] | ["ddof"])):
            ddof = kwargs.get("ddof", int(is_method))
            variance = _mean_square(x - _mean(x, frequencies), frequencies, ddof)
            return variance if name == "var" else np.sqrt(variance)
        case "median", [], []:
            return quantiles(x, frequencies, 0.5)
        case (("quantile" | "percentile"), [shares], []):
            found = quantiles(
                x, frequencies, np.asarray(shares) / (1 if name == "quantile" else 100)
            )
            is_series = isinstance(unweighted, pd.Series)
            return pd.Series(found, unweighted.index) if is_series else found
    raise NeedsRepeatedRows

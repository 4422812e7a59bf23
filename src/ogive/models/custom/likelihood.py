"""A user's own likelihood: a NumPy function of named indices and columns."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial, reduce
from typing import Any, TypeAlias, Unpack

import numpy as np
from numpy.typing import ArrayLike

from ogive.engine.dataset import Local, Rows
from ogive.engine.description import Description
from ogive.engine.design import PIECE_ROWS, Column, Design, Floats, Mask, Selection, in_pieces
from ogive.engine.differences import index_derivatives
from ogive.engine.estimator import Estimator
from ogive.engine.inputs import Regressors, Sampled, as_array, as_design, make_rows
from ogive.engine.kernel import Basis, Family, Index, Kernel, RowKernel, Sums, given_kernel
from ogive.engine.likelihood import linear_index
from ogive.engine.maximize import Solution
from ogive.engine.model import Model
from ogive.engine.objective import Objective
from ogive.engine.parameters import Atanh, Log, Role, Transform
from ogive.errors import MissingInputs, SpecificationError
from ogive.models.array_options import on_arrays

RowLikelihood: TypeAlias = Callable[[Mapping[str, Any], Mapping[str, Any]], ArrayLike]
Free: TypeAlias = Mapping[str, str] | Sequence[str] | None

KINDS = {"real": Transform, "positive": Log, "correlation": Atanh}
ROLES: dict[str, Role] = {"natural": "free", "log": "sigma", "atanh": "correlation"}


def read_free(free: Free, equations: Sequence[str]) -> dict[str, Transform]:
    named = [free] if isinstance(free, str) else free or ()
    kinds = named if isinstance(named, Mapping) else dict.fromkeys(named, "real")
    for name, kind in kinds.items():
        if not isinstance(kind, str) or kind not in KINDS:
            raise SpecificationError(f"free gives {name} the kind {kind!r}, not one of {[*KINDS]}.")
        if name in equations:
            raise SpecificationError(f"{name} names both an equation and a free parameter.")
    return {name: KINDS[kind]() for name, kind in kinds.items()}


def call_loglike(
    loglike: RowLikelihood, index: Mapping[str, Any], columns: Mapping[str, Any], length: int
) -> Floats:
    try:
        values = np.asarray(loglike(index, columns))
    except Exception as error:
        error.add_note(
            f"ogive called loglike on {length} rows, with the indices {[*index]}. It may be given "
            "any of the rows, so it must take all its data from its two arguments."
        )
        raise
    if values.shape != (length,) or values.dtype.kind not in "fiu":
        raise SpecificationError(
            f"loglike must return one number for each of the {length} rows that it is given, not "
            f"{values.dtype} of shape {values.shape}. Do not sum over the rows."
        )
    return values.astype(np.float64, copy=False)


MLE = Description("mle", "Maximum likelihood", is_custom=True, slopes_test="wald")


class Custom(Estimator):
    """`keys` names the indices: the equations, then the free parameters."""

    # Calls of a Python function cost so much that small samples pay for a start.
    sample_rows = 512
    # The differences are good to about 1e-8, so a shorter step would only follow their error.
    tolerance = 1e-7

    def __init__(
        self,
        loglike: RowLikelihood,
        equations: Sequence[str],
        designs: Sequence[Design],
        free: Mapping[str, Transform],
        columns: Sequence[str],
    ) -> None:
        super().__init__(MLE, ", ".join(equations), designs)
        self.loglike, self.free, self.columns = loglike, free, columns
        self.keys = [*equations, *free]
        for number, label in enumerate(equations):
            self.parameters.add_equation(label, designs, number, prefixed=len(equations) > 1)
        for name, transform in free.items():
            self.parameters.add_ancillary([name], ROLES[transform.interval], transform)

    def family(self) -> Family:
        raise NotImplementedError("the user's function stands in for a compiled family")

    def indices(self, rows: Rows, bases: Sequence[Basis]) -> list[Index]:
        means = [linear_index(equation, rows, bases) for equation in self.parameters.equations]
        return means + [Index(constant=block.span.start) for block in self.parameters.ancillary]

    def kernel(self, rows: Rows, bases: Sequence[Basis]) -> Kernel:
        return CustomKernel(self, rows, bases)

    def natural(self, indices: Sequence[Any]) -> dict[str, Any]:
        """What the user's functions are given: free parameters are on their natural scale."""
        named = dict(zip(self.keys, indices, strict=True))
        for name, transform in self.free.items():
            named[name] = float(transform.natural(np.array([named[name]]))[0])
        return named

    def values(self, outcomes: Sequence[Column], indices: Sequence[Any]) -> Floats:
        columns = dict(zip(self.columns, outcomes, strict=True))
        return call_loglike(self.loglike, self.natural(indices), columns, len(indices[0]))

    def start(self, objective: Objective) -> Floats:
        return np.zeros(len(self.parameters))

    def solve(self, objective: Objective, start: Floats | None) -> Solution:
        at = objective.expand(self.start(objective) if start is None else start)
        checks = objective.kernels.gather(CustomKernel.check, at)
        lacking = np.concatenate([rows for rows, _, _ in checks])
        if lacking.any():
            names = ", ".join(dict.fromkeys(name for _, names, _ in checks for name in names))
            raise MissingInputs(f"missing values of {names}", lacking)
        if count := sum(undefined for _, _, undefined in checks):
            raise SpecificationError(
                f"loglike is NaN or infinite in {count:,} rows at the starting values. By default "
                "the coefficients and real parameters start at 0, positive ones at 1 and "
                "correlations at 0; give others with start=."
            )
        return super().solve(objective, start)


class CustomKernel(Kernel):
    """Differences the user's function in its indices, and has the row driver do the sums."""

    def __init__(self, likelihood: Custom, rows: Rows, bases: Sequence[Basis]) -> None:
        self.rows, self._likelihood, self._bases = rows, likelihood, bases
        self._indices = likelihood.indices(rows, bases)
        self._samples: dict[int, CustomKernel] = {}

    def _in_pieces(self, theta: Floats, order: int) -> Iterator[RowKernel]:
        """Differencing holds a dozen columns at once, which for a piece stay in cache."""
        # Each piece also adds up a whole Hessian.
        pieces = in_pieces(self.rows.length, max(PIECE_ROWS, len(theta) ** 2))
        if len(pieces) == 1:
            yield self._given(theta, order)
            return
        # A piece of sorted rows may be so flat that its own steps would be too long.
        steps = self._take(slice(None, None, len(pieces) | 1))._differences(theta, min(order, 1))[1]
        for piece in pieces:
            yield self._take(piece)._given(theta, order, steps)

    def _take(self, rows: Selection) -> CustomKernel:
        return CustomKernel(self._likelihood, self.rows.take(rows), self._bases)

    def _index_values(self, theta: Floats) -> list[Any]:
        count = len(self.rows.designs)
        derivatives = given_kernel(self._indices[:count], (), self.rows, len(theta)).index_values(
            theta
        )
        derivatives.flags.writeable = False
        return [*derivatives, *(theta[index.constant] for index in self._indices[count:])]

    def _differences(
        self, theta: Floats, order: int, steps: Sequence[float] = ()
    ) -> tuple[list[Floats], list[float]]:
        scaled = [False] * len(self.rows.designs)
        scaled += [transform.interval != "natural" for transform in self._likelihood.free.values()]
        function = partial(self._likelihood.values, self.rows.outcomes)
        with np.errstate(all="ignore"):
            return index_derivatives(function, self._index_values(theta), order, scaled, steps)

    def _given(self, theta: Floats, order: int, steps: Sequence[float] = ()) -> RowKernel:
        derivatives = self._differences(theta, order, steps)[0]
        return given_kernel(self._indices, derivatives, self.rows, len(theta))

    def evaluate(self, theta: Floats, order: int, subsample_stride: int) -> Sums:
        if subsample_stride == 1:
            return _added(x.evaluate(theta, order, 1) for x in self._in_pieces(theta, order))
        if subsample_stride not in self._samples:
            rows = np.arange(0, self.rows.length, subsample_stride)
            self._samples[subsample_stride] = self._take(rows)
        return self._samples[subsample_stride].evaluate(theta, order, 1)

    def outer(self, theta: Floats, power: int) -> Sums:
        return _added(x.outer(theta, power) for x in self._in_pieces(theta, 1))

    def cluster_scores(self, theta: Floats, codes: Column, start: int, stop: int) -> Floats:
        return self._given(theta, 1).cluster_scores(theta, codes, start, stop)

    def derivatives(self, theta: Floats) -> Floats:
        return self._given(theta, 1).derivatives(theta)

    def check(self, theta: Floats) -> tuple[Mask, list[str], int]:
        """The rows that lack a value they need, those columns, and how many rows are undefined."""
        indices, length = self._index_values(theta), self.rows.length
        undefined, lacking, names = 0, np.zeros(length, bool), []
        for piece in in_pieces(length):
            outcomes = [column[piece] for column in self.rows.outcomes]
            values = self._likelihood.values(outcomes, _in_rows(indices, piece))
            undefined += int(np.count_nonzero(~np.isfinite(values)))
        for position, name in enumerate(self._likelihood.columns):
            if (needed := self._needs(position, indices)).any():
                lacking |= needed
                names.append(name)
        return lacking, names, undefined

    def _needs(self, position: int, indices: Sequence[Any]) -> Mask:
        """The rows where a column's missing value gives NaN, or passes for one of its real values.

        A row is kept if the function ignores the value, or has a case of its own for a missing one.
        """
        column = self.rows.outcomes[position]
        missing = column != column
        if not missing.any() or missing.all():
            return missing
        seen = np.unique(column[~missing])
        outcomes, trials = [values[missing] for values in self.rows.outcomes], []
        # Away from zero, where many likelihoods are the same whatever the outcome.
        there = [index + 0.1 + 0.07 * k for k, index in enumerate(_in_rows(indices, missing))]
        as_is = self._likelihood.values(outcomes, there)
        for value in seen[np.unique(np.linspace(0, len(seen) - 1, 12).astype(int))]:
            outcomes[position] = np.full_like(outcomes[position], value)
            trials.append(self._likelihood.values(outcomes, there) == as_is)
        missing[missing] = np.isnan(as_is) | (np.any(trials, axis=0) & ~np.all(trials, axis=0))
        return missing


def _in_rows(indices: Sequence[Any], rows: Selection) -> list[Any]:
    return [index[rows] if np.ndim(index) else index for index in indices]


def _added(parts: Iterable[Sums]) -> Sums:
    return reduce(lambda a, b: (a[0] + b[0], a[1] + b[1], a[2] + b[2]), parts)


@on_arrays
def mle(
    equations: Mapping[str, Regressors],
    columns: Mapping[str, ArrayLike],
    *,
    loglike: RowLikelihood,
    free: Free = None,
    **sampled: Unpack[Sampled],
) -> Model:
    """Maximum likelihood, for a log-likelihood that you write as a function of linear indices.

    Parameters
    ----------
    equations : dict
        From each index's name to its regressors, a matrix or a Design.
    columns : dict
        The arrays that `loglike` reads, by name.
    loglike : callable
        `loglike(index, columns)` gives each row's log-likelihood. `index` has each equation's xb
        as an array, and each free parameter as a number.
    free : dict, optional
        From each further parameter's name to "real", "positive" or "correlation".
    {sampled}

    Examples
    --------
    {latent}
    >>> def probit(index, columns):
    ...     return og.special.norm_logcdf((2 * columns["y"] - 1) * index["xb"])
    >>> og.arrays.mle({"xb": x}, {"y": latent > 0}, loglike=probit).fit().params.round(2)
    array([0.44, 0.94])
    """
    if not equations:
        raise SpecificationError("mle needs at least one equation.")
    designs = [as_design(x) for x in equations.values()]
    outcomes = [as_array(column, name).view() for name, column in columns.items()]
    for outcome in outcomes:
        outcome.flags.writeable = False
    likelihood = Custom(loglike, [*equations], designs, read_free(free, [*equations]), [*columns])
    return Model(likelihood, Local(make_rows(designs, outcomes, **sampled)))

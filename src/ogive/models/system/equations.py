"""One equation of a system, on plain arrays: what each row shows of its latent outcome."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple, TypeAlias, get_args

import numpy as np
from numpy.typing import ArrayLike

from ogive.docstrings import documented
from ogive.engine.censoring import censored_bounds, interval_bounds
from ogive.engine.design import Column, Design, Mask
from ogive.engine.inputs import (
    Regressors,
    as_binary,
    as_codes,
    as_design,
    as_finite,
    as_numbers,
    where_selected,
    without_intercept,
)
from ogive.errors import DataError, SpecificationError
from ogive.models.array_options import SHARED_TEXT

EquationKind: TypeAlias = Literal["linear", "probit", "oprobit", "tobit", "intreg"]
KINDS = get_args(EquationKind)
# A probit's outcome in the rows that do not observe it.
UNSEEN = -1


@dataclass(frozen=True, slots=True)
class Response:
    """What a system knows of an equation's outcome. It holds no rows."""

    name: str
    kind: EquationKind
    levels: tuple[Any, ...] = ()
    # A Tobit's limits, by side, as a message shows them.
    limits: dict[str, str] = field(default_factory=dict)

    @property
    def is_continuous(self) -> bool:
        return self.kind not in ("probit", "oprobit")

    @property
    def has_bounds(self) -> bool:
        return self.kind in ("tobit", "intreg")


class SystemEquation(NamedTuple):
    """Where it is not observed, `values` is 0, UNSEEN for a probit, or one past the last level."""

    response: Response
    design: Design
    values: Column
    bounds: tuple[Column, ...] = ()  # the lower and upper, if the outcome has them
    notes: tuple[str, ...] = ()


class Patterns(NamedTuple):
    """Each set of equations that some row observes, and the most intervals that any row has."""

    observed: frozenset[frozenset[int]]
    most_axes: int

    @classmethod
    def complete(cls, size: int, most_axes: int) -> "Patterns":
        return cls(frozenset([frozenset(range(size))]), most_axes)

    @classmethod
    def of(cls, equations: Sequence[SystemEquation]) -> "Patterns":
        codes: Any = np.zeros((), np.min_scalar_type((1 << len(equations)) - 1))
        axes: Any = np.int8(0)
        for k, (response, design, _, bounds, _) in enumerate(equations):
            seen = True if design.observed is None else design.observed
            codes = codes + codes.dtype.type(1 << k) * seen
            if response.kind != "linear":
                axes = axes + (seen & (bounds[0] != bounds[1]) if bounds else seen)
        found = np.unique(codes).tolist()
        numbers = range(len(equations))
        observed = (frozenset(k for k in numbers if code >> k & 1) for code in found)
        return cls(frozenset(observed), int(np.max(axes)))

    @classmethod
    def joined(cls, parts: Sequence["Patterns"]) -> "Patterns":
        observed = frozenset().union(*(part.observed for part in parts))
        return cls(observed, max(part.most_axes for part in parts))

    def has(self, *numbers: int) -> bool:
        """Whether some row observes all of these equations."""
        return any(pattern.issuperset(numbers) for pattern in self.observed)

    def is_complete(self, number: int) -> bool:
        return all(number in pattern for pattern in self.observed)


def limit_key(number: int, side: str) -> str:
    """What a sample calls a limit of the equation at this position."""
    return f"{side} (equation {number + 1})"


def check_kind(kind: str, left: Any, right: Any) -> None:
    if not isinstance(kind, str) or kind not in KINDS:
        raise SpecificationError(f"kind must be one of {list(KINDS)}, not {kind!r}.")
    if kind != "tobit" and not (left is None and right is None):
        raise SpecificationError(f"left and right are limits of the kind 'tobit', not {kind!r}.")
    if kind == "tobit" and left is None and right is None:
        raise SpecificationError("A Tobit equation needs a limit: give left, right or both.")


@documented(SHARED_TEXT)
def equation(
    y: ArrayLike | tuple[ArrayLike, ArrayLike],
    x: Regressors,
    kind: EquationKind,
    *,
    left: ArrayLike | None = None,
    right: ArrayLike | None = None,
    where: ArrayLike | None = None,
    levels: Sequence[Any] | None = None,
    offset: ArrayLike | None = None,
    name: str = "y",
) -> SystemEquation:
    """One equation for `system`.

    Parameters
    ----------
    y : array_like, or a pair of them
        The outcome. For "intreg" it is the lower and the upper bounds, missing where open.
    {x}
    kind : {"linear", "probit", "oprobit", "tobit", "intreg"}
        How the latent outcome is seen.
    left, right : float or array_like, optional
        A Tobit's limits.
    where : array_like, optional
        The rows that observe the equation, as 0 or 1. In the others `y` and `x` may hold anything.
    levels : sequence, optional
        An ordered outcome's levels, if `y` is positions among them.
    {offset}
    name : str
        The equation's name, which its parameters bear.

    Returns
    -------
    SystemEquation
        The checked arrays.

    Examples
    --------
    {latent}
    >>> og.arrays.equation(latent > 0, x, "probit", name="works").response.name
    'works'
    """
    check_kind(kind, left, right)
    design, seen = as_design(x), None if where is None else as_binary(where, "where").view(bool)
    if seen is not None and len(seen) != design.length:
        raise DataError(f"x has {design.length:,} rows, and the selection {len(seen):,}.")

    def observed(values: Any, label: str = name) -> Column:
        return as_numbers(values, label) if seen is None else where_selected(values, seen, label)

    if (offset := design.offset if offset is None else offset) is not None:
        design = as_design(design, observed(offset, "offset"))
    design = design if seen is None else replace(design, observed=seen)
    if kind == "linear":
        return SystemEquation(Response(name, kind), design, as_finite(observed(y), name))
    if kind == "probit":
        codes = as_binary(observed(y), name)
        codes = codes if seen is None else codes + seen + np.int8(UNSEEN)
        return SystemEquation(Response(name, kind, (0, 1)), design, codes)
    if kind == "oprobit":
        column = observed(y)
        codes, found = as_codes(column if seen is None else column[seen], levels, name)
        codes = _scattered(codes, seen, len(found))
        return SystemEquation(Response(name, kind, tuple(found)), without_intercept(design), codes)
    if kind == "intreg":
        if not (isinstance(y, tuple | list) and len(y) == 2):
            raise SpecificationError(f"The outcome {name} must be a pair: its two bounds.")
        labels = (f"the lower bound of {name}", "its upper")
        bounds = interval_bounds(observed(y[0]), observed(y[1]), labels)
        return _bounded(Response(name, kind), design, *bounds)
    return _censored(name, design, as_finite(observed(y), name), left, right)


def _scattered(values: Column, seen: Mask | None, elsewhere: float) -> Column:
    if seen is None:
        return values
    column = np.full(len(seen), elsewhere, values.dtype)
    column[seen] = values
    return column


def _bounded(
    response: Response, design: Design, values: Column, lower: Column, upper: Column
) -> SystemEquation:
    if design.observed is not None:
        lower = np.where(design.observed, lower, -np.inf)
        upper = np.where(design.observed, upper, np.inf)
    return SystemEquation(response, design, values, (lower, upper))


def _censored(name: str, design: Design, y: Column, left: Any, right: Any) -> SystemEquation:
    seen = design.observed
    if seen is not None:  # a limit that is a column may hold anything elsewhere
        left, right = (
            np.where(seen, as_numbers(x, side), np.nan) if np.shape(x) == seen.shape else x
            for side, x in (("left", left), ("right", right))
        )
    *vectors, limits, notes = censored_bounds(y, left, right, name)
    response = Response(name, "tobit", limits=limits)
    return _bounded(response, design, *vectors)._replace(notes=tuple(notes))


def selected_pair(
    kind: EquationKind,
    y: ArrayLike,
    x: Regressors,
    s: ArrayLike,
    z: Regressors,
    offset: Sequence[ArrayLike | None] | None,
    names: Sequence[str],
    levels: Sequence[Any] | None = None,
) -> tuple[list[SystemEquation], Patterns]:
    """An equation that is observed only where s is 1, and the probit of s."""
    first, second = (None, None) if offset is None else offset
    selection = equation(s, as_design(z, prefix="z"), "probit", offset=second, name=names[1])
    seen = equation(y, x, kind, where=selection.values, levels=levels, offset=first, name=names[0])
    observed = frozenset([frozenset([0, 1]), frozenset([1])])
    return [seen, selection], Patterns(observed, 1 if kind == "linear" else 2)

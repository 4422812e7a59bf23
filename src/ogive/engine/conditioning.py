"""Centres each design, finds its collinear columns, and orthogonalises it if need be.

One pass over a sample of the rows clears most designs. A design that looks ill-conditioned there
is factored by QR on all rows, which can tell a cubic in calendar year from a redundant column,
unless all that is wrong is that some columns repeat others exactly.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from operator import attrgetter

import numpy as np
from scipy.linalg import lapack, solve_triangular

from ogive._ext.drivers.columns import typical_values
from ogive._ext.drivers.triangles import triangles
from ogive.config import thread_count
from ogive.engine.dataset import Rows, Shards, total
from ogive.engine.design import Column, Design, Floats
from ogive.engine.kernel import Basis, Index, bind_indices, gram_of
from ogive.engine.relations import Relations, find_relations
from ogive.engine.within import condition_slopes
from ogive.errors import DataError

# A column may be collinear if 1 - R^2, regressed on the earlier ones, is below this.
SUSPECT_SHARE = 1e-6
# Past orthogonalisation, only a factor's dummies can leave as little as this.
REDUNDANT_SHARE = 1e-10
# What rounding may have done to a column, as a share of its size.
SINGLE_NOISE, DOUBLE_NOISE = 1e-7, 1e-14
# What QR's own rounding may do to a centred column, for each root of the number of rows. Dummies
# come nearest to it, since a repeated value rounds the same way each time.
QR_NOISE = 2e-15
CLOSER_SAMPLE = 8
PRECISION_ROWS = 2048  # looked at together


@dataclass(slots=True)
class Regression:
    """Least squares of a design's response on it, as its basis reads it: a source of starts."""

    slopes: Floats  # for the coefficients other than the intercept
    constant: float
    mean: float
    variance: float
    residual_variance: float
    offset: float = 0.0  # a typical value of the design's, which the regression ignores

    def coefficients(self, design: Design) -> Floats:
        if not design.intercept:
            return self.slopes
        return np.append(self.constant - self.offset, self.slopes)


@dataclass(slots=True)
class Conditioned:
    basis: Basis
    spread: Floats  # each column's root mean square, as its basis reads it
    regression: Regression
    has_constant: bool
    gram: Floats  # of a constant, the other columns and the response, on a sample of the rows
    relations: Relations | None  # if any column was left out

    def constant_combination(self) -> Floats | None:
        """For a design with no constant of its own, the coefficients that make one, if any do."""
        if self.has_constant or not any(self.basis.kept):
            return None
        kept = 1 + np.flatnonzero(self.basis.kept)
        ones = np.zeros(len(self.gram))
        ones[kept] = np.linalg.solve(self.gram[np.ix_(kept, kept)], self.gram[kept, 0])
        return ones[1:-1] if ones @ self.gram[0] > (1 - 1e-9) * self.gram[0, 0] else None

    def means(self) -> Floats:
        """Of the columns of a design with no intercept of its own."""
        return np.asarray(self.basis.centres + self.gram[0, 1:-1] / self.gram[0, 0])

    def centred(self, design: Design) -> "Conditioned":
        """A design that is read as it is, read about its means instead."""
        means = np.zeros(len(self.spread))
        for position, _ in design.plain():
            means[position] = self.gram[0, 1 + position] / self.gram[0, 0]
        basis = Basis(means.tolist(), self.basis.kept)
        return replace(self, basis=basis, spread=np.sqrt(self.spread**2 - means**2))

    def constant_only(self, design: Design) -> "Conditioned":
        """With every column left out, unless they make a constant between them."""
        old, ones = self.regression, self.constant_combination()
        slopes = np.zeros(len(old.slopes)) if ones is None else ones * old.mean
        regression = replace(old, slopes=slopes, constant=old.mean, residual_variance=old.variance)
        kept = [position < design.intercept for position in range(len(design.names))]
        basis = Basis([0.0] * len(kept), kept) if ones is None else self.basis
        return replace(self, basis=basis, regression=regression)


@dataclass(frozen=True, slots=True)
class Constants:
    """Which design to condition, and what stands beside it in the model."""

    design: int
    has_constant: bool  # so that a constant column is redundant
    absorbs_centres: bool  # so that centring is only a change of parameters
    response: int | None  # an outcome's number
    left_out: tuple[int, ...] = ()  # columns of [1, X] that another design accounts for


def condition(
    shards: Shards[Rows], request: Constants, design: Design, subsample_stride: int
) -> Conditioned:
    """`design` gives only the names and the kinds of term."""
    centres = shards.gather(_typical, request)
    centre = np.median(centres, axis=0).tolist() if len(centres) > 1 else centres[0]
    # Moments are of a design with a constant first and the response last.
    basis = Basis(centre, [True] * len(centre))
    basis.kept[0] = request.has_constant
    gram = total(shards, _moments, request, basis, subsample_stride)
    regression = _regress_if_clear(gram, basis) if subsample_stride == 1 or gram[0, 0] > 0 else None
    # The rows that break a sample's exact relation may only be rare. Among columns that all vary
    # that is unlikely, so they go straight to the QR.
    if subsample_stride > 1 and (
        not (gram.diagonal()[:-1] > 0).all()
        if regression is None
        else _has_identity(gram, request, regression)
    ):
        # Rows that are sorted by a factor only need a closer sample.
        closer = subsample_stride // CLOSER_SAMPLE
        for subsample_stride in (closer, 1) if closer > 2 else (1,):
            gram = total(shards, _moments, request, basis, subsample_stride)
            regression = _regress_if_clear(gram, basis) if gram[0, 0] > 0 else None
            if regression is not None and not _has_identity(gram, request, regression):
                break
    relations = None
    for position in request.left_out:
        basis.kept[position], regression = False, None
    if regression is None:
        if exact := _without_repeats(shards, request, design, basis, gram, subsample_stride):
            gram, basis, relations = exact
        else:
            gram, basis = _resolve(shards, request, design, basis)
            moments = partial(total, shards, _moments, request)
            relations = find_relations(shards, request.design, design, basis, moments)
        regression = _regress(gram, basis)
    regression.offset = shards.gather(_typical_offset, request)[0]
    if request.has_constant and not request.absorbs_centres:
        basis = Basis([0.0] * len(basis.centres), basis.kept)
        gram = total(shards, _moments, request, basis, 1)
    spread = np.sqrt(gram.diagonal()[:-1] / gram[0, 0])
    skipped = 1 - design.intercept
    return Conditioned(
        Basis(
            basis.centres[skipped:-1],
            basis.kept[skipped:-1],
            _without_response(basis.mix),
            basis.within,
        ),
        spread[skipped:],
        regression,
        request.has_constant,
        gram,
        relations,
    )


def condition_beside(
    shards: Shards[Rows], request: Constants, designs: Sequence[Design], other: int, stride: int
) -> Conditioned:
    """For a design that is added to an `other`, so that their columns can be collinear.

    If they are, its own are left out, and its relations are among [1, the other's, its own].
    """
    number, pair = request.design, (other, request.design)
    own = condition(shards, request, designs[number], stride)
    shape = designs[other].joined(designs[number])
    both = condition(shards.map(_joined, *pair), Constants(0, True, True, None), shape, stride)
    kept = both.basis.kept[len(designs[other].names) :]
    if kept == own.basis.kept:
        return own
    request = replace(request, left_out=tuple(k for k, x in enumerate(kept, 1) if not x))
    return replace(condition(shards, request, designs[number], stride), relations=both.relations)


def _joined(rows: Rows, first: int, second: int) -> Rows:
    design = rows.designs[first].joined(rows.designs[second])
    return Rows((design,), (), rows.fweights, rows.weights)


def _has_identity(gram: Floats, request: Constants, regression: Regression) -> bool:
    """Whether the columns fit the response exactly, or make a constant where there is none."""
    has_residual = regression.residual_variance > SUSPECT_SHARE * regression.variance > 0
    if request.response is not None and not has_residual:
        return True
    if request.has_constant:
        return False
    explained = gram[0, 1:-1] @ np.linalg.solve(gram[1:-1, 1:-1], gram[1:-1, 0])
    return bool(explained > (1 - SUSPECT_SHARE) * gram[0, 0])


def _without_response(mix: Floats | None) -> Floats | None:
    return None if mix is None else mix[:-1, :-1]


def _extended(rows: Rows, request: Constants) -> Design:
    design = rows.designs[request.design]
    response = np.zeros(()) if request.response is None else rows.outcomes[request.response]
    names = ("", *design.names[design.intercept :], "")
    return Design(design.length, names, (*design.terms, response), True, None, design.observed)


def _typical(rows: Rows, request: Constants) -> list[float]:
    design = _extended(rows, request)
    centres = [0.0] * len(design.names)
    if request.has_constant:
        positions, columns = zip(*design.plain(), strict=True)
        typical = typical_values(columns, design.observed, design.length).tolist()
        for position, value in zip(positions, typical, strict=True):
            centres[position] = value
    return centres


def _typical_offset(rows: Rows, request: Constants) -> float:
    design = rows.designs[request.design]
    if design.offset is None:
        return 0.0
    return float(typical_values([design.offset], design.observed, design.length)[0])


def _moments(rows: Rows, request: Constants, basis: Basis, subsample_stride: int = 1) -> Floats:
    return gram_of(_extended(rows, request), basis, rows, subsample_stride)


def _regress_if_clear(gram: Floats, basis: Basis) -> Regression | None:
    used = slice(1 - basis.kept[0], -1)
    block = gram[used, used]
    if not len(block):
        return _summarise(gram, basis, np.zeros(len(gram) - 1))
    root, solution, failed = lapack.dposv(block, gram[used, -1])
    # The second term catches a column whose variation is no more than its rounding error.
    columns = zip(
        root.diagonal().tolist(), block.diagonal().tolist(), basis.centres[used], strict=True
    )
    rounding = SUSPECT_SHARE * gram.item(0)
    if failed or not all(
        left * left > SUSPECT_SHARE * (whole + rounding * centre * centre)
        for left, whole, centre in columns
    ):
        return None
    return _summarise(gram, basis, solution if basis.kept[0] else np.append(0.0, solution))


def _regress(gram: Floats, basis: Basis) -> Regression:
    kept = np.flatnonzero(basis.kept[:-1])
    coefficients = np.zeros(len(gram) - 1)
    coefficients[kept] = np.linalg.solve(gram[np.ix_(kept, kept)], gram[kept, -1])
    return _summarise(gram, basis, coefficients)


def _summarise(gram: Floats, basis: Basis, coefficients: Floats) -> Regression:
    weight, centre = gram[0, 0], basis.centres[-1]
    mean, square = gram[0, -1] / weight, gram[-1, -1] / weight
    explained = coefficients.dot(gram[:-1, -1]) / weight
    return Regression(
        coefficients[1:],
        coefficients[0] + centre,
        mean + centre,
        max(square - mean * mean, 0.0),
        max(square - explained, 1e-14 * square),
    )


def _without_repeats(
    shards: Shards[Rows],
    request: Constants,
    design: Design,
    basis: Basis,
    gram: Floats,
    subsample_stride: int,
) -> tuple[Floats, Basis, Relations] | None:
    """Leave out the columns that are redundant in `gram`, which may be a sample's.

    None unless the others are clear, and every row keeps the relations to within what the QR would
    count as its own rounding.
    """
    kept = np.array(basis.kept)
    if not (np.isfinite(gram).all() and gram[0, 0] > 0):
        return None
    kept[_redundant(gram[:-1, :-1], kept[:-1])] = False
    used = np.r_[0, 1 + np.flatnonzero(kept[1:])]
    block, centres = gram[np.ix_(used, used)], np.take(basis.centres, used).tolist()
    regression = _regress_if_clear(block, Basis(centres, kept[used].tolist()))
    if regression is None or (subsample_stride > 1 and _has_identity(block, request, regression)):
        return None
    basis = Basis(basis.centres, kept.tolist())
    relations = find_relations(shards, request.design, design, basis, lambda _: gram)
    length = total(shards, attrgetter("length"))
    if relations is None or not relations.noise <= QR_NOISE * length**0.5:
        return None
    kept[0] = True
    return gram * np.outer(kept, kept), basis, relations


def _resolve(
    shards: Shards[Rows], request: Constants, design: Design, basis: Basis
) -> tuple[Floats, Basis]:
    """Leave out the redundant columns, later ones first, and orthogonalise the others."""
    plain = [0, *(start + 1 - design.intercept for start, _ in design.plain())]
    parts = shards.gather(_triangle, request, basis)
    triangle = _r_factor(np.vstack([part[0] for part in parts]))
    precision = np.max([part[1] for part in parts], axis=0)
    centres: Floats = np.array(basis.centres)[plain]
    noise = precision * np.linalg.norm(triangle + np.outer(triangle[:, 0], centres), axis=0)
    noise += QR_NOISE * sum(part[2] for part in parts) ** 0.5 * np.linalg.norm(triangle, axis=0)
    kept = np.array(basis.kept)
    kept[plain] = _independent(triangle, noise, kept[plain])
    if request.has_constant:
        centres[1:] += triangle[0, 1:] / triangle[0, 0]
        for position, centre in zip(plain, centres, strict=True):
            basis.centres[position] = centre
    while True:
        within = condition_slopes(shards, partial(_extended, request=request), kept, precision_of)
        basis = Basis(basis.centres, kept.tolist(), _mix(triangle, kept[plain]), within)
        gram = total(shards, _moments, request, basis, 1)
        if not np.isfinite(gram).all():
            raise DataError("The outcome is too large to square. Rescale it.")
        redundant = _redundant(gram[:-1, :-1], kept[:-1])
        if not redundant:
            return gram, basis
        kept[redundant] = False


def _r_factor(matrix: Floats) -> Floats:
    return np.asarray(np.linalg.qr(matrix, mode="r"))


def _triangle(rows: Rows, request: Constants, basis: Basis) -> tuple[Floats, Floats, int]:
    """R of the QR of the constant and the centred plain columns; their precisions; the length."""
    design = _extended(rows, request)
    plain = design.plain()[:-1]
    names = ("", *(design.names[position] for position, _ in plain))
    design = replace(design, names=names, terms=tuple(column for _, column in plain))
    centres = [0.0, *(basis.centres[position] for position, _ in plain)]
    index = Index(design, Basis(centres, [True] * len(names)))
    stacked = triangles(bind_indices([index], (), rows, len(names)), thread_count())
    for j in np.flatnonzero(~(np.abs(stacked).max(axis=0) < 1e150)):
        raise DataError(
            f"The regressor {names[j]} has values that are missing, infinite or beyond 1e150. "
            "Drop those rows, or rescale it."
        )
    precision = np.array([DOUBLE_NOISE, *(precision_of(column) for _, column in plain)])
    return _r_factor(stacked), precision, design.length


def precision_of(column: Column) -> float:
    """Fractions that fill a float32 exactly were rounded to one, as in most Stata files."""
    is_single = False
    for start in range(0, len(column) if column.dtype.kind == "f" else 0, PRECISION_ROWS):
        values = column[start : start + PRECISION_ROWS]
        fractions = values[np.isfinite(values) & (values != np.rint(values))]
        narrowed = fractions.astype(np.float32)
        if (narrowed != fractions).any():
            return DOUBLE_NOISE
        is_single |= bool((narrowed.view(np.uint32) & 0xFF).any())
    return SINGLE_NOISE if is_single else DOUBLE_NOISE


def _independent(triangle: Floats, noise: Floats, candidates: Column) -> list[bool]:
    """Keep a column if its residual on the earlier ones is larger than rounding error."""
    size = len(noise)
    q, r = np.zeros((size, size)), np.zeros((size, size))
    kept: list[int] = []
    for column in np.flatnonzero(candidates).tolist():
        count, left = len(kept), triangle[:, column]
        along = np.zeros(count)
        for _ in range(2):  # once more, for what rounding left of the earlier columns
            part = q[:count] @ left
            along, left = along + part, left - part @ q[:count]
        coefficients = solve_triangular(r[:count, :count], along)
        length = np.linalg.norm(left)
        if length > noise[column] + np.abs(coefficients) @ noise[kept]:
            q[count], r[:count, count], r[count, count] = left / length, along, length
            kept.append(column)
    return np.isin(np.arange(size), kept).tolist()


def _mix(triangle: Floats, kept: Column) -> Floats:
    """What gives the kept columns unit variance and no correlation, and spares the response."""
    r = _r_factor(triangle[:, kept])[int(kept[0]) :, int(kept[0]) :]
    mix = np.eye(len(r) + 1)
    mix[:-1, :-1] = solve_triangular(r, np.eye(len(r))) * abs(triangle[0, 0])
    return mix


def _redundant(gram: Floats, kept: Column) -> list[int]:
    """The columns that a Cholesky factorisation in order has to skip."""
    root = np.zeros_like(gram)
    skipped = []
    for j in np.flatnonzero(kept):
        left = gram[j, j:] - root[:j, j] @ root[:j, j:]
        if left[0] > REDUNDANT_SHARE * gram[j, j]:
            root[j, j:] = left / np.sqrt(left[0])
        else:
            skipped.append(int(j))
    return skipped

"""Targets that the user writes as NumPy functions of the indices. They are differenced."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from ogive.data import Variable
from ogive.effects.bindings import ColumnValue
from ogive.effects.graph import Expr, data, outside
from ogive.engine.design import Floats
from ogive.engine.differences import index_derivatives
from ogive.errors import SpecificationError

TargetFunction: TypeAlias = Callable[[Mapping[str, Any], Mapping[str, Any]], ArrayLike]


@dataclass(frozen=True)
class UserFunction:
    """Its arguments are the indices, the parameters, and then the columns."""

    function: TargetFunction
    indices: tuple[str, ...]
    parameters: tuple[str, ...]
    columns: tuple[str, ...]
    varying: int  # how many of the arguments it has derivatives in

    def __call__(self, arguments: Floats, order: int) -> Floats:
        """The values and then the derivatives, as a family orders them. NaN where undefined."""
        results = np.full(
            ((self.varying + 1) * (self.varying + 2) // 2 if order else 1, arguments.shape[1]),
            np.nan,
        )
        with np.errstate(all="ignore"):
            results[0] = self._values(self._split(arguments))
            defined = np.isfinite(results[0])
            if order and defined.any():
                split = self._split(arguments[:, defined])
                moving, constant = split[: self.varying], split[self.varying :]
                found, _ = index_derivatives(
                    lambda moved: self._values([*moved, *constant]),
                    moving,
                    order,
                    [False] * len(moving),
                )
                results[1 : len(found), defined] = found[1:]
        return results

    def _split(self, arguments: Floats) -> list[Any]:
        numbers = range(len(self.indices), len(self.indices) + len(self.parameters))
        return [float(x[0]) if k in numbers else x.copy() for k, x in enumerate(arguments)]

    def _values(self, arguments: list[Any]) -> Floats:
        names = (*self.indices, *self.parameters)
        columns = dict(zip(self.columns, arguments[len(names) :], strict=True))
        values = np.asarray(self.function(dict(zip(names, arguments, strict=False)), columns))
        if values.shape != arguments[0].shape or values.dtype.kind not in "fiub":
            raise SpecificationError(
                "A function given as a target must return one number for each row, not "
                f"{values.dtype} of shape {values.shape}."
            )
        return values.astype(np.float64)


def function_name(function: Callable[..., Any], among: Sequence[Any]) -> str:
    """Its own name, numbered if other functions `among` its companions have the same."""
    names = {id(x): getattr(x, "__name__", "function").strip("<>") for x in among if callable(x)}
    name = names[id(function)]
    alike = [key for key in names if names[key] == name]
    return name if len(alike) == 1 else f"{name}{1 + alike.index(id(function))}"


def function_expr(
    function: TargetFunction,
    indices: Mapping[str, Expr],
    parameters: Mapping[str, tuple[Expr, float]],
    variables: Mapping[str, Variable],
) -> Expr:
    """`parameters` has expressions and estimates. A trial call shows which columns it reads."""
    trial = {name: np.zeros(2) for name in indices} | {x: v for x, (_, v) in parameters.items()}
    read: dict[str, Floats] = defaultdict(lambda: np.ones(2))
    with np.errstate(all="ignore"):
        try:
            function(trial, read)
        except KeyError as error:
            raise SpecificationError(
                f"The target's function asks for {error}, but index has {', '.join(trial)}."
            ) from error
    continuous = [
        name for name in read if name in variables and variables[name].kind == "continuous"
    ]
    columns = (*continuous, *(name for name in read if name not in continuous))
    varying = len(indices) + len(parameters) + len(continuous)
    arguments = [*indices.values(), *(expr for expr, _ in parameters.values())]
    arguments += [data(ColumnValue(name)) for name in columns]
    wrapped = UserFunction(function, tuple(indices), tuple(parameters), columns, varying)
    return outside(wrapped, tuple(arguments))

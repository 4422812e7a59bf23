"""Expressions in a model's indices and parameters, which can be differentiated and compiled.

Equal expressions are one object. So shared parts are computed once, and derivatives and programs
are cached by identity, across fits.
"""

import functools
import math
import weakref
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import Any, TypeAlias

from ogive.engine.kernel import Family
from ogive.engine.locks import module_lock

# This stands for an infinite bound. Products of a few such numbers are still finite.
OPEN = 1e30
# For differencing a family that gives only first derivatives.
NUDGE = 1e-7

ExprLike: TypeAlias = "Expr | float"


class Expr:
    """An operation on other expressions. A leaf has none, and `detail` says which leaf it is."""

    __slots__ = ("__weakref__", "args", "detail", "op", "uniform")
    op: str
    args: tuple["Expr", ...]
    detail: Any
    uniform: bool  # the same in every row

    def __reduce__(self) -> tuple[Any, ...]:
        return _node, (self.op, self.args, self.detail)

    def __add__(self, other: ExprLike) -> "Expr":
        other = as_expr(other)
        if self.op == other.op == "constant":
            return constant(self.detail + other.detail)
        if ZERO in (self, other):
            return other if self is ZERO else self
        if self.op == other.op == "negate":
            return -(self.args[0] + other.args[0])
        if "negate" in (self.op, other.op):
            plus, minus = (other, self) if self.op == "negate" else (self, other)
            return ZERO if plus is minus.args[0] else _node("subtract", (plus, minus.args[0]))
        return _node("add", (self, other))

    def __mul__(self, other: ExprLike) -> "Expr":
        other = as_expr(other)
        if self.op == other.op == "constant":
            return constant(self.detail * other.detail)
        for a, b in ((self, other), (other, self)):
            if a.op == "negate":
                return -(a.args[0] * b)
            if a.op == "constant" and a.detail in (0, 1, -1):
                return ZERO if a is ZERO else b if a is ONE else -b
        return _node("multiply", (self, other))

    def __neg__(self) -> "Expr":
        if self.op == "constant":
            return constant(-self.detail)
        return self.args[0] if self.op == "negate" else _node("negate", (self,))

    def __sub__(self, other: ExprLike) -> "Expr":
        return self + -as_expr(other)

    def __rsub__(self, other: ExprLike) -> "Expr":
        return as_expr(other) - self

    def __truediv__(self, other: ExprLike) -> "Expr":
        return self * reciprocal(as_expr(other))

    def __rtruediv__(self, other: ExprLike) -> "Expr":
        return as_expr(other) / self

    def __pow__(self, power: float) -> "Expr":
        if power < 0:
            return 1 / self**-power
        if power != int(power):
            return exp(power * log(self))
        half = self ** (power // 2) if power > 1 else ONE
        return half * half * (self if power % 2 else ONE)

    __radd__, __rmul__ = __add__, __mul__


_known: "weakref.WeakValueDictionary[Hashable, Expr]" = weakref.WeakValueDictionary()
_lock = module_lock()


@functools.lru_cache(maxsize=4096)  # spares a new fit most of the work of rebuilding its targets
def _node(op: str, args: tuple[Expr, ...] = (), detail: Hashable = None) -> Expr:
    key = (op, args, detail)
    if (expr := _known.get(key)) is not None:
        return expr
    expr = Expr()
    expr.op, expr.args, expr.detail = op, args, detail
    expr.uniform = op not in ("index", "data", "call") and all(arg.uniform for arg in args)
    with _lock:
        return _known.setdefault(key, expr)


def constant(value: float) -> Expr:
    return _node("constant", (), float(value))


def parameter(slot: int) -> Expr:
    """On its natural scale."""
    return _node("parameter", (), slot)


def index(key: Hashable) -> Expr:
    """A linear combination of the parameters in each row. Bindings give the key a design."""
    return _node("index", (), key)


def data(key: Hashable) -> Expr:
    return _node("data", (), key)


def as_expr(value: ExprLike) -> Expr:
    return value if isinstance(value, Expr) else constant(value)


ZERO, ONE = constant(0), constant(1)


def total(exprs: Sequence[Expr]) -> Expr:
    """Added in pairs, which keeps a long sum shallow."""
    if len(exprs) < 2:
        return exprs[0] if exprs else ZERO
    return total(exprs[: len(exprs) // 2]) + total(exprs[len(exprs) // 2 :])


def reciprocal(x: Expr) -> Expr:
    return constant(1 / x.detail) if x.op == "constant" and x.detail else _node("reciprocal", (x,))


def exp(x: Expr) -> Expr:
    return ONE if x is ZERO else _node("exp", (x,))


def log(x: Expr) -> Expr:
    return x.args[0] if x.op == "exp" else _node("log", (x,))


def sqrt(x: Expr) -> Expr:
    return _node("sqrt", (x,))


def step(x: Expr) -> Expr:
    """1 where x is positive, and 0 elsewhere."""
    return constant(x.detail > 0) if x.op == "constant" else _node("step", (x,))


def fixed_maximum(a: Expr, b: Expr) -> Expr:
    """max(a, b), with no derivative. It is for a shift that cancels, as in log-sum-exp."""
    return _node("maximum", (a, b))


def normal_density(x: Expr) -> Expr:
    return _node("normal_density", (x.args[0] if x.op == "negate" else x,))


def normal_tail(x: Expr) -> Expr:
    """Phi(x) - 1[x > 0]. Summed apart from the steps, these stay accurate in either tail."""
    return _node("normal_tail", (x, normal_density(x)))


def logistic_tail(x: Expr) -> Expr:
    """1 / (1 + exp(-x)) - 1[x > 0]."""
    return _node("logistic_tail", (x,))


def normal_cdf(x: Expr) -> Expr:
    return step(x) + normal_tail(x)


def logistic_cdf(x: Expr) -> Expr:
    return step(x) + logistic_tail(x)


def between(tail: Callable[[Expr], Expr], lower: Expr | None, upper: Expr | None) -> Expr:
    """P(a < x + e < b) from x - a and x - b, with None for an open bound."""
    steps, tails = ONE if lower is None else ZERO, ZERO
    for above, sign in ((lower, 1), (upper, -1)):
        if above is not None:
            steps, tails = steps + sign * step(above), tails + sign * tail(above)
    return steps + tails


def mills(x: Expr) -> Expr:
    """phi(x) / Phi(x)."""
    return _node("mills", (x,))


def ramp(x: Expr) -> Expr:
    """x Phi(x) + phi(x), which is E max(x + e, 0) for standard normal e."""
    return _node("copy", (x * normal_cdf(x) + normal_density(x), x))


def log_normal_density(x: Expr) -> Expr:
    return -0.5 * (x * x) - math.log(2 * math.pi) / 2


def call(family: Callable[[], Family], indices: Sequence[Expr], outcomes: Sequence[Expr]) -> Expr:
    """A family's value and derivatives, read with `output`. `family` must hash and pickle."""
    return _node("call", (*indices, *outcomes), (family, len(indices)))


def output(called: Expr, *derivative: int) -> Expr:
    """A family's value, or its derivative in one or two of its indices."""
    return _node("output", (called,), tuple(sorted(derivative)))


def outside(function: Any, arguments: tuple[Expr, ...], *derivative: int) -> Expr:
    """Like `output`, for a UserFunction, which is run in Python before the program."""
    return _node("outside", arguments, (function, tuple(sorted(derivative))))


def _output_partials(expr: Expr) -> Iterator[tuple[Expr, Expr]]:
    (called,), taken = expr.args, expr.detail
    family, count = called.detail
    moved = None
    if len(taken) == family().order:
        args = list(called.args)
        args[taken[-1]] += NUDGE
        moved = _node("call", tuple(args), called.detail)
    for k, arg in enumerate(called.args[:count]):
        if moved is None:
            yield arg, output(called, *taken, k)
        else:
            yield arg, (output(moved, *taken[:-1], k) - output(called, *taken[:-1], k)) / NUDGE


# For each operation f(a, b), its partial derivatives; those left out are zero.
PARTIALS: dict[str, Callable[..., tuple[Expr, ...]]] = {
    "add": lambda f, a, b: (ONE, ONE),
    "subtract": lambda f, a, b: (ONE, -ONE),
    "multiply": lambda f, a, b: (b, a),
    "negate": lambda f, a: (-ONE,),
    # With its sign left inside, which would otherwise double the size of a long denominator.
    "reciprocal": lambda f, a: (_node("multiply", (f, -f)),),
    "exp": lambda f, a: (f,),
    "log": lambda f, a: (1 / a,),
    "sqrt": lambda f, a: (0.5 / f,),
    "normal_density": lambda f, a: (-a * f,),
    "normal_tail": lambda f, a, b: (b,),
    "logistic_tail": lambda f, a: (_node("logistic_density", (a, f)),),
    "logistic_density": lambda f, a, b: (f * (1 - 2 * logistic_cdf(a)),),
    "mills": lambda f, a: (-f * (a + f),),
    "copy": lambda f, a, b: (ZERO, normal_cdf(b)),  # the ramp of b
}


def _partials(expr: Expr) -> Iterable[tuple[Expr, Expr]]:
    if expr.op == "output":
        return _output_partials(expr)
    if expr.op == "outside":
        function, taken = expr.detail
        varying = enumerate(expr.args[: function.varying])
        return ((arg, outside(function, expr.args, *taken, k)) for k, arg in varying)
    if expr.op not in PARTIALS:
        return ()
    return zip(expr.args, PARTIALS[expr.op](expr, *expr.args), strict=False)


def in_order(roots: Iterable[Expr], seen: set[Expr] | None = None) -> Iterator[Expr]:
    """Every node not yet `seen`, each after its arguments."""
    seen = set() if seen is None else seen
    # Each entry is a node, and its arguments that are yet to be visited.
    stack: list[tuple[Expr | None, Iterator[Expr]]] = [(None, iter(roots))]
    while stack:
        for expr in stack[-1][1]:
            if expr not in seen:
                seen.add(expr)
                stack.append((expr, iter(expr.args)))
                break
        else:
            if (finished := stack.pop()[0]) is not None:
                yield finished


@functools.lru_cache(maxsize=4096)
def leaves(expr: Expr) -> tuple[Expr, ...]:
    """Its indices and data."""
    return tuple(node for node in in_order([expr]) if node.op in ("index", "data"))


@functools.lru_cache(maxsize=4096)
def gradient(expr: Expr) -> dict[Expr, Expr]:
    """The derivative in each index, parameter and data column that matters, by reverse mode."""
    adjoints, found = {expr: [ONE]}, {}
    for node in reversed(list(in_order([expr]))):
        if (slope := total(adjoints.pop(node, []))) is ZERO:
            continue
        if node.op in ("index", "parameter", "data"):
            found[node] = slope
        for arg, partial in _partials(node):
            if arg.op != "constant":
                adjoints.setdefault(arg, []).append(slope * partial)
    return found


def tangent(expr: Expr, known: dict[Expr, Expr]) -> Expr:
    """The derivative by forward mode. `known` has the leaves' derivatives, and gains the rest."""
    for node in in_order([expr], set(known)):
        known[node] = total([partial * known[arg] for arg, partial in _partials(node)])
    return known[expr]


def substituted(expr: Expr, known: dict[Expr, Expr]) -> Expr:
    """With the keys of `known` replaced by their values. `known` gains each rebuilt node."""
    for node in in_order([expr], set(known)):
        known[node] = _node(node.op, tuple(known[arg] for arg in node.args), node.detail)
    return known[expr]

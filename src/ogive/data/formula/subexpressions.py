"""Finding the steps and date parts inside an expression, and taking them out of it."""

import ast
import functools
import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace

from ogive.data.formula import syntax
from ogive.data.formula.expression import Expression
from ogive.data.formula.names import written
from ogive.data.formula.scope import Captured

DATE_PARTS = {"year", "quarter", "month", "day", "hour", "minute", "second", "days", "seconds"}
DATE_PARTS |= {"weekday", "dayofweek", "day_of_week", "dayofyear", "day_of_year"}
SMOOTH_FUNCTIONS = {"log", "log1p", "log10", "exp", "sqrt", "square", "arcsinh"}  # NumPy's


class StepFinder:
    """The step functions inside one expression, such as x > 0 in I(z * (x > 0)).

    `steps` has the largest ones that read a `wanted` column which the rest of the expression does
    not. A step may read only `measured` columns: continuous variables and dates.
    """

    def __init__(
        self,
        expression: Expression,
        measured: set[str],
        wanted: set[str],
        is_flat: Callable[[Expression], bool],
    ) -> None:
        assert expression.text is not None
        self.expression, self.root = expression, syntax.parsed(expression.text)
        while isinstance(self.root, ast.Call) and _is_marker(self.root, "I"):
            self.root = self.root.args[0]
        self._numbers: dict[ast.expr, int] = {
            call: number for number, call in enumerate(_calls(self.root), 1)
        }
        self._measured, self._wanted, self._is_flat = measured, wanted, is_flat
        found = list(self._steps(self.root))
        smooth = self._columns_outside(self.root, found)
        self.steps = [node for node in found if self._columns(node) & (wanted - smooth)]

    def part(self, node: ast.AST, new: Collection[str] = ()) -> Expression:
        """A node as an expression of its own, with what was learned. It may read `new` columns."""
        whole, text = self.expression, ast.unparse(node)
        before, after = syntax.compiled(whole.text), syntax.compiled(text)
        scope = Captured()
        for old, own in ((before.values, after.values), (before.functions, after.functions)):
            meanings = {name: whole.scope[key] for key, name in old.items() if key in whole.scope}
            scope.update({key: meanings[name] for key, name in own.items() if name in meanings})
        numbers = dict(enumerate((self._numbers[call] for call in _calls(node)), 1))
        names = tuple(x for x in after.values.values() if x in whole.variables or x in new)
        return replace(
            whole,
            variables=names,
            text=text,
            scope=scope,
            states={k: whole.states[x] for k, x in numbers.items() if x in whole.states},
            summaries={k: whole.summaries[x] for k, x in numbers.items() if x in whole.summaries},
            labels={name: x for name, x in whole.labels.items() if name in names},
            ranges={name: x for name, x in whole.ranges.items() if name in names},
            singles=tuple(name for name in whole.singles if name in names),
        )

    def with_columns(self, names: dict[ast.expr, str]) -> Expression:
        """The expression with these nodes read from columns. It uses up the tree."""

        class Substitution(ast.NodeTransformer):
            def visit(self, node: ast.AST) -> ast.AST:
                if not isinstance(node, ast.expr) or node not in names:
                    return self.generic_visit(node)
                return syntax.parsed(f"Q({names[node]!r})" + " == 1" * is_logical(node))

        return self.part(Substitution().visit(self.root), names.values())

    def _columns(self, node: ast.AST) -> set[str]:
        return set(syntax.compiled(ast.unparse(node)).values.values()) & {
            *self.expression.variables
        }

    def _steps(self, node: ast.AST) -> Iterator[ast.expr]:
        if isinstance(node, ast.expr) and self._is_step(node):
            yield node
        elif not isinstance(node, syntax.OWN_SCOPE):
            for child in ast.iter_child_nodes(node):
                yield from self._steps(child)

    def _is_step(self, node: ast.expr) -> bool:
        if not isinstance(node, ast.Call | ast.Attribute | ast.BinOp | ast.UnaryOp | ast.Compare):
            return False
        columns = self._columns(node)
        if not (columns <= self._measured and columns & self._wanted):
            return False
        if _looks_like_step(node):
            return True
        is_call = node in self._numbers and self._numbers[node] not in self.expression.summaries
        is_of_dates = columns <= self.expression.labels.keys()
        if not (is_call or is_of_dates) or any(map(_looks_like_step, ast.walk(node))):
            return False
        # Whether np.floor(x) or the user's own function is a step shows only in its values.
        return self._is_flat(self.part(node))

    def _columns_outside(self, node: ast.AST, steps: list[ast.expr]) -> set[str]:
        if node in steps:
            return set()
        if isinstance(node, ast.Name) or _is_marker(node, "Q"):
            return self._columns(node)
        return set().union(*(self._columns_outside(x, steps) for x in ast.iter_child_nodes(node)))


def is_smooth(expression: Expression) -> bool:
    """Whether its text alone shows that it has no step, as that of I(x**2) or np.log(x) does."""
    has_functions = any(map(callable, expression.scope.values()))
    return expression.is_arithmetic and not has_functions and _is_smooth_text(expression.text)


@functools.lru_cache(maxsize=1024)
def _is_smooth_text(text: str) -> bool:
    nodes = list(ast.walk(syntax.parsed(text)))
    functions = {node.attr for node in nodes if isinstance(node, ast.Attribute)}
    return functions <= SMOOTH_FUNCTIONS and not any(map(_looks_like_step, nodes))


def term_name(node: ast.expr) -> str:
    """As a user would write it in a formula."""
    text = re.sub(r"\bQ\('([^'\\]*)'\)", lambda x: written(x[1]), ast.unparse(node))
    return text if isinstance(node, ast.Call) else f"I({text})"


def is_logical(node: ast.AST) -> bool:
    if isinstance(node, ast.BinOp | ast.UnaryOp):
        return isinstance(node.op, syntax.LOGICAL)
    if isinstance(node, ast.Call):
        return getattr(node.func, "attr", None) in ("between", "isin")
    return isinstance(node, ast.Compare)


def _looks_like_step(node: ast.AST) -> bool:
    if isinstance(node, ast.Attribute):
        return node.attr in DATE_PARTS and getattr(node.value, "attr", None) == "dt"
    return is_logical(node) or isinstance(getattr(node, "op", None), ast.FloorDiv | ast.Mod)


def _is_marker(node: ast.AST, name: str) -> bool:
    """I(x) and Q("x") only look like calls."""
    is_call = isinstance(node, ast.Call) and len(node.args) == 1
    return is_call and getattr(getattr(node, "func", None), "id", None) == name


def _calls(node: ast.AST) -> Iterator[ast.Call]:
    """In the order in which `syntax` numbers them."""
    if not isinstance(node, syntax.OWN_SCOPE):
        for child in ast.iter_child_nodes(node):
            yield from _calls(child)
    if isinstance(node, ast.Call) and not (_is_marker(node, "I") or _is_marker(node, "Q")):
        yield node

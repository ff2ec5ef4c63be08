"""Arithmetic on parameters and age, recorded so that the core can evaluate and differentiate it."""

from __future__ import annotations

import threading
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NoReturn, TypeAlias, TypeVar

import numpy as np

from ..errors import InputError
from ..runtime import HoldsCode

T = TypeVar("T")
Value: TypeAlias = "float | Expression"

OPERATORS = (
    "add",
    "subtract",
    "multiply",
    "divide",
    "power",
    "minimum",
    "maximum",
    "exp",
    "log",
    "sin",
    "cos",
)
"""The operators of the core, each named for the NumPy function that it matches."""
TIMED = ("steps", "linear", "curve")
"""Operators that pick among their operands by age. Their detail is the ages of the knots."""

_SIGNS = {"add": "+", "subtract": "-", "multiply": "*", "divide": "/", "power": "**"}
_DERIVED: dict[str, Callable[..., Value]] = {
    "negative": lambda x: 0.0 - x,
    "positive": lambda x: x,
    "absolute": lambda x: apply("maximum", x, 0.0 - x),
    "sqrt": lambda x: x**0.5,
    "square": lambda x: x * x,
    "tanh": lambda x: 1.0 - 2.0 / (np.exp(2.0 * x) + 1.0),
}
FUNCTIONS = {*OPERATORS, *_DERIVED}
_tracing = threading.local()


def _method(operator: str, *, reflected: bool = False) -> Callable[[Expression, Any], Any]:
    def method(self: Expression, other: Any) -> Any:
        operands = (other, self) if reflected else (self, other)
        return self.__array_ufunc__(getattr(np, operator), "__call__", *operands)

    return method


@dataclass(frozen=True, eq=False, repr=False)
class Expression:
    """A rate that depends on age or on parameters. Arithmetic and NumPy's `exp`, `log` and so on apply."""

    operator: str
    operands: tuple[Value, ...] = ()
    detail: Any = None

    __add__, __radd__ = _method("add"), _method("add", reflected=True)
    __sub__, __rsub__ = _method("subtract"), _method("subtract", reflected=True)
    __mul__, __rmul__ = _method("multiply"), _method("multiply", reflected=True)
    __truediv__, __rtruediv__ = _method("divide"), _method("divide", reflected=True)
    __pow__, __rpow__ = _method("power"), _method("power", reflected=True)

    def __neg__(self) -> Value:
        return apply("negative", self)

    def __abs__(self) -> Value:
        return apply("absolute", self)

    def __array_ufunc__(self, function: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
        name = function.__name__
        if method != "__call__" or options or name not in FUNCTIONS:
            self._refuse()
        if all(isinstance(operand, Expression | float | int | np.number) for operand in operands):
            return apply(name, *operands)
        each = np.frompyfunc(lambda *values: apply(name, *values), len(operands), 1)
        return each(*(np.asarray(operand, object) for operand in operands))

    def _refuse(self, *_: Any) -> NoReturn:
        _tracing.refused = True
        raise TypeError("This value depends on age or on parameters, so it is not one number.")

    __bool__ = __float__ = __lt__ = __le__ = __gt__ = __ge__ = _refuse

    def __eq__(self, other: object) -> bool:
        if isinstance(other, float | int):
            self._refuse()
        return isinstance(other, Expression) and self._outline() == other._outline()

    def __hash__(self) -> int:
        return hash(self.operator)

    def _outline(self) -> tuple[Any, ...]:
        return self.operator, self.detail, [(type(operand), operand) for operand in self.operands]

    def __repr__(self) -> str:
        if self.operator in _SIGNS:
            return f"({self.operands[0]} {_SIGNS[self.operator]} {self.operands[1]})"
        if self.operator in ("parameter", "age"):
            return str(self.detail or self.operator)
        if self.operator in TIMED:
            shown = f"{list(self.detail)}, {list(self.operands)}" if len(self.detail) < 13 else "..."
            return f"{self.operator.title()}({shown})"
        return f"{self.operator}({', '.join(map(str, self.operands))})"


AGE = Expression("age")


def parameter(name: str) -> Expression:
    return Expression("parameter", detail=name)


def is_number(value: Value, number: float) -> bool:
    return not isinstance(value, Expression) and value == number


def apply(operator: str, *operands: Any) -> Value:
    """Applies one of `FUNCTIONS`, at once where the result does not depend on age or parameters."""
    values = tuple(value if isinstance(value, Expression) else float(value) for value in operands)
    if not any(isinstance(value, Expression) for value in values):
        with np.errstate(all="ignore"):
            return float(getattr(np, operator)(*values))
    if operator in _DERIVED:
        return _DERIVED[operator](*values)
    first, last = values[0], values[-1]
    if operator in ("add", "multiply") and isinstance(last, float):
        first, last = last, first
    if operator in ("multiply", "divide") and is_number(first, 0):
        return 0.0
    if (operator == "add" and is_number(first, 0)) or (operator == "multiply" and is_number(first, 1)):
        return last
    if (operator == "subtract" and is_number(last, 0)) or (
        operator in ("divide", "power") and is_number(last, 1)
    ):
        return first
    return Expression(operator, values)


def timed(operator: str, ages: Iterable[float], values: Iterable[Value]) -> Value:
    """One of `TIMED`. A measured curve stays a curve even if level, since it also says how old it gets."""
    operands = tuple(values)
    first = operands[0]
    if operator != "curve" and all(type(value) is type(first) and value == first for value in operands):
        return first
    return Expression(operator, operands, tuple(ages))


def nodes(values: Iterable[Value]) -> Iterator[Expression]:
    """Each expression within `values` once, after its operands."""
    seen: set[int] = set()
    stack = [(value, False) for value in values if isinstance(value, Expression)][::-1]
    while stack:
        node, ready = stack.pop()
        if ready:
            yield node
        elif id(node) not in seen:
            seen.add(id(node))
            stack.append((node, True))
            stack.extend((value, False) for value in node.operands if isinstance(value, Expression))


def parameter_names(values: Iterable[Value]) -> set[str]:
    return {node.detail for node in nodes(values) if node.operator == "parameter"}


def _rebuild(values: list[Value], rule: Callable[[Expression, list[Any]], Any]) -> list[Any]:
    results: dict[int, Any] = {}
    for node in nodes(values):
        results[id(node)] = rule(node, [results.get(id(value), value) for value in node.operands])
    return [results.get(id(value), value) for value in values]


def depends_on_age(*values: Value) -> bool:
    return any(node.operator in ("age", *TIMED) for node in nodes(values))


def at_age(value: Value, age: float) -> Value:
    return substitute([value], {}, age)[0]


def substitute(values: list[Value], parameters: Mapping[str, Value], age: float | None = None) -> list[Value]:
    """The values with the named parameters replaced, and the age if it is given."""

    def rule(node: Expression, operands: list[Any]) -> Any:
        if node.operator == "parameter":
            return parameters.get(node.detail, node)
        if age is not None and node.operator in ("age", *TIMED):
            return age if node.operator == "age" else _between_knots(node, operands, age)
        if all(new is old for new, old in zip(operands, node.operands, strict=True)):
            return node
        if node.operator in TIMED:
            return timed(node.operator, node.detail, operands)
        if node.operator in OPERATORS:
            return apply(node.operator, *operands)
        if any(isinstance(operand, Expression) for operand in operands):
            return Expression(node.operator, tuple(operands), node.detail)
        return node.detail(operands) if node.operator == "call" else operands[0][node.detail]

    return _rebuild(values, rule)


def _between_knots(node: Expression, operands: list[Any], age: Any) -> Any:
    if node.operator == "steps" and isinstance(age, float):
        return operands[bisect_right(node.detail, age) - 1]
    place = np.interp(age, node.detail, np.arange(len(operands)))
    if node.operator == "steps":
        place = np.searchsorted(node.detail, age, "right") - 1
    knots = range(int(np.min(place)), int(np.ceil(np.max(place))) + 1)
    return sum(operands[knot] * np.maximum(0.0, 1.0 - np.abs(place - knot)) for knot in knots)


def evaluate(values: list[Value], parameters: Mapping[str, Any], age: Any = 0.0) -> list[Any]:
    """The values as numbers. The parameters and the age may be arrays that broadcast together."""

    def rule(node: Expression, operands: list[Any]) -> Any:
        match node.operator:
            case "parameter":
                return parameters[node.detail]
            case "age":
                return age
            case "call":
                return np.apply_along_axis(node.detail, 0, np.array(np.broadcast_arrays(*operands), float))
            case "output":
                return operands[0][node.detail]
            case "curve":
                return np.interp(age, node.detail, operands)
            case "steps" | "linear":
                return _between_knots(node, operands, age)
        return getattr(np, node.operator)(*operands)

    with np.errstate(all="ignore"):
        return _rebuild(values, rule)


def trace(function: Callable[[], T]) -> T | None:
    """The result of a user's function on expressions, or None if it needs plain numbers."""
    _tracing.refused = False
    try:
        result = function()
    except Exception:  # A true fault shows again when the function is called with numbers.
        return None
    # The function may have caught the refusal itself, and gone on down the wrong branch.
    return None if _tracing.refused else result


@dataclass(frozen=True)
class Opaque(HoldsCode):
    """A user's function that cannot be traced. The core calls it back, and differences it."""

    function: Any
    outputs: int

    def __call__(self, arguments: Iterable[float]) -> list[float]:
        try:
            with np.errstate(all="ignore"):
                return self.results(list(map(float, arguments)))
        except (ArithmeticError, ValueError) as error:
            if type(error) is InputError:
                raise
            return [np.nan] * self.outputs

    def results(self, arguments: list[float]) -> list[float]:
        raise NotImplementedError

    def applied_to(self, arguments: Iterable[Value]) -> list[Value]:
        call = Expression("call", tuple(arguments), self)
        return [Expression("output", (call,), index) for index in range(self.outputs)]

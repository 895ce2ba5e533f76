"""PyTorch's symbolic numbers, as the builder's.

A formula is read from its text, which is all that a saved program keeps of its guards. An integer
becomes a size, a truth a size that is 0 or 1, and a real number a float64 scalar.
"""

import ast
import functools
import operator
import re
from collections.abc import Callable, Sequence
from typing import Any

from sympy.printing.str import StrPrinter  # type: ignore[import-untyped]

from trivet import _core
from trivet._errors import ModelError
from trivet._value import Size, Value

_ops = _core.ops
Number = Size | float | Value


def _at_most(a: Size, b: Size) -> Size:
    return _ops.size_min(_ops.size_max(b - a + 1, 0), 1)


def _equal(a: Size, b: Size) -> Size:
    return _ops.size_min(_at_most(a, b), _at_most(b, a))


def _power(base: Size, exponent: Size) -> Size:
    if not isinstance(exponent, int) or exponent < 0:
        raise ModelError(f"a size cannot have the exponent {exponent}")
    return functools.reduce(operator.mul, [base] * exponent, 1)


def _on_reals(op: str) -> Callable[..., Value]:
    return lambda *operands: _ops.apply(op, operands)


def _whole(x: Value) -> Size:
    return _ops.read_size(_ops.cast(x, "int64"))


# By the names of Python's operators and of SymPy's and PyTorch's functions.
_ON_SIZES: dict[str, Callable[..., Size]] = {
    "Add": operator.add,
    "Sub": operator.sub,
    "Mult": operator.mul,
    "USub": operator.neg,
    "Pow": _power,
    "PowByNatural": _power,
    **dict.fromkeys(("FloorDiv", "CleanDiv"), operator.floordiv),
    **dict.fromkeys(("Mod", "PythonMod"), operator.mod),
    "CeilDiv": lambda a, b: (a + b - 1) // b,
    **dict.fromkeys(("Min", "min", "And", "BitAnd"), lambda *x: functools.reduce(_ops.size_min, x)),
    **dict.fromkeys(("Max", "max", "Or", "BitOr"), lambda *x: functools.reduce(_ops.size_max, x)),
    **dict.fromkeys(("Abs", "abs"), lambda a: _ops.size_max(a, -a)),
    **dict.fromkeys(("Not", "Invert"), lambda a: 1 - a),
    "Eq": _equal,
    **dict.fromkeys(("Ne", "NotEq"), lambda a, b: 1 - _equal(a, b)),
    "LtE": _at_most,
    "GtE": lambda a, b: _at_most(b, a),
    "Lt": lambda a, b: _at_most(a + 1, b),
    "Gt": lambda a, b: _at_most(b + 1, a),
}
_ON_REALS: dict[str, Callable[..., Number]] = {
    **{name: _ON_SIZES[name] for name in ("Add", "Sub", "Mult", "USub")},
    **dict.fromkeys(("Div", "IntTrueDiv", "FloatTrueDiv"), operator.truediv),
    **dict.fromkeys(("Pow", "FloatPow"), operator.pow),
    **dict.fromkeys(("ToFloat", "float"), lambda x: x),
    **dict.fromkeys(("Min", "min"), _on_reals("min")),
    **dict.fromkeys(("Max", "max"), _on_reals("max")),
    **{f"OpaqueUnaryFn_{op}": _on_reals(op) for op in ("sqrt", "exp", "log", "sin", "cos", "tanh")},
    **dict.fromkeys(("TruncToInt", "trunc", "int"), _whole),
    **dict.fromkeys(("FloorToInt", "floor"), lambda x: _whole(_ops.apply("floor", [x]))),
    **dict.fromkeys(("CeilToInt", "ceiling", "ceil"), lambda x: _whole(_ops.apply("ceil", [x]))),
    **dict.fromkeys(("RoundToInt", "round"), lambda x: _whole(_ops.apply("round", [x]))),
    "Eq": lambda a, b: _whole(_ops.apply("equal", [a, b])),
    **dict.fromkeys(("Ne", "NotEq"), lambda a, b: _whole(~_ops.apply("equal", [a, b]))),
    "LtE": lambda a, b: _whole(a <= b),
    "GtE": lambda a, b: _whole(a >= b),
    "Lt": lambda a, b: _whole(a < b),
    "Gt": lambda a, b: _whole(a > b),
}


def formula(number: Any) -> Any:
    """SymPy's form of a symbolic number, in the symbols that remain. A plain one stays as it is."""
    return number.node.expr if hasattr(number, "node") else number


def is_dense(x: Any, order: Sequence[int]) -> bool:
    """Whether a tensor's axes lie in that order. It goes by the formulas, and so adds no guard."""
    expected = 1
    for axis in reversed(order):
        if formula(x.shape[axis]) != 1 and formula(x.stride(axis)) != expected:
            return False
        expected *= formula(x.shape[axis])
    return True


class _Printer(StrPrinter):  # type: ignore[misc]
    def _print_Float(self, number: Any) -> str:  # noqa: N802
        return repr(float(number))


def as_text(whole: Any) -> str:
    """Of a formula. SymPy's own has 15 digits, with which 3 times a third falls short of 1."""
    return str(_Printer().doprint(whole))


class Sizes:
    """What PyTorch's symbols stand for in one graph."""

    def __init__(self, graph: _core.Graph, known: dict[str, Number] | None = None) -> None:
        self.graph = graph
        self.known = dict(known or {})

    def knows(self, number: Any) -> bool:
        return all(str(x) in self.known for x in getattr(formula(number), "free_symbols", ()))

    def learn(self, number: Any, value: Number) -> None:
        """Notes what `number` turned out to be, if that tells what a new symbol is."""
        if self.knows(number):
            return
        whole = formula(number)
        offset, term = whole.as_coeff_Add() if whole.is_Add else (0, whole)
        scale, symbol = term.as_coeff_Mul() if term.is_Mul else (1, term)
        if whole.is_Symbol:
            self.known[str(whole)] = value
        elif symbol.is_Symbol and symbol.is_integer and scale > 0:
            self.known[str(symbol)] = (value - int(offset)) // int(scale)

    def of(self, number: Any) -> Any:
        """The value of a number, of a symbolic one, or of a formula's text."""
        if isinstance(number, int | float):
            return number
        return self._value(ast.parse(as_text(formula(number)), mode="eval").body)

    def check(self, holds: Size, rule: str) -> None:
        self.graph.check(holds - 1, rule.replace("{", "(").replace("}", ")"), [])

    def check_equal(self, a: Size, b: Size, rule: str) -> None:
        self.graph.check(_ops.size_min(a - b, b - a), rule, [a, b])

    def check_guard(self, guard: str) -> None:
        """Makes an assumption of the export a check, whose message has the user's names."""
        text = re.sub(r"\w+", lambda word: str(self.known.get(word[0], word[0])), guard)
        self.check(self.of(guard), f"the model was exported for sizes where {text}")

    def _value(self, node: ast.expr) -> Number:
        match node:
            case ast.Constant(value=int() | float() as value):
                return value + 0
            case ast.Name(id=name) if name in self.known:
                return self.known[name]
            case ast.UnaryOp(op, a):
                return self._apply(type(op).__name__, [a])
            case ast.BinOp(a, op, b) | ast.Compare(a, [op], [b]):
                return self._apply(type(op).__name__, [a, b])
            case ast.BoolOp(op, operands):
                return self._apply(type(op).__name__, operands)
            case ast.Call(ast.Name(id=name) | ast.Attribute(attr=name), operands):
                return self._apply(name, operands)
            case ast.Compare(a, [op, *more], [b, *others]):
                pairs: list[ast.expr] = [ast.Compare(a, [op], [b]), ast.Compare(b, more, others)]
                return self._apply("And", pairs)
        raise ModelError(f"the size {ast.unparse(node)} cannot be worked out from the inputs")

    def _apply(self, name: str, nodes: list[ast.expr]) -> Number:
        operands = [self._value(node) for node in nodes]
        if name in _ON_SIZES and not any(isinstance(x, float | Value) for x in operands):
            size = _ON_SIZES[name](*operands)
            self.graph.check_divisors([size])
            return size
        if name not in _ON_REALS:
            raise ModelError(f"{name} is not supported on symbolic sizes: make them numbers")
        if _ON_REALS[name] is operator.truediv and not isinstance(operands[1], int | float):
            is_zero = _ops.apply("equal", [divisor := self._real(operands[1]), self._real(0)])
            operands[1] = _ops.refuse_where(is_zero, "a number is divided by 0", divisor)
        return _ON_REALS[name](*map(self._real, operands))

    def _real(self, x: Number) -> Value:
        if isinstance(x, int | float):
            return _ops.scalar(self.graph, "float64", x)
        return _ops.cast(x if isinstance(x, Value) else _ops.sizes(self.graph, [x], []), "float64")

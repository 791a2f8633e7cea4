"""A manifest's arithmetic: numbers, names, operators and a few functions, evaluated by simpleeval."""

import ast
import operator
from collections.abc import Callable, Collection, Mapping
from functools import lru_cache
from typing import Any

import simpleeval

from gemmref.core.errors import UsageError
from gemmref.core.problem import ceil_div, round_up

Values = Mapping[str, Any]
_MAX_LENGTH = 500
_FUNCTIONS = {"ceil_div": ceil_div, "round_up": round_up, "min": min, "max": max}
_SYNTAX = (
    *(ast.Constant, ast.Name, ast.Call, ast.Tuple, ast.List, ast.IfExp, ast.BinOp, ast.UnaryOp, ast.BoolOp),
    *(ast.Compare, ast.operator, ast.unaryop, ast.boolop, ast.cmpop, ast.Load),
)


def _bounded(operation: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    def apply(value: Any, count: Any) -> Any:
        if abs(value) > 2**64 or abs(count) > 64:
            raise ValueError("the number is too large")
        return operation(value, count)

    return apply


def _divide(x: Any, y: Any) -> Any:
    """As in the kernel's own language, so that `(n + 15) / 16 * 16` rounds up."""
    return x // y if isinstance(x, int) and isinstance(y, int) else x / y


_OPERATORS = simpleeval.DEFAULT_OPERATORS | {
    ast.Div: _divide,
    ast.Pow: _bounded(operator.pow),
    ast.LShift: _bounded(operator.lshift),
}


class Expression:
    def __init__(self, written: str | float, where: str, known: Collection[str]) -> None:
        """`where` names the file and the key, for messages."""
        self.text, self._where = str(written).strip(), where
        self._tree = self._parse()
        nodes = list(ast.walk(self._tree))
        called = [node.func for node in nodes if isinstance(node, ast.Call)]
        if not all(isinstance(function, ast.Name) and function.id in _FUNCTIONS for function in called):
            raise self.error(f"the only functions are {', '.join(_FUNCTIONS)}")
        self.numbers = [node.value for node in nodes if isinstance(node, ast.Constant)]
        if not all(isinstance(x, _SYNTAX) for x in nodes) or not all(isinstance(x, int | float) for x in self.numbers):
            raise self.error("only numbers, names, arithmetic and comparisons are allowed")
        self.names = tuple(sorted({node.id for node in nodes if isinstance(node, ast.Name) and node not in called}))
        if unknown := [name for name in self.names if name not in known]:
            raise self.error(f"unknown name {unknown[0]!r}; choose from {', '.join(known)}")
        self._cached = lru_cache(4096, typed=True)(self._evaluate)

    def _parse(self) -> ast.expr:
        if len(self.text) > _MAX_LENGTH:
            raise self.error(f"it is longer than {_MAX_LENGTH} characters")
        try:
            return ast.parse(self.text, mode="eval").body
        except (SyntaxError, ValueError, MemoryError, RecursionError):
            hint = "; write `and`, `or` and `x if condition else y`" if set("&|?") & set(self.text) else ""
            raise self.error(f"it is not an expression{hint}") from None

    def error(self, cause: str) -> UsageError:
        return UsageError(f"{self._where} {self.text[:80]!r}: {cause}")

    def conjuncts(self) -> list["Expression"]:
        """The parts of `x and y`, which a search can meet one at a time."""
        if isinstance(self._tree, ast.BoolOp) and isinstance(self._tree.op, ast.And):
            return [Expression(ast.unparse(part), self._where, self.names) for part in self._tree.values]
        return [self]

    def items(self) -> list["Expression"]:
        """Of `[x, y]`."""
        parts = self._tree.elts if isinstance(self._tree, ast.List) else []
        return [Expression(ast.unparse(part), self._where, self.names) for part in parts]

    def _evaluate(self, *values: Any) -> Any:
        """None after a division by zero."""
        names = dict(zip(self.names, values, strict=True))
        try:
            return simpleeval.EvalWithCompoundTypes(_OPERATORS, dict(_FUNCTIONS), names).eval(self.text, self._tree)
        except ZeroDivisionError:
            return None
        except (simpleeval.InvalidExpression, ArithmeticError, TypeError, ValueError, RecursionError) as error:
            raise self.error(str(error)) from None

    def _value(self, values: Values) -> Any:
        return self._cached(*(values[name] for name in self.names))

    def holds(self, values: Values) -> bool:
        value = self._value(values)
        if not isinstance(value, bool | None):
            raise self.error("it is not a condition, such as k % 4 == 0")
        return bool(value)

    def number(self, values: Values) -> float:
        value = self._value(values)
        if not isinstance(value, int | float):
            raise self._refusal("it divides by zero" if value is None else "it is not a number", values)
        return value

    def whole(self, values: Values, least: int = -(2**63)) -> int:
        value = self.number(values)
        if value % 1 != 0:
            raise self._refusal(f"it is {value}, not a whole number", values)
        if not least <= value < 2**64:
            raise self._refusal(f"it is {value}, outside {least} to 2**64 - 1", values)
        return int(value)

    def _refusal(self, cause: str, values: Values) -> UsageError:
        given = ", ".join(f"{name}={values[name]}" for name in self.names)
        return self.error(f"with {given} {cause}" if given else cause)

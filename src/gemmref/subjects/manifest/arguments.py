"""The entries of a manifest's `args`, and their values for a problem."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyopencl as cl

from gemmref.core.dtypes import DType
from gemmref.core.errors import UsageError
from gemmref.core.problem import OPERANDS
from gemmref.subjects.manifest.expressions import Expression, Values
from gemmref.subjects.manifest.names import SCALARS
from gemmref.subjects.manifest.schema import Term

FLOAT_TYPES = {"half": DType.F16, "float": DType.F32, "double": DType.F64}
TYPES: dict[str, np.dtype[Any]] = {
    **{name: np.dtype(f"i{size}") for name, size in (("char", 1), ("short", 2), ("int", 4), ("long", 8))},
    **{name: np.dtype(f"u{size}") for name, size in (("uchar", 1), ("ushort", 2), ("uint", 4), ("ulong", 8))},
    **{name: dtype.numpy for name, dtype in FLOAT_TYPES.items()},
}


@dataclass(frozen=True)
class Buffer:
    written: str

    def value(self, _: Values) -> str:
        return self.written


@dataclass(frozen=True)
class LocalMemory:
    written: str
    expression: Expression  # in bytes

    def value(self, values: Values) -> cl.LocalMemory:
        return cl.LocalMemory(max(self.expression.whole(values, least=0), 1))


@dataclass(frozen=True)
class Number:
    written: str
    expression: Expression
    type: str

    def fits(self, values: Values) -> bool:
        if self.type in FLOAT_TYPES:
            return abs(self.expression.number(values)) <= float(np.finfo(TYPES[self.type]).max)
        limits = np.iinfo(TYPES[self.type])
        return limits.min <= self.expression.whole(values) <= limits.max

    def value(self, values: Values) -> Any:
        return TYPES[self.type].type(self.expression.number(values))


Argument = Buffer | LocalMemory | Number


def read_argument(term: Term, where: str, known: Collection[str], sums: DType) -> Argument:
    """`a`, `lda`, `lda:long`, `k / 4:uint`, `16`, or `local:4 * TILE * TILE`."""
    written = str(term).strip()
    text, _, kind = (part.strip() for part in written.partition(":"))
    if text in OPERANDS:
        if kind:
            raise UsageError(f"{where} {written!r}: a buffer takes no type; `dtype` gives it")
        return Buffer(text)
    if text == "local":
        if not kind:
            raise UsageError(f"{where} {written!r}: give its size in bytes, as in 'local:4 * TILE * TILE'")
        return LocalMemory(written, Expression(kind, where, known))
    expression = Expression(text, where, known)
    scalar = not set(SCALARS).isdisjoint(expression.names)
    if not kind:
        real = scalar or any(isinstance(number, float) for number in expression.numbers)
        kind = {DType.F16: "half", DType.F64: "double"}.get(sums, "float") if real else "int"
    if kind not in (allowed := FLOAT_TYPES if scalar else TYPES):
        raise UsageError(f"{where} {written!r}: the type must be one of {', '.join(allowed)}")
    return Number(written, expression, kind)

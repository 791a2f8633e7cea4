"""The entries of a manifest's `args`, and their values for a problem."""

import itertools
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyopencl as cl

from gemmref.core.dtypes import DType
from gemmref.core.errors import UsageError
from gemmref.core.problem import OPERANDS, Operand
from gemmref.subjects.manifest.expressions import Expression, Values
from gemmref.subjects.manifest.names import SCALARS
from gemmref.subjects.manifest.schema import Term

_BUFFERS = (*OPERANDS, "a.codes", "a.scales", "b.codes", "b.scales")
FLOAT_TYPES = {"half": DType.F16, "float": DType.F32, "double": DType.F64}
TYPES: dict[str, np.dtype[Any]] = {
    **{name: np.dtype(f"i{size}") for name, size in (("char", 1), ("short", 2), ("int", 4), ("long", 8))},
    **{name: np.dtype(f"u{size}") for name, size in (("uchar", 1), ("ushort", 2), ("uint", 4), ("ulong", 8))},
    **{name: dtype.numpy for name, dtype in FLOAT_TYPES.items()},
}


@dataclass(frozen=True)
class Buffer:
    written: str

    @property
    def operand(self) -> Operand:
        return next(operand for operand in OPERANDS if self.written.startswith(operand))

    def value(self, _: Values) -> str:
        return self.written


@dataclass(frozen=True)
class Scratch:
    written: str

    def value(self, values: Values) -> Any:
        return values[self.written]


@dataclass(frozen=True)
class Null:
    written: str = "null"

    def value(self, _: Values) -> None:
        return None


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


@dataclass(frozen=True)
class Vector:
    written: str
    lanes: tuple[Number, ...]
    type: str

    def value(self, values: Values) -> bytes:
        lanes = [lane.value(values) for lane in self.lanes]
        return np.array(lanes + lanes[:1] * (len(lanes) == 3)).tobytes()  # three lanes take the room of four


Argument = Buffer | Scratch | Null | LocalMemory | Number | Vector


def numbers_in(arguments: Iterable[Argument]) -> list[Number]:
    lanes = (each.lanes if isinstance(each, Vector) else (each,) for each in arguments)
    return [each for each in itertools.chain(*lanes) if isinstance(each, Number)]


def read_argument(term: Term, where: str, known: Collection[str], sums: DType, scratch: Collection[str]) -> Argument:
    """`a`, `a.codes`, `null`, `lda:long`, `k / 4`, `16`, `[m, n]:int2`, `local:4 * TILE`, or a scratch buffer."""
    written = str(term).strip()
    text, _, kind = (part.strip() for part in written.partition(":"))
    if text in _BUFFERS or text in scratch or text == "null":
        if kind:
            raise UsageError(f"{where} {written!r}: a buffer takes no type; `dtype` gives it")
        return Buffer(text) if text in _BUFFERS else Scratch(text) if text in scratch else Null()
    if text.startswith("["):
        items, lane = Expression(text, where, known).items(), kind.rstrip("0123456789")
        if len(items) not in (2, 3, 4, 8, 16) or kind != f"{lane}{len(items)}":
            raise UsageError(f"{where} {written!r}: a vector needs a type of its length, as in '[m, n, k, 0]:int4'")
        return Vector(written, tuple(_number(written, item, lane, sums) for item in items), kind)
    if text == "local":
        if not kind:
            raise UsageError(f"{where} {written!r}: give its size in bytes, as in 'local:4 * TILE * TILE'")
        return LocalMemory(written, Expression(kind, where, known))
    return _number(written, Expression(text, where, known), kind, sums)


def _number(written: str, expression: Expression, kind: str, sums: DType) -> Number:
    scalar = not set(SCALARS).isdisjoint(expression.names)
    if not kind:
        real = scalar or any(isinstance(number, float) for number in expression.numbers)
        kind = {DType.F16: "half", DType.F64: "double"}.get(sums, "float") if real else "int"
    if kind not in (allowed := FLOAT_TYPES if scalar else TYPES):
        raise expression.error(f"the type must be one of {', '.join(allowed)}")
    return Number(written, expression, kind)

"""One GEMM, `D = act(alpha * A @ B + beta * C)`, and where its operands lie in memory."""

from collections.abc import Mapping
from enum import StrEnum
from typing import Any, Literal, NamedTuple, Self

import msgspec
import numpy as np

from gemmref.core.dtypes import WEIGHTS, DType
from gemmref.core.encoding import PLAIN, Encoding

Operand = Literal["a", "b", "c", "d"]
OPERANDS: tuple[Operand, ...] = ("a", "b", "c", "d")
MAX_SIZE = 2**30  # of any one axis: leaves an `int` room for rounding up to whole tiles


def ceil_div(value: int, divisor: int) -> int:
    return -(-value // divisor)


def round_up(value: int, multiple: int) -> int:
    return ceil_div(value, multiple) * multiple


class Shape(NamedTuple):
    m: int
    n: int
    k: int
    batch: int = 1

    @property
    def flops(self) -> int:
        return 2 * self.m * self.n * self.k * self.batch

    @property
    def elements(self) -> int:
        """In A, B and the result together."""
        return (self.m * self.k + self.k * self.n + self.m * self.n) * self.batch

    def __str__(self) -> str:
        return "x".join(map(str, self if self.batch != 1 else self[:3]))


class Placement(NamedTuple):
    """Unused elements before an operand, after each stored row, and after each batch."""

    offset: int = 0
    row_pad: int = 0
    batch_pad: int = 0


class Planes(NamedTuple):
    """ACL's 3D input and output: the M rows of A and D form `depth` planes, with unused elements after each."""

    depth: int = 1
    a_pad: int = 0
    d_pad: int = 0


class Function(StrEnum):
    IDENTITY = "identity"
    RELU = "relu"
    BOUNDED_RELU = "bounded_relu"
    LU_BOUNDED_RELU = "lu_bounded_relu"
    LEAKY_RELU = "leaky_relu"
    LINEAR = "linear"
    ABS = "abs"
    SQUARE = "square"
    SQRT = "sqrt"
    LOGISTIC = "logistic"
    TANH = "tanh"
    SOFT_RELU = "soft_relu"
    ELU = "elu"
    HARD_SWISH = "hard_swish"
    GELU = "gelu"


class Activation(NamedTuple):
    function: Function = Function.IDENTITY
    a: float = 0.0
    b: float = 0.0


class Quantization(NamedTuple):
    """qasymm8: offsets added to A and B, and the fixed-point output stage. Multiplier 0 keeps the int32 sums."""

    a_offset: int = 0
    b_offset: int = 0
    multiplier: int = 0
    shift: int = 0
    out_offset: int = 0
    low: int = 0
    high: int = 255


class Layout(NamedTuple):
    """An operand as stored. `rows` and `columns` are already swapped where it is transposed."""

    batch: int
    rows: int
    columns: int
    offset: int
    ld: int
    stride: int
    transposed: bool = False
    depth: int = 1
    plane_pad: int = 0
    surplus: int = 0  # elements after each row that may be read

    @property
    def plane_rows(self) -> int:
        return self.rows // self.depth

    def is_aligned(self, multiple: int) -> bool:
        """Whether every row starts at a multiple of this many elements."""
        return not any(step % multiple for step in (self.offset, self.ld, self.stride, self.plane_pad))

    @property
    def extent(self) -> int:
        """The elements that its buffer must hold."""
        if not (self.batch and self.rows and self.columns):
            return self.offset
        last_row = (self.batch - 1) * self.stride + (self.rows - 1) * self.ld + (self.depth - 1) * self.plane_pad
        return self.offset + last_row + self.columns + self.surplus

    def in_units(self, elements: int, units: int) -> "Layout":
        """Where so many elements take so many bytes, or scales."""
        counts = ("columns", "offset", "ld", "stride", "plane_pad", "surplus")
        return self._replace(transposed=False, **{name: getattr(self, name) // elements * units for name in counts})


class Part(NamedTuple):
    """One buffer of an operand."""

    name: str  # "a", or "a.codes" and "a.scales"
    layout: Layout
    dtype: np.dtype[Any]


DENSE = Placement()
NO_ACTIVATION = Activation()
NO_PLANES = Planes()
# Odd and all different, so that no vector is aligned and no argument can stand in for another.
PADDED: dict[str, Any] = {"a": Placement(1, 3, 5), "b": Placement(3, 5, 9), "c": Placement(5, 7, 3)}


class Problem(msgspec.Struct, frozen=True):
    shape: Shape
    dtype: DType = DType.F32
    alpha: float = 1.0
    beta: float = 0.0
    a: Placement = DENSE
    b: Placement = DENSE
    c: Placement = DENSE
    d: Placement | None = None  # None: placed as C is
    transposed: str = ""  # the operands stored column by column; "c" covers D too
    shared: str = ""  # the inputs with batch stride 0
    bias: bool = False  # C is one row, added to every row of every batch
    planes: Planes = NO_PLANES
    activation: Activation = NO_ACTIVATION
    fraction_bits: int = 0  # qs8 and qs16
    quantization: Quantization = Quantization()  # qasymm8, where C is int32 and beta is 0 or 1
    one_buffer: bool = False  # A and B start at one address: the one with fewer stored rows is the top of the other
    stored_a: Encoding = PLAIN
    stored_b: Encoding = PLAIN
    stored_c: Encoding = PLAIN
    stored_d: Encoding = PLAIN

    def but(self, **changes: Any) -> Self:
        return msgspec.structs.replace(self, **changes)

    def encoding(self, operand: Operand) -> Encoding:
        if operand == "b" and self.dtype in WEIGHTS:
            return Encoding(self.dtype, split=True)
        encoding: Encoding = getattr(self, f"stored_{operand}")
        return encoding

    def type_of(self, operand: Operand) -> DType:
        return self.encoding(operand).dtype or (DType.F32 if self.dtype in WEIGHTS else self.dtype)

    def storage(self, operand: Operand) -> np.dtype[Any]:
        """Of its values. A quantised operand's are float32."""
        keeps_sums = operand == "c" or (operand == "d" and not self.quantization.multiplier)
        return np.dtype(np.int32) if self.dtype is DType.QASYMM8 and keeps_sums else self.type_of(operand).numpy

    def placement(self, operand: Operand) -> Placement:
        return getattr(self, operand) or self.c

    def dimensions(self, operand: Operand) -> tuple[int, int, int]:
        """The batches, rows and columns of its values, however they are stored."""
        m, n, k, batch = self.shape
        if operand == "c" and self.bias:
            return 1, 1, n
        rows, columns = (m, k) if operand == "a" else (k, n) if operand == "b" else (m, n)
        return min(batch, 1) if operand in self.shared else batch, rows, columns

    def layout(self, operand: Operand) -> Layout:
        (batch, rows, columns), place = self.dimensions(operand), self.placement(operand)
        encoding = self.encoding(operand)
        if operand == "c" and self.bias:
            return Layout(1, 1, columns, place.offset, ld=0, stride=0, surplus=encoding.surplus)
        if transposed := operand.replace("d", "c") in self.transposed:
            rows, columns = columns, rows
        if encoding.blocks:
            width, k0, count = encoding.blocks[:3]
            rows = ceil_div(rows if operand == "a" else columns, width * count)
            columns = round_up(self.shape.k, k0) * width * count
        plane_pad = {"a": self.planes.a_pad, "d": self.planes.d_pad}.get(operand, 0)
        depth, step = self.planes.depth if plane_pad else 1, encoding.step
        readable = round_up(columns + encoding.surplus, step)
        ld = max(readable, step) + place.row_pad
        stride = 0 if operand in self.shared else rows * ld + depth * plane_pad + place.batch_pad
        return Layout(batch, rows, columns, place.offset, ld, stride, transposed, depth, plane_pad, readable - columns)

    def parts(self, operand: Operand) -> list[Part]:
        layout, encoding = self.layout(operand), self.encoding(operand)
        if not (block := encoding.block_format):
            return [Part(operand, layout, self.storage(operand))]
        if not encoding.split:
            return [Part(operand, layout.in_units(block.size, 2 + block.code_bytes), np.dtype(np.uint8))]
        codes = Part(f"{operand}.codes", layout.in_units(block.size, block.code_bytes), np.dtype(np.uint8))
        return [codes, Part(f"{operand}.scales", layout.in_units(block.size, 1), np.dtype(np.float16))]

    def encoded(self, encodings: Mapping[Operand, Encoding]) -> Self:
        """The nearest problem whose operands can be held so: in whole blocks along K, and in images without gaps."""
        a, b, c, d = (encodings.get(operand, PLAIN) for operand in OPERANDS)
        problem = self.but(stored_a=a, stored_b=b, stored_c=c, stored_d=d)
        for operand in OPERANDS[:2] if encodings or self.dtype in WEIGHTS else ():
            if (encoding := problem.encoding(operand)).image:
                problem = problem.but(**{str(operand): DENSE})
            elif encoding.block_format:
                place = Placement(*(round_up(pad, encoding.step) for pad in problem.placement(operand)))
                turned = set(problem.transposed) - {"a"} if operand == "a" else {*problem.transposed, "b"}
                shape = problem.shape._replace(k=round_up(problem.shape.k, encoding.step))
                problem = problem.but(shape=shape, transposed="".join(sorted(turned)), **{str(operand): place})
        return problem

    @property
    def stores_a_like_b(self) -> bool:
        a, b = (self.layout(operand)._replace(transposed=False) for operand in OPERANDS[:2])
        alike = a == (b._replace(rows=a.rows, stride=a.stride) if a.batch == 1 and a.depth == 1 else b)
        return alike and self.encoding("a") == self.encoding("b") == PLAIN

    @property
    def taller_and_shorter(self) -> tuple[Operand, Operand]:
        """Of A and B, as they are stored."""
        return ("a", "b") if self.layout("a").rows >= self.layout("b").rows else ("b", "a")

    def nbytes(self, operand: Operand) -> int:
        return sum(part.layout.extent * part.dtype.itemsize for part in self.parts(operand))

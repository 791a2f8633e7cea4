"""A case's operands: their values, and the arrays that hold them in memory."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from gemmref.core.dtypes import Array
from gemmref.core.problem import Operand, Problem
from gemmref.reference.layouts import reshape_lhs, reshape_rhs


class Quantised(NamedTuple):
    """A line is a row of A or a column of B."""

    codes: Array  # (batch, lines, blocks, elements), as int8
    scales: Array  # (batch, lines, blocks, 1), as float16

    def times_scales(self, codes: Array, operand: Operand) -> Array:
        """As (batch, rows, columns). The products are exact."""
        batch, lines, blocks, size = codes.shape
        values: Array = (codes * self.scales.astype(np.float32)).reshape(batch, lines, blocks * size)
        return values if operand == "a" else values.swapaxes(1, 2)


@dataclass(frozen=True)
class Tensors:
    """Each is (batch, rows, columns), with 1 on an axis along which it is shared."""

    a: Array
    b: Array
    c: Array
    quantised: Mapping[Operand, Quantised] = field(default_factory=dict, kw_only=True)  # `a` or `b` is their value

    def __iter__(self) -> Iterator[Array]:
        return iter((self.a, self.b, self.c))

    def stored(self, problem: Problem, operand: Operand) -> list[Array]:
        """What each of `problem.parts(operand)` holds."""
        encoding, values = problem.encoding(operand), getattr(self, operand)
        if encoding.blocks:
            width, k0, count, interleave, transpose = encoding.blocks
            reshape = reshape_lhs if operand == "a" else reshape_rhs
            return [reshape(values, width, k0, count, bool(interleave), bool(transpose))]
        if not encoding.block_format:
            return [values]
        codes, scales = self.quantised[operand]
        packed = encoding.block_format.pack(codes)
        parts = [packed, scales] if encoding.split else [np.concatenate([scales.view(np.uint8), packed], axis=-1)]
        return [part.reshape(*part.shape[:2], part.shape[2] * part.shape[3]) for part in parts]

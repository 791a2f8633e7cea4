"""Block formats for weights. A block lies along K: an f16 scale, then its codes. A value is `code * scale`."""

from abc import ABC, abstractmethod

import numpy as np

from gemmref.core.dtypes import Array, DType


class BlockFormat(ABC):
    size = 32  # elements
    bits: int  # of a code, which is signed
    offset = 0  # added to a code for storing. Kernels may take it off a whole block's sum

    @property
    def largest(self) -> int:
        """The size of the most negative code."""
        return 1 << self.bits - 1

    @property
    def code_bytes(self) -> int:
        return self.size * self.bits // 8

    @abstractmethod
    def pack(self, codes: Array) -> Array:
        """From (..., size) int8 to (..., code_bytes) uint8."""


class Q8(BlockFormat):
    bits = 8

    def pack(self, codes: Array) -> Array:
        return codes.view(np.uint8)


class Q4(BlockFormat):
    bits, offset = 4, 8

    def pack(self, codes: Array) -> Array:
        low, high = np.split((codes + self.offset).view(np.uint8), 2, axis=-1)
        packed: Array = low | high << 4
        return packed


BLOCK_FORMATS: dict[DType | None, BlockFormat] = {DType.Q8_0: Q8(), DType.Q4_0: Q4()}

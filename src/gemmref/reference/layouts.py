"""ACL's reshaped layouts. Positions that receive no element are 0, and batches are reshaped one by one."""

import numpy as np

from gemmref.core.dtypes import Array
from gemmref.core.problem import ceil_div

# Axes of a reshaped row, slow to fast, by (interleave, transpose): k step, block s, row i in it, column j in it.
_ORDER = {(False, False): "ksij", (True, False): "kisj", (False, True): "ksji", (True, True): "kjsi"}


def reshape_lhs(a: Array, m0: int, k0: int, v0: int = 1, interleave: bool = False, transpose: bool = False) -> Array:
    *batches, m, k = a.shape
    rows, steps = ceil_div(m, m0 * v0), ceil_div(k, k0)
    padded = np.zeros((*batches, rows * v0 * m0, steps * k0), a.dtype)
    padded[..., :m, :k] = a
    blocks = padded.reshape(*batches, rows, v0, m0, steps, k0)
    order = ["sikj".index(axis) - 4 for axis in _ORDER[bool(interleave), bool(transpose)]]
    return np.moveaxis(blocks, order, range(-4, 0)).reshape(*batches, rows, steps * k0 * m0 * v0)


def reshape_rhs(b: Array, n0: int, k0: int, h0: int = 1, interleave: bool = False, transpose: bool = False) -> Array:
    return reshape_lhs(b.swapaxes(-1, -2), n0, k0, h0, interleave, not transpose)


def interleave_4x4(a: Array, mult: int = 1) -> Array:
    return reshape_lhs(a, 4 * mult, 1)


def transpose_1xw(b: Array, mult: int = 1) -> Array:
    return reshape_rhs(b, mult * 16 // b.itemsize, 1)

"""Keeps the cost of judging a huge result quadratic, by Freivalds' check."""

import numpy as np

from gemmref.core.dtypes import Array, DType
from gemmref.reference.floating import add, multiply, widen

_WHOLE_PRODUCTS, _WHOLE_ELEMENTS = 2**27, 2**19  # up to these, every element is judged
_SUSPECTS, _SPREAD, _VECTORS = 32, 64, 4


def rows_to_judge(a: Array, b: Array, c: Array | None, alpha: float, beta: float, result: Array) -> Array | None:
    """The rows whose product with random vectors is furthest off, and an even spread of others; None for all.

    On exact inputs a right row is off by 0, so that any wrong row is among them. Only storage can round there, and
    the rows in which it may have are judged besides.
    """
    m, n = result.shape[1:]
    small = result.size <= _WHOLE_ELEMENTS and result.size * a.shape[-1] <= _WHOLE_PRODUCTS
    if small or m <= 2 * (_SUSPECTS + _SPREAD):
        return None
    rng = np.random.default_rng(n)
    vectors = (rng.integers(128, 256, (n, _VECTORS)) * rng.choice([-1, 1], (n, _VECTORS))).astype(np.float64)
    expected = add(multiply(a, b @ vectors, alpha), None if c is None else c @ vectors, beta)
    with np.errstate(invalid="ignore", over="ignore"):
        residuals = np.abs(widen(result) @ vectors - expected).max(axis=(0, 2))
    rounded = _may_be_rounded(a, alpha, beta, result) & (residuals != 0)
    suspects = np.argsort(np.where(rounded, 0, residuals))[-_SUSPECTS:]  # NaN sorts last
    spread = np.linspace(0, m - 1, _SPREAD).astype(np.intp)
    return np.unique(np.concatenate([suspects, spread, np.flatnonzero(rounded)]))


def _may_be_rounded(a: Array, alpha: float, beta: float, result: Array) -> Array:
    """A mask of the rows in which sums of integers come near to outgrowing a 16-bit type's mantissa."""
    if result.itemsize > 2 or (a[0, 0] % 1).any():
        return np.zeros(result.shape[1], bool)
    step = min(abs(scalar) for scalar in (alpha, beta, 1) if scalar)
    near = step * 2 ** (DType.of(result.dtype).float_format.precision - 1)
    with np.errstate(invalid="ignore"):
        rows: Array = (np.abs(result) >= near).any(axis=(0, 2))
    return rows

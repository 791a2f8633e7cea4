"""Floating-point GEMM in float64: a multiply stage, then an addition stage."""

import numpy as np
from numpy.typing import ArrayLike

from gemmref.core.dtypes import Array
from gemmref.core.errors import UsageError
from gemmref.core.operands import result_dimensions, scalars


def widen(operand: ArrayLike) -> Array:
    if np.iscomplexobj(operand):
        raise UsageError("complex operands are not supported")
    with np.errstate(invalid="ignore"):
        return np.asarray(operand, dtype=np.float64)


def multiply(a: ArrayLike, b: ArrayLike, alpha: float = 1) -> Array:
    """`alpha * A @ B`, over any leading batch axes."""
    a, b = widen(a), widen(b)
    with np.errstate(invalid="ignore", over="ignore"):
        # A BLAS may skip zeros, and so lose the NaN in 0 * Inf.
        finite = np.isfinite(a).all() and np.isfinite(b).all()
        product: Array = a @ b if finite else np.einsum("...mk,...kn->...mn", a, b)
        product *= alpha
    return product


def add(product: Array, c: ArrayLike | None, beta: float) -> Array:
    """`product + beta * C`. C is not read when beta is 0."""
    if beta == 0 or c is None:
        return product
    with np.errstate(invalid="ignore", over="ignore"):
        return product + beta * widen(c)


def gemm(a: ArrayLike, b: ArrayLike, c: ArrayLike | None = None, alpha: float = 1, beta: float | None = None) -> Array:
    """`alpha * A @ B + beta * C` in float64, whatever the operands' type. Batches and C broadcast as in numpy."""
    alpha, beta = scalars(alpha, beta, c)
    result_dimensions(np.shape(a), np.shape(b), None if c is None else np.shape(c), alpha, beta)
    return add(multiply(a, b, alpha), c, beta)

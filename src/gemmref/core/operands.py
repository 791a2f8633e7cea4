"""The rules for operands that users hand to the Python functions."""

import math
import reprlib
from numbers import Real
from typing import Any

import numpy as np

from gemmref.core.errors import UsageError

Dimensions = tuple[int, ...]
_PLAIN = (int, float)


def scalars(alpha: Any, beta: Any, c: object) -> tuple[float, float]:
    """As Python numbers. No default for beta suits a C: some libraries take 0, and others 1."""
    if beta is None:
        if c is not None:
            raise UsageError("C was given without beta: pass beta=1 to add C, or beta=0 to ignore it")
        beta = 0
    if type(alpha) in _PLAIN and type(beta) in _PLAIN:  # `gemmref.gemm` has no time for more
        return alpha, beta
    return _number("alpha", alpha), _number("beta", beta)


def _number(name: str, value: Any) -> float:
    number = value.item() if isinstance(value, np.ndarray | np.generic) and not value.ndim else value
    if not isinstance(number, Real):
        found = f"an array of shape {value.shape}" if getattr(value, "ndim", 0) else reprlib.repr(value)
        raise UsageError(f"{name} must be one real number, not {found}")
    return float(number)


def result_dimensions(a: Dimensions, b: Dimensions, c: Dimensions | None, alpha: float, beta: float) -> Dimensions:
    """The dimensions of `alpha * A @ B + beta * C`. Batches and C broadcast as in numpy."""
    if not (math.isfinite(alpha) and math.isfinite(beta)):
        raise UsageError(f"alpha and beta must be finite, not {alpha} and {beta}")
    if len(a) < 2 or len(b) < 2 or a[-1] != b[-2]:
        raise UsageError(f"A must be (..., M, K) and B (..., K, N), not {a} and {b}")
    try:
        result = (*np.broadcast_shapes(a[:-2], b[:-2]), a[-2], b[-1])
    except ValueError:
        raise UsageError(f"the batches of A {a} and B {b} do not match") from None
    if c is None:
        if beta != 0:
            raise UsageError(f"beta is {beta}, but no C was given")
    elif len(c) > len(result) or any(size not in (1, full) for size, full in zip(c[::-1], result[::-1], strict=False)):
        raise UsageError(f"C {c} does not fit the result {result}")
    return result

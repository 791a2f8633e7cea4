"""The oracle for users' own tests."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from gemmref.core.dtypes import FLOATS, Arithmetic, Array, DType
from gemmref.core.errors import UsageError
from gemmref.core.operands import result_dimensions, scalars
from gemmref.oracle.compare import Expectation
from gemmref.oracle.limits import Limits, Model, growth, limits_for
from gemmref.oracle.verdict import judge_floats
from gemmref.reference.floating import widen

# Errors that nobody would put down to rounding: one element's, as a share of its magnitude, and the whole result's.
_FAR_OFF_ELEMENT, _FAR_OFF_RESULT = 1 / 8, 1 / 4


def assert_gemm_close(
    result: Any,
    a: Any,
    b: Any,
    c: Any = None,
    alpha: float = 1,
    beta: float | None = None,
    *,
    accumulator: DTypeLike | None = None,
    truncates: bool = False,
) -> None:
    """Raise AssertionError unless `result` is within the worst-case error of `alpha * A @ B + beta * C`.

    The bound holds for any data and any order of summation. `accumulator` is the type of the sums, such as "f16";
    by default f32, or f64 for f64 operands. `truncates` is for sums that round toward zero, as matrix units' do.
    Where the bound is so loose that it admits a result that is far off, such a result is a UsageError.
    """
    __tracebackhide__ = True
    alpha, beta = scalars(alpha, beta, c)
    result, a, b, c = (_on_host(x) for x in (result, a, b, c))
    dimensions = result_dimensions(a.shape, b.shape, None if c is None else c.shape, alpha, beta)
    if result.shape != dimensions:
        raise AssertionError(f"the result is {result.shape}, but A @ B is {dimensions}")
    if not result.size:
        raise UsageError("the result is empty, so there is nothing to compare")
    operands = max(DType.of(a.dtype), DType.of(b.dtype), key=lambda dtype: dtype.float_format.precision)
    arithmetic = Arithmetic(_sum_type(accumulator) or operands.usual_accumulator, truncates=truncates)

    def batches(values: Array, rows: int, columns: int) -> Array:
        spread = np.broadcast_to(values, (*dimensions[:-2], rows, columns))
        return spread.reshape(math.prod(dimensions[:-2]), rows, columns)

    def operand(values: Array) -> Array:
        return widen(values)[None] if values.ndim == 2 else batches(widen(values), *values.shape[-2:])

    m, n = dimensions[-2:]
    addend = None if beta == 0 else batches(widen(c), m, n)
    rounded = arithmetic.round_scalar(alpha), arithmetic.round_scalar(beta)
    expectation = Expectation(operand(a), operand(b), addend, *rounded, arithmetic, Model.WORST_CASE)
    if growth(Model.WORST_CASE, arithmetic, expectation.terms) >= 1:
        raise UsageError(f"with {arithmetic} over K={a.shape[-1]} the bound would pass even zeros; test a smaller K")
    result = batches(result, m, n)
    if failure := judge_floats(expectation, result, Limits(1)).failure:
        raise AssertionError(f"{failure.check}: {failure.message}")
    if distance := _far_off(expectation, result):
        raise UsageError(
            f"the result is far off: {distance}. With {arithmetic} over K={a.shape[-1]}, rounding could at worst do "
            "that to these operands, so it cannot be told from a fault; test a smaller K, or small integers"
        )


def _far_off(expectation: Expectation, result: Array) -> str:
    """How far, by the size of the values. The worst-case bound goes by |A| @ |B|, which can dwarf them."""
    arithmetic, typical = expectation.arithmetic, replace(expectation, model=Model.STATISTICAL)
    unit = growth(typical.model, arithmetic, typical.terms)
    max_z = limits_for(typical.model, arithmetic, result.size, typical.terms).max
    expected, z, magnitude, *_ = typical.compare(result, max_z)
    errors = np.abs(z) * unit
    if errors.max() > _FAR_OFF_ELEMENT:
        batch, row, column = at = np.unravel_index(errors.argmax(), errors.shape)
        return f"at batch {batch}, row {row}, column {column} it is {result[at]}, expected {expected[at]}"
    with np.errstate(all="ignore"):
        parts = {"the reference": expected}
        if typical.c is not None:  # a large C must not hide the product
            parts["alpha * A @ B"] = expected - typical.beta * typical.c
        for name, values in parts.items():
            error, size = _rms(errors), _rms(values / magnitude)
            # Values that cancel to no more than usual rounding are as good as 0, and have no size to go by.
            if size > max_z * unit and error > _FAR_OFF_RESULT * size:
                return f"its error is {error / size:.0%} of {name}"
    return ""


def _rms(shares: Array) -> float:
    return math.sqrt(np.square(np.where(np.isfinite(shares), shares, 0)).mean())


def _on_host(values: Any) -> Any:
    if values is None:
        return None
    return values.get() if hasattr(values, "queue") else np.asarray(values)


def _sum_type(accumulator: DTypeLike | None) -> DType | None:
    if accumulator is None:
        return None
    if isinstance(accumulator, str) and accumulator in FLOATS:
        return DType(accumulator)
    try:
        return DType.of(np.dtype(accumulator))
    except (TypeError, UsageError):
        raise UsageError(f"accumulator must be one of {', '.join(FLOATS)}, not {accumulator!r}") from None

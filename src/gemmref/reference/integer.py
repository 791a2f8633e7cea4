"""ACL's integer GEMMs, to the bit: fixed point (qs8, qs16) and asymmetric quantization (qasymm8)."""

import math
from typing import Any

import numpy as np

from gemmref.core.dtypes import Array
from gemmref.core.problem import Quantization


def _saturate(values: Array, bits: int) -> Array:
    return np.clip(values, -(1 << bits - 1), (1 << bits - 1) - 1)


def to_fixed_point(value: float, fraction_bits: int, dtype: np.dtype[Any]) -> int:
    """The raw value nearest to `value`; ties go away from zero."""
    limits = np.iinfo(dtype)
    return max(limits.min, min(limits.max, math.trunc(value * 2**fraction_bits + math.copysign(0.5, value))))


def fixed_point_gemm(a: Array, b: Array, c: Array | None, alpha: float, beta: float, fraction_bits: int) -> Array:
    """On raw int8 or int16 values. Every step rounds and saturates, so the sum must run in the order of k."""
    dtype, bits = a.dtype, 8 * a.itemsize

    def times(x: Array, y: Array | int) -> Array:
        return (x.astype(np.int64) * y + (1 << fraction_bits >> 1)) >> fraction_bits

    sums = np.zeros((*np.broadcast_shapes(a.shape[:-2], b.shape[:-2]), a.shape[-2], b.shape[-1]), np.int64)
    for k in range(a.shape[-1]):
        sums = _saturate(sums + times(a[..., :, k, None], b[..., k, None, :]), 2 * bits)
    result = _saturate(times(_saturate(sums, bits), to_fixed_point(alpha, fraction_bits, dtype)), bits)
    if beta != 0 and c is not None:
        result = _saturate(result + _saturate(times(c, to_fixed_point(beta, fraction_bits, dtype)), bits), bits)
    return result.astype(dtype)


def quantize_multiplier(factor: float) -> tuple[int, int]:
    """The multiplier and shift with which the output stage scales by a positive `factor`."""
    fraction, exponent = math.frexp(factor)
    multiplier = round(fraction * 2**31)
    return (multiplier // 2, -exponent - 1) if multiplier == 2**31 else (multiplier, -exponent)


def requantize(sums: Array, multiplier: int, shift: int, out_offset: int) -> Array:
    """The fixed-point output stage, before its clamp. It rounds twice."""
    shifted = _saturate(sums.astype(np.int64) << max(-shift, 0), 32)
    scaled = _saturate((shifted * multiplier + (1 << 30)) >> 31, 32)
    if shift > 0:
        scaled = np.sign(scaled) * ((np.abs(scaled) + (1 << shift - 1)) >> shift)
    return scaled + out_offset


def quantized_gemm(a: Array, b: Array, bias: Array | None, stage: Quantization) -> Array:
    """uint8 through the output stage, or the int32 sums where its multiplier is 0."""
    # float64 holds these sums exactly, and has a fast product.
    sums = ((a.astype(np.float64) + stage.a_offset) @ (b.astype(np.float64) + stage.b_offset)).astype(np.int64)
    wrapped: Array = (sums if bias is None else sums + bias).astype(np.int32)
    if not stage.multiplier:
        return wrapped
    scaled = requantize(wrapped, stage.multiplier, stage.shift, stage.out_offset)
    return np.clip(scaled, max(stage.low, 0), min(stage.high, 255)).astype(np.uint8)

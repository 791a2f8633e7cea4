"""GEMM to about 70 bits, for judging f64 kernels. `longdouble` would be slow, and is no wider on Apple CPUs."""

import numpy as np

from gemmref.core.dtypes import Array

Pair = tuple[Array, Array]  # a value and what rounding it left out


def _split(values: Array, exponents: Array, bits: int) -> Pair:
    """The part that is a multiple of 2**(exponents - bits), and the rest."""
    high = np.ldexp(np.rint(np.ldexp(values, bits - exponents)), exponents - bits)
    return high, values - high


def _exact_sum(x: Array, y: Array) -> Pair:
    total = x + y
    y_part = total - x
    return total, (x - (total - y_part)) + (y - y_part)


def _exact_product(scalar: float, values: Array) -> Pair:
    (s_high, s_low), (high, low) = (_split(x, np.frexp(x)[1], 26) for x in (np.array(scalar), values))
    product = scalar * values
    return product, ((s_high * high - product) + s_high * low + s_low * high) + s_low * low


def extended_gemm(a: Array, b: Array, c: Array | None, alpha: float, beta: float) -> Pair:
    """For finite float64 operands. The high parts are so short that BLAS multiplies them without rounding."""
    bits = (53 - a.shape[-1].bit_length()) // 2
    a_high, a_low = _split(a, np.frexp(np.abs(a).max(axis=-1, keepdims=True, initial=0))[1], bits)
    b_high, b_low = _split(b, np.frexp(np.abs(b).max(axis=-2, keepdims=True, initial=0))[1], bits)
    sums, sums_rest = _exact_sum(a_high @ b_high, a_high @ b_low + a_low @ b)
    value, rest = _exact_product(alpha, sums)
    rest += alpha * sums_rest
    if beta != 0 and c is not None:
        addend, addend_rest = _exact_product(beta, c)
        value, carry = _exact_sum(value, addend)
        rest = rest + addend_rest + carry
    return _exact_sum(value, rest)

"""The reference against exact arithmetic, and against worked examples of ACL's layouts and integer steps."""

from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gemmref.core.dtypes import FLOATS, DType
from gemmref.core.errors import UsageError
from gemmref.core.problem import Activation, Function, Quantization
from gemmref.oracle.assertion import assert_gemm_close
from gemmref.reference import gemm, interleave_4x4, reshape_lhs, reshape_rhs, transpose_1xw
from gemmref.reference.activations import activate
from gemmref.reference.extended import extended_gemm
from gemmref.reference.integer import fixed_point_gemm, quantize_multiplier, quantized_gemm, requantize

exact = np.vectorize(Fraction, otypes=[object])
sizes, seeds = st.integers(1, 6), st.integers(0, 2**32)


def operands(seed, m, n, k, dtype=np.float64):
    rng = np.random.default_rng(seed)
    return [rng.uniform(-1, 1, shape).astype(dtype) for shape in ((m, k), (k, n), (m, n))]


@settings(derandomize=True, deadline=None, max_examples=40)
@given(seeds, sizes, sizes, st.integers(1, 200), st.sampled_from([1, 2.0**-300, 2.0**300]))
def test_both_references_agree_with_fractions(seed, m, n, k, scale):
    a, b, c = operands(seed, m, n, k)
    a, c = a * scale, c * scale
    truth = Fraction(-0.7) * exact(a).dot(exact(b)) + Fraction(1.3) * exact(c)
    size = np.abs(a) @ np.abs(b) + np.abs(c)
    assert (abs(exact(gemm(a, b, c, -0.7, 1.3)) - truth) <= exact(size * (k + 3) * 2.0**-53)).all()
    value, rest = extended_gemm(a, b, c, -0.7, 1.3)
    assert (abs(exact(value) + exact(rest) - truth) <= exact(size * 2.0**-64)).all()


def test_special_values():
    assert gemm([[2.0]], [[3.0]], [[np.nan]], beta=0) == 6
    assert np.isnan(gemm([[0.0, 1.0]], [[np.inf], [1.0]]))
    assert gemm(np.ones((1, 0)), np.ones((0, 1)), [[4.0]], beta=0.5) == 2
    assert gemm(np.ones((3, 2, 4)), np.ones((4, 5)), np.arange(5), beta=1)[2, 1].tolist() == [4, 5, 6, 7, 8]


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (Activation(Function.LU_BOUNDED_RELU, 1.5, -0.5), [-0.5, 1.5]),
        (Activation(Function.LEAKY_RELU, 0.1), [-0.1, 2]),
        (Activation(Function.LOGISTIC), [0.2689414214, 0.8807970780]),
        (Activation(Function.HARD_SWISH), [-1 / 3, 5 / 3]),
        (Activation(Function.GELU), [-0.1586552539, 1.9544997361]),
    ],
)
def test_activations(function, expected):
    assert activate(np.array([-1.0, 2.0]), function) == pytest.approx(expected, abs=1e-9)


def rows(*lines):
    return [[int(word) for word in line.split()] for line in lines]


@pytest.mark.parametrize(
    ("interleave", "transpose", "lhs", "rhs"),
    [
        (
            0,
            0,
            "1 2 3 5 6 7 9 10 11 13 14 15 4 0 0 8 0 0 12 0 0 16 0 0",
            "1 2 6 7 11 12 3 4 8 9 13 14 16 17 0 0 0 0 18 19 0 0 0 0",
        ),
        (
            1,
            0,
            "1 2 3 9 10 11 5 6 7 13 14 15 4 0 0 12 0 0 8 0 0 16 0 0",
            "1 2 3 4 6 7 8 9 11 12 13 14 16 17 18 19 0 0 0 0 0 0 0 0",
        ),
        (
            0,
            1,
            "1 5 2 6 3 7 9 13 10 14 11 15 4 8 0 0 0 0 12 16 0 0 0 0",
            "1 6 11 2 7 12 3 8 13 4 9 14 16 0 0 17 0 0 18 0 0 19 0 0",
        ),
        (
            1,
            1,
            "1 5 9 13 2 6 10 14 3 7 11 15 4 8 12 16 0 0 0 0 0 0 0 0",
            "1 6 11 3 8 13 2 7 12 4 9 14 16 0 0 18 0 0 17 0 0 19 0 0",
        ),
    ],
)
def test_reshaped_layouts(interleave, transpose, lhs, rhs):
    values = np.arange(1, 21)
    found = reshape_lhs(values.reshape(5, 4), 2, 3, 2, interleave, transpose)
    found_rhs = reshape_rhs(values.reshape(4, 5), 2, 3, 2, interleave, transpose)
    assert [found[0].tolist(), found_rhs[0].tolist()] == rows(lhs, rhs)
    assert [value for value in found[1] if value] == [17, 18, 19, 20]
    assert [value for value in found_rhs[1] if value] == [5, 10, 15, 20]


@settings(derandomize=True, deadline=None)
@given(st.integers(1, 20), st.integers(1, 20), sizes, sizes, sizes, st.booleans(), st.booleans())
def test_the_lhs_layout_agrees_with_a_plain_loop(m, k, m0, k0, v0, interleave, transpose):
    a = np.arange(1, m * k + 1).reshape(m, k)
    found = reshape_lhs(a, m0, k0, v0, interleave, transpose)
    expected = np.zeros((-(-m // (m0 * v0)), -(-k // k0) * m0 * k0 * v0), int)
    for (row, column), value in np.ndenumerate(a):
        i, j, block = row % m0, column % k0, row // m0 % v0
        (slow, slows), (fast, fasts) = ((j, k0), (i, m0)) if transpose else ((i, m0), (j, k0))
        place = (slow * v0 + block if interleave else block * slows + slow) * fasts + fast
        expected[row // (m0 * v0), column // k0 * m0 * k0 * v0 + place] = value
    assert np.array_equal(found, expected)


def test_legacy_layouts():
    values = np.arange(1, 11, dtype=np.float32)
    assert interleave_4x4(values.reshape(5, 2)).tolist() == rows("1 3 5 7 2 4 6 8", "9 0 0 0 10 0 0 0")
    assert transpose_1xw(values.reshape(2, 5)).tolist() == rows("1 2 3 4 6 7 8 9", "5 0 0 0 10 0 0 0")


@pytest.mark.parametrize(
    ("a", "b", "c", "alpha", "beta", "expected"),
    [([12, -20, 5], [7, 3, -4], -9, 0.4, 0.7, -6), ([127, 127, -100], [127, 127, 90], 100, 0.2, 1.2, 127)],
)
def test_fixed_point(a, b, c, alpha, beta, expected):
    assert fixed_point_gemm(np.int8([a]), np.int8([b]).T, np.int8([[c]]), alpha, beta, 3).tolist() == [[expected]]


@pytest.mark.parametrize(
    ("sums", "stage", "expected"),
    [
        (1000, (2**30, 2, 10), 135),
        (5, (2**30, 1, 0), 2),
        (-6, (2**30, 1, 0), -2),
        (-3, (2**30, 0, 0), -1),
        (12345, (254601600, 4, 2), 94),
    ],
)
def test_output_stage(sums, stage, expected):
    assert requantize(np.int32([sums]), *stage).tolist() == [expected]


def test_quantized():
    a, b, bias = np.uint8([[200, 3]]), np.uint8([[10], [250]]), np.int32([[7]])
    assert quantized_gemm(a, b, bias, Quantization(-100, 5)).tolist() == [[100 * 15 - 97 * 255 + 7]]
    assert quantized_gemm(a, b, bias, Quantization(-100, 5, 2**30, 4, 0, 20, 230)).tolist() == [[20]]
    assert quantize_multiplier(0.125) == (2**30, 2)
    assert quantize_multiplier(1 - 2**-40) == (2**30, -1)


def summed_in_order(a, b, dtype):
    return np.cumsum(a.astype(dtype)[:, :, None] * b.astype(dtype), axis=1, dtype=dtype)[:, -1]


@settings(derandomize=True, deadline=None, max_examples=60)
@given(seeds, sizes, sizes, st.integers(1, 300), st.sampled_from(FLOATS), st.booleans())
def test_assert_gemm_close_passes_right_results_and_fails_wrong_ones(seed, m, n, k, dtype, constant):
    a, b, c = (np.full_like(x, 0.1) if constant else x for x in operands(seed, m, n, k, dtype.numpy))
    sums = dtype.usual_accumulator.numpy.type
    result = (sums(-0.7) * summed_in_order(a, b, sums) + sums(1.3) * c.astype(sums)).astype(dtype.numpy)
    assert_gemm_close(result, a, b, c, -0.7, 1.3)
    result[-1, -1] += 1
    with pytest.raises(AssertionError, match=f"row {m - 1}, column {n - 1}"):
        assert_gemm_close(result, a, b, c, -0.7, 1.3)


def test_assert_gemm_close_holds_a_result_to_the_named_accumulator():
    a, b, _ = operands(0, 8, 8, 64, np.float16)
    result = summed_in_order(a, b, np.float16)
    assert_gemm_close(result, a, b, accumulator=DType.F16)
    with pytest.raises(AssertionError, match="error bound"):
        assert_gemm_close(result, a, b)


def test_assert_gemm_close_never_passes_on_nothing():
    a, b, c = operands(0, 2, 3, 4, np.float32)
    with pytest.raises(AssertionError, match="nan"):
        assert_gemm_close(np.full_like(c, np.nan), a, b)
    with pytest.raises(AssertionError, match="the result is"):
        assert_gemm_close(c.T, a, b)
    with pytest.raises(UsageError, match="nothing to compare"):
        assert_gemm_close(c[:0], a[:0], b)
    with pytest.raises(UsageError, match="no C was given"):
        assert_gemm_close(c, a, b, beta=1)
    with pytest.raises(UsageError, match="would pass even zeros"):
        assert_gemm_close(np.float16([[0]]), *operands(0, 1, 1, 4096, np.float16)[:2], accumulator="f16")

"""`assert_gemm_close` on sums so long that the worst-case bound says little."""

import ml_dtypes
import numpy as np
import pytest

from gemmref import assert_gemm_close
from gemmref.core.errors import UsageError

DATA = {
    "uniform": lambda rng, shape: rng.uniform(-1, 1, shape),
    "normal": lambda rng, shape: rng.normal(0, 1, shape),
    "positive": lambda rng, shape: rng.random(shape),
    "constant": lambda rng, shape: np.full(shape, 0.1),
}


def operands(data, k, dtype, size=3):
    rng = np.random.default_rng(k)
    return [DATA[data](rng, shape).astype(dtype) for shape in ((size, k), (k, size))]


def in_order(a, b, sums=np.float32):
    return np.cumsum(a.astype(sums)[:, :, None] * b.astype(sums), axis=1, dtype=sums)[:, -1].astype(a.dtype)


def truncated(a, b):
    sums = np.zeros((len(a), b.shape[1]))
    for products in a.T[:, :, None].astype(float) * b[:, None]:
        sums = ((sums + products).view(np.int64) & -(1 << 29)).view(float)
    return sums.astype(a.dtype)


@pytest.mark.parametrize("data", DATA)
@pytest.mark.parametrize(
    ("dtype", "sums", "k"),
    [
        (np.float32, np.float32, 16384),
        (np.float32, np.float32, 2**18),
        (np.float16, np.float32, 16384),
        (ml_dtypes.bfloat16, np.float32, 16384),
        (np.float16, np.float16, 512),
    ],
)
def test_right_results_pass_and_far_off_ones_do_not(data, dtype, sums, k):
    a, b = operands(data, k, dtype)
    right = in_order(a, b, sums)
    assert_gemm_close(right, a, b, accumulator=sums)
    one_lost = np.where(np.abs(right) == np.abs(right).max(), np.zeros_like(right), right)
    for wrong in (np.zeros_like(right), in_order(a[:, ::2], b[::2], sums), one_lost):
        with pytest.raises((AssertionError, UsageError), match=r"error bound|far off"):
            assert_gemm_close(wrong, a, b, accumulator=sums)


@pytest.mark.parametrize("data", DATA)
def test_truncated_sums_pass(data):
    a, b = operands(data, 16384, np.float32)
    assert_gemm_close(truncated(a, b), a, b, truncates=True)


@pytest.mark.parametrize("data", DATA)
def test_sums_that_cancel_pass(data):
    a, b = operands(data, 8192, np.float32)
    a, b = np.hstack([a, a]), np.vstack([b, -b])
    zeros = np.zeros((3, 3), np.float32)
    assert_gemm_close(in_order(a, b), a, b)
    assert_gemm_close(truncated(a, b), a, b, truncates=True)
    assert_gemm_close(zeros, a, b)
    assert_gemm_close(zeros, a * 0, b)


def test_zeros_do_not_pass_for_sums_that_nearly_cancel():
    a, b = operands("uniform", 8192, np.float32)
    a, b = np.hstack([a, a]), np.vstack([b, b * np.float32(-0.99)])
    assert_gemm_close(in_order(a, b), a, b)
    with pytest.raises(UsageError, match="its error is 100% of the reference"):
        assert_gemm_close(np.zeros((3, 3), np.float32), a, b)


def test_a_large_c_does_not_hide_a_missing_product():
    a, b = operands("uniform", 2**18, np.float32)
    c = np.full((3, 3), 1e4, np.float32)
    assert_gemm_close(in_order(a, b) + c, a, b, c, beta=1)
    with pytest.raises(UsageError, match=r"its error is 100% of alpha \* A @ B"):
        assert_gemm_close(c, a, b, c, beta=1)


def test_nan_elsewhere_does_not_hide_zeros():
    a, b = operands("uniform", 512, np.float16)
    a[0, 0] = np.nan
    right = in_order(a, b, np.float16)
    assert_gemm_close(right, a, b, accumulator="f16")
    with pytest.raises(UsageError, match="far off"):
        assert_gemm_close(right * 0, a, b, accumulator="f16")

"""`gemmref.gemm` on numpy and pyopencl arrays."""

import os
import subprocess
import sys

import ml_dtypes
import numpy as np
import pyopencl as cl
import pyopencl.array as cl_array
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gemmref
from gemmref.core.errors import UsageError
from gemmref.opencl.devices import choose_device
from gemmref.opencl.runtime import Runtime


def integers(*shape, dtype=np.float32):
    return np.random.default_rng(shape).integers(-3, 4, shape).astype(dtype)


@pytest.fixture(scope="module")
def queue():
    return Runtime.open(choose_device(None)).queue


@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.float64, ml_dtypes.bfloat16])
def test_each_type_gives_a_result_of_that_type(dtype):
    a, b, c = (
        np.random.default_rng(0).standard_normal(shape).astype(dtype) for shape in ((37, 23), (23, 51), (37, 51))
    )
    result = gemmref.gemm(a, b, c, 0.7, -1.3)
    assert result.dtype == dtype
    gemmref.assert_gemm_close(result, a, b, c, 0.7, -1.3, truncates=True)


sizes = st.integers(0, 20)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(sizes, sizes, sizes, st.data())
def test_operands_broadcast_as_in_numpy(m, n, k, data):
    a_batches, b_batches = (data.draw(st.sampled_from([(), (1,), (3,), (2, 1), (2, 3)])) for _ in "ab")
    batches = np.broadcast_shapes(a_batches, b_batches)
    c_shape = data.draw(st.sampled_from([(), (n,), (1, n), (m, 1), (m, n), (*batches, m, n)]))
    a, b, c = integers(*a_batches, m, k), integers(*b_batches, k, n), integers(*c_shape)
    np.testing.assert_array_equal(gemmref.gemm(a, b, c, 2, -1), 2 * a @ b - c, strict=True)


@pytest.mark.parametrize(
    "view",
    [
        lambda a, b, c: (a[0], b[0], c[0]),
        lambda a, b, c: (a[1, 2:9, 3:8], b[2, 1:6, 4:], c[1, 5:12, 4:]),
        lambda a, b, c: (a[0].T, b[1].T, c[0, 3]),
        lambda a, b, c: (a[1:], b[0], c[2]),
        lambda a, b, c: (a[::2, ::3], b[1:], c[::2, 1::3]),
        lambda a, b, c: (a.transpose((1, 0, 2)), b[0], c[0, :3]),
        lambda a, b, c: (a[0, :, 2:3], b[0, 4:5], c[0]),
        lambda a, b, c: (a[0, 3:4], b[0, :, 5:6], c[0, :1, :1]),
    ],
)
def test_device_views_are_read_in_place(queue, view):
    host = integers(3, 12, 12), integers(3, 12, 12)[::-1].copy(), integers(3, 12, 12) * 2
    a, b, c = view(*host)
    result = gemmref.gemm(*view(*(cl_array.to_device(queue, x) for x in host)), alpha=2, beta=-1)
    assert isinstance(result, cl_array.Array)
    np.testing.assert_array_equal(result.get(), 2 * a @ b - c)


def test_the_call_returns_before_its_inputs_are_ready(queue):
    a, b = integers(9, 9), integers(9, 7)
    on_device = cl_array.to_device(queue, a), cl_array.to_device(queue, b)
    ready = cl.UserEvent(queue.context)
    on_device[0].events.append(ready)
    result = gemmref.gemm(*on_device)
    status = result.events[-1].command_execution_status
    ready.set_status(cl.command_execution_status.COMPLETE)
    assert status != cl.command_execution_status.COMPLETE
    np.testing.assert_array_equal(result.get(), a @ b)


def test_results_of_repeated_calls_do_not_share_memory(queue):
    b = cl_array.to_device(queue, integers(8, 8))
    results = [gemmref.gemm(cl_array.to_device(queue, integers(8, 8) * scale), b) for scale in range(5)]
    for scale, result in enumerate(results):
        np.testing.assert_array_equal(result.get(), scale * integers(8, 8) @ integers(8, 8))


def test_c_is_not_read_when_beta_is_zero():
    a = integers(5, 5)
    np.testing.assert_array_equal(gemmref.gemm(a, a, np.full((5, 5), np.nan, np.float32), beta=0), a @ a)


FORKING = """
import multiprocessing, numpy, gemmref
from gemmref import gemm
a = numpy.ones((2, 2), numpy.float32)
for _ in range(2):
    with multiprocessing.get_context("fork").Pool(1) as pool:
        try:
            print(pool.apply_async(gemm, (a, a)).get(30).sum())
        except gemmref.core.errors.UsageError as error:
            print(error)
    print(gemm(a, a).sum())
"""


def test_a_fork_works_before_the_first_use_and_is_refused_after_it():
    output = subprocess.run([sys.executable, "-c", FORKING], capture_output=True, text=True, check=True).stdout
    early_child, parent, late_child, parent_again = output.splitlines()
    assert early_child == parent == parent_again == "8.0"
    assert "spawn" in late_child


def checked_gemm(a, b, c=None, alpha=1, **beta):
    result = np.asarray(alpha, np.float32).sum() * a @ b - (0 if c is None else c)
    gemmref.assert_gemm_close(result, a, b, c, alpha, **beta)
    return result


@pytest.fixture(params=["host", "device", "reference", "assertion"])
def any_gemm(request, queue):
    def on_device(*operands, **scalars):
        return gemmref.gemm(*(cl_array.to_device(queue, x) for x in operands), **scalars).get()

    functions = {"host": gemmref.gemm, "device": on_device, "reference": gemmref.reference.gemm}
    return functions.get(request.param, checked_gemm)


def test_c_without_beta_is_refused(any_gemm):
    a = integers(5, 5)
    with pytest.raises(UsageError, match="C was given without beta"):
        any_gemm(a, a, a)


@pytest.mark.parametrize("number", [np.array, np.float16, np.int8, ml_dtypes.bfloat16])
def test_numpy_scalars_are_numbers(any_gemm, number):
    a = integers(5, 5)
    np.testing.assert_array_equal(any_gemm(a, a, a, alpha=number(2.0), beta=number(-1.0)), 2 * a @ a - a)


@pytest.mark.parametrize("beta", [np.ones(5), np.ones(1), [1.0], "1", 1j, np.complex64(1)], ids=repr)
def test_a_scalar_is_one_real_number(any_gemm, beta):
    a = integers(5, 5)
    with pytest.raises(UsageError, match="beta must be one real number"):
        any_gemm(a, a, a, beta=beta)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((integers(2, 3), integers(2, 3)), "A must be"),
        ((integers(2, 2), integers(2, 2, dtype=np.float64)), "one type"),
        ((integers(2, 2, dtype=int),) * 2, "must be float16"),
        ((integers(2, 2), integers(2, 2), None, 1, 1), "no C was given"),
        ((integers(2, 2), integers(2, 2), None, np.nan), "finite"),
        ((integers(2, 2), integers(2, 2), None, 1e300), "finite in f32"),
    ],
)
def test_bad_operands_name_the_cause(arguments, cause):
    with pytest.raises(UsageError, match=cause):
        gemmref.gemm(*arguments)


def test_device_arrays_that_cannot_be_read_in_place_are_refused(queue):
    a = cl_array.to_device(queue, integers(8, 8))
    with pytest.raises(UsageError, match="A needs contiguous"):
        gemmref.gemm(a[::2, ::2], a[:4])
    with pytest.raises(UsageError, match="all pyopencl arrays"):
        gemmref.gemm(a, integers(8, 8))


def test_the_compiler_prints_nothing(tmp_path):
    script = "import gemmref, numpy; a = numpy.ones((9, 9), 'f4'); gemmref.gemm(a, a)"
    environment = {**os.environ, "POCL_CACHE_DIR": str(tmp_path), "PYOPENCL_NO_CACHE": "1"}
    done = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True)
    assert (done.returncode, done.stdout + done.stderr) == (0, "")

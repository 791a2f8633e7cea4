"""Which rows of a huge result are judged."""

import numpy as np
import pytest

from gemmref.core.case import Inputs
from gemmref.core.dtypes import FLOATS, Arithmetic, DType
from gemmref.core.problem import Problem, Shape
from gemmref.oracle.inputs import make_inputs
from gemmref.oracle.sampling import rows_to_judge
from gemmref.oracle.verdict import judge
from gemmref.reference.floating import gemm, widen

HUGE = Shape(500, 360, 40, 3)


class Sample:
    """A right result, on the suite's own inputs."""

    def __init__(self, shape=HUGE, dtype=DType.F32, kind=Inputs.EXACT, shared=""):
        self.problem, self.kind = Problem(shape, dtype, -0.5, 2.0, shared=shared), kind
        self.arithmetic = Arithmetic(dtype.usual_accumulator)
        self.tensors = make_inputs(self.problem, kind, self.arithmetic, 0)
        self.operands = [widen(values) for values in self.tensors]
        self.right = gemm(*self.operands, -0.5, 2).astype(dtype.numpy)

    def rows(self, result):
        return rows_to_judge(*self.operands, -0.5, 2, result)

    def failure(self, result):
        return judge(self.problem, self.kind, self.arithmetic, self.tensors, result).failure

    def spoiled(self, change, count):
        """Copies with one element changed, each with that element's row."""
        rng = np.random.default_rng(0)
        corners = [(0, 1, 0), tuple(np.subtract(self.right.shape, (1, 2, 1)))]
        for at in (*corners, *(tuple(rng.integers(self.right.shape)) for _ in range(count))):
            result = self.right.copy()
            result[at] = change(result[at])
            yield result, at[1]


@pytest.mark.parametrize("shared", ["", "a", "bc"])
@pytest.mark.parametrize("dtype", FLOATS)
def test_one_wrong_element_is_judged_in_any_batch(dtype, shared):
    sample = Sample(dtype=dtype, shared=shared)
    assert len(sample.rows(sample.right)) <= 96
    assert sample.failure(sample.right) is None
    for result, row in sample.spoiled(lambda value: value + 0.5, 8):
        assert row in sample.rows(result)


@pytest.mark.parametrize("kind", [Inputs.EXACT, Inputs.RANDOM])
@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, 1e30, 0.125])
def test_a_stray_value_fails_in_its_row(kind, value):
    sample = Sample(kind=kind)
    for result, row in sample.spoiled(lambda _: value, 2):
        assert f"row {row}, " in sample.failure(result).message


def test_rows_that_storage_rounds_do_not_hide_a_wrong_one():
    sample = Sample(Shape(300, 300, 12001), DType.BF16)
    assert sample.failure(sample.right) is None
    for result, row in sample.spoiled(lambda value: value + 1, 4):
        assert row in sample.rows(result)


def test_errors_that_cancel_along_a_row_or_over_batches_are_judged():
    sample = Sample()
    result = sample.right.copy()
    result[0, 101, :2] += (1, -1)
    result[:2, 202, 7] += (1, -1)
    result[2, 303] = result[2, 303, ::-1]
    assert {101, 202, 303} <= set(sample.rows(result))


def test_of_many_wrong_rows_the_worst_are_judged_at_a_bounded_cost():
    sample = Sample()
    result = sample.right + 1
    result[1, 100:132, 5] += 1000
    rows = sample.rows(result)
    assert {0, *range(100, 132), 499} <= set(rows)
    assert len(rows) <= 96


@pytest.mark.parametrize("shape", [Shape(512, 1024, 4), Shape(192, 4096, 4)])
def test_a_small_result_or_one_of_few_rows_is_judged_whole(shape):
    sample = Sample(shape)
    assert sample.rows(sample.right) is None

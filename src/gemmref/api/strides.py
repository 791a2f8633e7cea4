"""Describes device arrays as a Problem, without copying them."""

import math
from typing import Any, NamedTuple

import numpy as np

from gemmref.core.dtypes import DType
from gemmref.core.errors import UsageError
from gemmref.core.operands import Dimensions, result_dimensions
from gemmref.core.problem import DENSE, MAX_SIZE, Placement, Problem, Shape


class View(NamedTuple):
    """What decides how an array is read. Strides and the offset are in bytes."""

    shape: Dimensions
    strides: Dimensions
    offset: int
    dtype: np.dtype[Any]


class _Stored(NamedTuple):
    placement: Placement
    transposed: bool
    shared: bool


def _stored(name: str, view: View, batches: Dimensions, rows: int, columns: int) -> _Stored:
    item, wanted = view.dtype.itemsize, (*batches, rows, columns)
    if 0 in wanted:
        return _Stored(DENSE, False, False)
    missing = len(wanted) - len(view.shape)
    steps = [0] * missing + [stride // item * (size > 1) for size, stride in zip(view.shape, view.strides, strict=True)]
    *batch_steps, row_step, column_step = steps
    stride = next((step for size, step in zip(batches[::-1], batch_steps[::-1], strict=True) if size > 1), 0)
    evenly_spaced = all(
        size == 1 or step == stride * math.prod(batches[axis + 1 :])
        for axis, (size, step) in enumerate(zip(batches, batch_steps, strict=True))
    )
    transposed = columns > 1 and column_step != 1
    if transposed:
        rows, columns, row_step, column_step = columns, rows, column_step, row_step
    whole_elements = not any(value % item for value in (view.offset, *view.strides))
    adjacent = columns == 1 or column_step == 1
    if not (evenly_spaced and whole_elements and adjacent) or min(steps) < 0 or (transposed and name == "C"):
        lines = "rows" if name == "C" else "rows or columns"
        raise UsageError(
            f"{name} needs contiguous {lines} and evenly spaced batches, not strides {view.strides} for {view.shape}"
        )
    ld = row_step if rows > 1 else columns
    placement = Placement(view.offset // item, ld - columns, stride - rows * ld if stride else 0)
    return _Stored(placement, transposed, not stride and math.prod(batches) > 1)


def describe(a: View, b: View, c: View | None, alpha: float, beta: float) -> tuple[Problem, Dimensions]:
    """The problem, with a dense result, and that result's dimensions."""
    dimensions = result_dimensions(a.shape, b.shape, c and c.shape, alpha, beta)
    batches, (m, n), k = dimensions[:-2], dimensions[-2:], a.shape[-1]
    views = {"a": (a, m, k), "b": (b, k, n)} | ({"c": (c, m, n)} if c and beta != 0 else {})
    if len(types := {view.dtype for view, _, _ in views.values()}) > 1:
        raise UsageError(f"the operands must have one type, not {' and '.join(sorted(map(str, types)))}")
    dtype, shape = DType.of(a.dtype), Shape(m, n, k, math.prod(batches))
    if max(shape) > MAX_SIZE:
        raise UsageError(f"no size may be above {MAX_SIZE}, but the problem is {shape}")
    if max(abs(alpha), abs(beta)) > float(np.finfo(dtype.usual_accumulator.numpy).max):
        raise UsageError(f"alpha and beta must be finite in {dtype.usual_accumulator}, not {alpha} and {beta}")
    stored = {
        name: _stored(name.upper(), view, batches, rows, columns) for name, (view, rows, columns) in views.items()
    }
    transposed = "".join(name for name, each in stored.items() if each.transposed)
    shared = "".join(name for name, each in stored.items() if each.shared)
    problem = Problem(shape, dtype, float(alpha), float(beta), d=DENSE, transposed=transposed, shared=shared)
    return problem.but(**{name: each.placement for name, each in stored.items()}), dimensions

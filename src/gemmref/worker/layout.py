"""Checks a reshape kernel by itself."""

from typing import Any

import numpy as np

from gemmref.core.case import Case
from gemmref.core.dtypes import Array
from gemmref.core.result import Check, CheckFailed
from gemmref.device.backend import Backend
from gemmref.device.guards import GuardedMatrix, Guards
from gemmref.oracle.verdict import compare_bits
from gemmref.reference import reshape_lhs, reshape_rhs
from gemmref.subjects.reshape import Reshape


def reshape_example(reshape: Reshape, case: Case, seed: int) -> tuple[Array, Array]:
    """Random bits, before and after."""
    bits: np.dtype[Any] = np.dtype(f"u{case.problem.dtype.numpy.itemsize}")
    batch, (m, n, k, _), is_lhs = case.problem.layout(reshape.side).batch, case.problem.shape, reshape.side == "a"
    values = np.random.default_rng(seed).integers(
        1, np.iinfo(bits).max, (batch, m, k) if is_lhs else (batch, k, n), bits
    )
    return values, (reshape_lhs if is_lhs else reshape_rhs)(values, *reshape.blocks(case.config)[:5])


def check_layout(backend: Backend, guards: Guards, reshape: Reshape, case: Case, seed: int) -> None:
    side, (values, expected) = reshape.side, reshape_example(reshape, case, seed)
    launch = reshape.plan(backend.workspace(guards.scratch), case.problem, case.config).launch
    source = GuardedMatrix(guards, side.upper(), case.problem.layout(side), values.dtype, is_result=False)
    source.write(values)
    guards.arm()
    backend.run([launch], {side: source.buffer})
    source.read()
    guards.check_writes()
    if stray := guards.stray_read():
        raise CheckFailed(Check.STRAY_READ, stray)
    if failure := compare_bits(
        Check.LAYOUT, guards.read_scratch(0).view(values.dtype).reshape(expected.shape), expected
    ):
        raise CheckFailed(failure.check, failure.message)

"""Decides whether a result is right, and says why not."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gemmref.core.case import Inputs
from gemmref.core.dtypes import Arithmetic, Array, DType
from gemmref.core.problem import NO_ACTIVATION, OPERANDS, Problem
from gemmref.core.result import Check, Errors
from gemmref.oracle.compare import Comparison, Expectation
from gemmref.oracle.limits import Limits, Model, limits_of, model_for
from gemmref.oracle.patterns import describe_errors
from gemmref.oracle.sampling import rows_to_judge
from gemmref.oracle.tensors import Tensors
from gemmref.reference.floating import widen
from gemmref.reference.integer import fixed_point_gemm, quantized_gemm

# The inputs of which a huge result is judged by a sample of its rows.
_SAMPLED = (Inputs.EXACT, Inputs.RANDOM, Inputs.HOLES, Inputs.ZERO_A, Inputs.ZERO_B, Inputs.ZERO_C)
_CHECKS = {Model.EXACT: Check.EXACT, Model.STATISTICAL: Check.SCALED_ERROR, Model.WORST_CASE: Check.ERROR_BOUND}


class Failure(NamedTuple):
    check: Check
    message: str
    wrong: Array  # a mask over the rows that were judged
    expected: Array


class Judgement(NamedTuple):
    failure: Failure | None
    errors: Errors | None = None


class Allowed(NamedTuple):
    """What a right result may be. An element's z is its error, less `slack`, in `unit`s."""

    reference: Array
    slack: Array
    unit: Array
    limits: Limits  # on z
    for_nan: Sequence[float] = ()  # what may stand where the reference is NaN

    @property
    def tolerance(self) -> Array:
        tolerance: Array = self.slack + self.limits.max * self.unit
        return tolerance


def _expectation(problem: Problem, kind: Inputs, arithmetic: Arithmetic, tensors: Tensors) -> Expectation:
    alpha, beta = arithmetic.round_scalar(problem.alpha), arithmetic.round_scalar(problem.beta)
    activation = problem.activation._replace(
        a=arithmetic.round_scalar(problem.activation.a), b=arithmetic.round_scalar(problem.activation.b)
    )
    model, c = model_for(kind, alpha, beta), widen(tensors.c) if problem.beta != 0 else None
    values, sizes, block_steps = {}, {}, 0
    for operand in OPERANDS[:2]:
        dense, narrower = getattr(tensors, operand), arithmetic.rounds_to(operand)
        values[operand] = sizes[operand] = widen(dense.astype(narrower.numpy) if narrower else dense)
        if block := problem.encoding(operand).block_format:
            block_steps += 1 + bool(block.offset)
            if block.offset and model is not Model.EXACT:  # the stored codes and the offset may be summed apart
                quantised = tensors.quantised[operand]
                sizes[operand] = widen(quantised.times_scales(quantised.codes + 2 * block.offset, operand))
    expectation = Expectation(values["a"], values["b"], c, alpha, beta, arithmetic, model, activation)
    return replace(expectation, sizes=(sizes["a"], sizes["b"]), block_steps=block_steps) if block_steps else expectation


def judge(problem: Problem, kind: Inputs, arithmetic: Arithmetic, tensors: Tensors, result: Array) -> Judgement:
    if not result.size:
        return Judgement(None)
    if not problem.dtype.is_float:
        return Judgement(compare_bits(Check.EXACT, result, _integer_reference(problem, tensors)))
    expectation, rows = _expectation(problem, kind, arithmetic, tensors), None
    a, b, c = expectation.a, expectation.b, expectation.c
    if problem.activation == NO_ACTIVATION and kind in _SAMPLED:
        rows = rows_to_judge(a, b, c, expectation.alpha, expectation.beta, result)
    if rows is not None:
        sizes = expectation.sizes and (expectation.sizes[0][:, rows], expectation.sizes[1])
        expectation = replace(
            expectation, a=a[:, rows], c=c if c is None or c.shape[1] == 1 else c[:, rows], sizes=sizes
        )
        result = result[:, rows]
    return judge_floats(expectation, result, limits_of(problem, kind, arithmetic, result.shape[1]), rows)


def allowed(problem: Problem, kind: Inputs, arithmetic: Arithmetic, tensors: Tensors) -> Allowed:
    """For those who want the figures, and for judging without gemmref."""
    m, n, _, batch = problem.shape
    zeros = np.zeros((batch, m, n))
    if not zeros.size or not problem.dtype.is_float:
        return Allowed(widen(_integer_reference(problem, tensors)) if zeros.size else zeros, zeros, zeros, Limits(1))
    expectation = _expectation(problem, kind, arithmetic, tensors)
    limits, stored = limits_of(problem, kind, arithmetic), problem.storage("d")
    first = expectation.compare(zeros.astype(stored), limits.max)
    with np.errstate(all="ignore"):  # the allowance for storing goes by the largest right value
        largest = (np.abs(first.expected) + first.slack + limits.max * first.unit).astype(stored)
    final = expectation.compare(largest, limits.max)
    slack, unit = (np.nan_to_num(values) + zeros for values in (final.slack, final.unit))
    return Allowed(
        first.expected + zeros, slack, unit, limits, expectation.stand_ins_for_nan(DType.of(stored)).tolist()
    )


def judge_floats(expectation: Expectation, result: Array, limits: Limits, rows: Array | None = None) -> Judgement:
    """`result` is (batch, M, N), or only `rows` of that."""
    model = expectation.model
    comparison = expectation.compare(result, limits.max)
    z = comparison.z
    wrong = np.abs(z) > limits.max
    if wrong.any():
        return Judgement(_element_failure(model, limits, comparison, result, wrong, rows))
    if model is not Model.STATISTICAL:
        return Judgement(None)
    figures = Limits(float(np.abs(z).max()), float(np.sqrt(np.square(z).mean())), float(z.mean()))
    of_limit = max(abs(figure) / limit for figure, limit in zip(figures, limits, strict=True))
    largest, rms, mean, share = (float(f"{figure:.4g}") for figure in (*figures, of_limit))
    errors = Errors(largest, rms, mean, z.size, share)
    if of_limit <= 1:
        return Judgement(None, errors)
    if abs(figures.mean) > limits.mean:
        lean = "toward zero, as sums that truncate do" if figures.mean < 0 else "away from zero"
        message = f"the mean of z is {figures.mean:.3g}, limit {limits.mean:.3g}: the results lean {lean}"
    else:
        message = f"the rms of z is {figures.rms:.3g}, limit {limits.rms:g}: the sums are less precise than declared"
    message += f" ({z.size} elements, {expectation.arithmetic})"
    return Judgement(Failure(Check.SCALED_ERROR, message, np.abs(z) > limits.rms, comparison.expected), errors)


def _element_failure(
    model: Model, limits: Limits, comparison: Comparison, result: Array, wrong: Array, rows: Array | None
) -> Failure:
    got, expected = widen(result), comparison.expected
    with np.errstate(all="ignore"):
        distance = np.abs(got - expected)
        relative = distance / comparison.magnitude
    ranking = np.nan_to_num(distance, nan=np.inf) if model is Model.EXACT else np.abs(comparison.z)
    worst = np.unravel_index(np.argmax(np.where(wrong, ranking, -1)), wrong.shape)
    if not np.isfinite(expected[worst]):
        check, extent = Check.NONFINITE, "NaN and Inf must propagate"
    elif model is Model.EXACT:
        check, extent = Check.EXACT, "these inputs allow no error"
    else:
        scale = "z" if model is Model.STATISTICAL else "error over the worst-case bound"
        check, extent = _CHECKS[model], f"{scale} is {abs(comparison.z[worst]):.3g}, limit {limits.max:g}"
    message = f"{_headline(wrong, worst, got, expected, rows)} ({extent})"
    return Failure(check, message + describe_errors(wrong, got, relative, rows), wrong, expected)


def _integer_reference(problem: Problem, tensors: Tensors) -> Array:
    a, b, c = tensors.a, tensors.b, tensors.c if problem.beta != 0 else None
    if problem.dtype.is_fixed_point:
        expected = fixed_point_gemm(a, b, c, problem.alpha, problem.beta, problem.fraction_bits)
    else:
        expected = quantized_gemm(a, b, c, problem.quantization)
    return np.broadcast_to(expected, (problem.shape.batch, *expected.shape[1:]))


def compare_bits(check: Check, got: Array, expected: Array) -> Failure | None:
    bits = f"u{got.itemsize}"
    wrong = got.view(bits) != expected.view(bits)
    if not wrong.any():
        return None
    first = np.unravel_index(np.argmax(wrong), wrong.shape)
    message = _headline(wrong, first, got, expected, None) + describe_errors(wrong, widen(got), None, None)
    return Failure(check, message, wrong, expected)


def _headline(wrong: Array, at: tuple[np.intp, ...], got: Array, expected: Array, rows: Array | None) -> str:
    batch, row, column = at
    return (
        f"{np.count_nonzero(wrong)} of {wrong.size} elements are wrong; at batch {batch}, "
        f"row {row if rows is None else rows[row]}, column {column} it is {got[at]}, expected {expected[at]}"
    )

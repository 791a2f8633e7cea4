"""How far a right result can lie from the reference. docs/tolerances.md derives every number here."""

import math
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from gemmref.core.case import Inputs
from gemmref.core.dtypes import WEIGHTS, Arithmetic, Array, DType, FloatFormat
from gemmref.core.problem import NO_ACTIVATION, OPERANDS, Activation, Function, Problem

MIN_ELEMENTS, MIN_TERMS = 256, 16  # below these, an rms or a mean says too little


class Model(Enum):
    EXACT = auto()  # no sum rounds
    STATISTICAL = auto()  # independent zero-mean inputs, whose rounding errors average out
    WORST_CASE = auto()  # any inputs


class Limits(NamedTuple):
    max: float
    rms: float = math.inf
    mean: float = math.inf


_INDEPENDENT = (Inputs.RANDOM, Inputs.HUGE, Inputs.TINY, Inputs.LOPSIDED)
WHOLE_NUMBERS = frozenset(Inputs) - {*_INDEPENDENT, Inputs.MANTISSA, Inputs.SPARSE, Inputs.OUTLIER}


def model_for(kind: Inputs, alpha: float, beta: float) -> Model:
    if kind in _INDEPENDENT:
        return Model.STATISTICAL
    powers_of_two = all(abs(math.frexp(scalar)[0]) in (0, 0.5) for scalar in (alpha, beta))
    scalars = [abs(scalar) for scalar in (alpha, beta, 1) if scalar]
    summable = kind in WHOLE_NUMBERS and powers_of_two and max(scalars) <= 16 * min(scalars)
    return Model.EXACT if summable else Model.WORST_CASE


def narrowest_format(problem: Problem, arithmetic: Arithmetic, with_scales: bool = True) -> FloatFormat:
    """What every operand can hold. A quantised one has the range of its f16 scales."""
    types = [*map(problem.type_of, OPERANDS), *filter(None, arithmetic.factors_as)]
    formats = [dtype.float_format for dtype in types]
    if with_scales and any(dtype in WEIGHTS for dtype in types):
        formats.append(DType.F16.float_format._replace(precision=DType.F32.float_format.precision))
    precisions, lowest, highest = zip(*formats, strict=True)
    return FloatFormat(min(precisions), max(lowest), min(highest))


def limits_for(model: Model, arithmetic: Arithmetic, independent_elements: int, terms: int) -> Limits:
    if model is not Model.STATISTICAL:
        return Limits(1)
    many = independent_elements >= MIN_ELEMENTS and terms >= MIN_TERMS
    if arithmetic.truncates:
        return Limits(3, 0.5) if many else Limits(3)
    return Limits(8, 0.6, 0.1 + 4 / math.sqrt(independent_elements)) if many else Limits(8)


def limits_of(problem: Problem, kind: Inputs, arithmetic: Arithmetic, rows: int | None = None) -> Limits:
    """For a result of which all rows are judged, or so many."""
    if not problem.dtype.is_float:
        return Limits(0)
    m, n, k, _ = problem.shape
    model = model_for(kind, arithmetic.round_scalar(problem.alpha), arithmetic.round_scalar(problem.beta))
    # Batches that share both A and B repeat one another's rounding errors.
    independent = max(problem.layout("a").batch, problem.layout("b").batch) * (m if rows is None else rows) * n
    limits = limits_for(model, arithmetic, independent, k)
    # A curved function gives the errors a mean.
    return limits if problem.activation == NO_ACTIVATION else Limits(limits.max, limits.rms)


def growth(model: Model, arithmetic: Arithmetic, terms: int) -> float:
    """The error of a sum of `terms` products, with alpha and beta, as a share of its magnitude."""
    step = arithmetic.accumulator.float_format.unit_roundoff * (2 if arithmetic.truncates else 1)
    if model is Model.WORST_CASE:
        return math.expm1(min((terms + 2) * math.log1p(step), 700))
    return step * (terms + 2 if arithmetic.truncates else math.sqrt(terms + 2))


def half_ulp(values: Array, number_format: FloatFormat) -> Array:
    exponents = np.frexp(np.clip(np.abs(values), number_format.smallest_normal, 2.0**number_format.max_exponent))[1]
    halves: Array = np.ldexp(1.0, exponents - number_format.precision - 1)
    return halves


def _least_step(arithmetic: Arithmetic) -> float:
    sums = arithmetic.accumulator.float_format
    return sums.smallest_normal if arithmetic.flushes_subnormals else sums.smallest_subnormal


def underflow(arithmetic: Arithmetic, terms: int, alpha: float) -> float:
    return (terms + 2) * max(1, abs(alpha)) * _least_step(arithmetic)


# What OpenCL allows the built-ins that a function needs, plus its other steps, in ulps of the accumulator's type.
_ULPS = {
    Function.LEAKY_RELU: 0.5,
    Function.LINEAR: 1,
    Function.SQUARE: 0.5,
    Function.SQRT: 3,
    Function.LOGISTIC: 6,
    Function.TANH: 6,
    Function.SOFT_RELU: 6,
    Function.ELU: 4,
    Function.HARD_SWISH: 4,
    Function.GELU: 10,
}


def activation_error(activation: Activation, x: Array, y: Array, arithmetic: Arithmetic) -> Array:
    """The error of computing y = f(x) from an exact x. Where f's terms cancel, it goes by their size, not by y's."""
    function, a, b = activation
    terms: dict[Function, Array | float] = {
        Function.LINEAR: np.abs(a * x) + abs(b),
        Function.SOFT_RELU: 1.0,
        Function.ELU: abs(a),
        Function.HARD_SWISH: np.abs(x),
        Function.GELU: np.abs(x),
    }
    sums = arithmetic.accumulator.float_format
    size = np.maximum(np.abs(y), terms.get(function, 0.0))
    ulp: Array = np.maximum(2 * sums.unit_roundoff * size, _least_step(arithmetic))
    return _ULPS.get(function, 0) * ulp

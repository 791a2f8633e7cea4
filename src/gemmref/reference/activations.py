"""ACL's activation functions, in float64."""

import math
from collections.abc import Callable

import numpy as np

from gemmref.core.dtypes import Array
from gemmref.core.problem import Activation, Function

_erfc = np.vectorize(math.erfc, otypes=[np.float64])

_FUNCTIONS: dict[Function, Callable[[Array, float, float], Array]] = {
    Function.IDENTITY: lambda x, a, b: x,
    Function.RELU: lambda x, a, b: np.maximum(x, 0),
    Function.BOUNDED_RELU: lambda x, a, b: np.minimum(a, np.maximum(x, 0)),
    Function.LU_BOUNDED_RELU: lambda x, a, b: np.minimum(a, np.maximum(x, b)),
    Function.LEAKY_RELU: lambda x, a, b: np.where(x > 0, x, a * x),
    Function.LINEAR: lambda x, a, b: a * x + b,
    Function.ABS: lambda x, a, b: np.abs(x),
    Function.SQUARE: lambda x, a, b: x * x,
    Function.SQRT: lambda x, a, b: np.sqrt(x),
    Function.LOGISTIC: lambda x, a, b: 1 / (1 + np.exp(-x)),
    Function.TANH: lambda x, a, b: a * np.tanh(b * x),
    Function.SOFT_RELU: lambda x, a, b: np.logaddexp(0, x),
    Function.ELU: lambda x, a, b: np.where(x >= 0, x, a * np.expm1(x)),
    Function.HARD_SWISH: lambda x, a, b: x * np.clip(x + 3, 0, 6) / 6,
    Function.GELU: lambda x, a, b: x / 2 * _erfc(-x / math.sqrt(2)),
}


def activate(values: Array, activation: Activation) -> Array:
    with np.errstate(invalid="ignore", over="ignore"):
        return _FUNCTIONS[activation.function](values, activation.a, activation.b)

"""A Python function on arrays, as a subject."""

import sys
from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np

from gemmref.core.config import Config
from gemmref.core.device import DeviceInfo
from gemmref.core.dtypes import FLOATS, Arithmetic, DType
from gemmref.core.problem import Problem
from gemmref.host.backend import HOST, FunctionCall, GemmFunction
from gemmref.host.cuda import CUDA
from gemmref.subjects.subject import Feature, Subject


class FunctionSubject(Subject):
    """`function(a, b, c, alpha, beta)` gets (batch, rows, columns) arrays. It returns the result, or puts it in c."""

    backend = HOST
    in_place = True
    features = frozenset({Feature.TRANSPOSED, Feature.COLUMN_MAJOR})

    def __init__(self, name: str, function: GemmFunction, dtypes: Sequence[str] = ("f32",)) -> None:
        self.name, self._function, self.dtypes = name, function, tuple(map(DType.parse, dtypes))

    def plan(self, workspace: None, problem: Problem, config: Config) -> list[FunctionCall]:
        return [FunctionCall(self._function, problem)]


def _numpy_gemm(a: Any, b: Any, c: Any, alpha: float, beta: float) -> Any:
    if alpha == 1 and beta == 0:
        return np.matmul(a, b, out=c)
    return alpha * (a @ b) + beta * c if beta else alpha * (a @ b)


class Numpy(FunctionSubject):
    name = "numpy"

    def __init__(self) -> None:
        super().__init__(self.name, _numpy_gemm, ("f32", "f64"))  # the types for which it calls BLAS
        self.digest = np.__version__


def _cublas_gemm(a: Any, b: Any, c: Any, alpha: float, beta: float) -> None:
    """For one batch, torch calls the plain routine."""
    if alpha == 1 and beta == 0:
        sys.modules["torch"].bmm(a, b, out=c)  # its dispatch is quicker
    else:
        c.baddbmm_(a, b, alpha=alpha, beta=beta)


class Cublas(FunctionSubject):
    name = "cublas"
    backend = CUDA

    def __init__(self) -> None:
        super().__init__(self.name, _cublas_gemm, FLOATS)

    def arithmetic(self, device: DeviceInfo, problem: Problem, config: Config) -> Arithmetic:
        """The 16-bit types go through tensor cores."""
        usual = super().arithmetic(device, problem, config)
        return msgspec.structs.replace(usual, truncates=usual.accumulator is not problem.dtype)

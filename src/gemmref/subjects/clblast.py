"""CLBlast, through its C API."""

import ctypes
import sys
from ctypes import byref, c_double, c_float, c_size_t, c_uint16, c_void_p
from functools import cache
from typing import Any

import numpy as np
import pyopencl as cl

from gemmref.core.config import Config
from gemmref.core.device import DeviceInfo
from gemmref.core.dtypes import Arithmetic, DType
from gemmref.core.errors import UsageError
from gemmref.core.problem import Operand, Problem
from gemmref.core.result import Check, CheckFailed
from gemmref.opencl.launch import Buffers, Call, Launch
from gemmref.opencl.workspace import Workspace
from gemmref.subjects.subject import Feature, Subject, Tile

_LIBRARY = "libclblast.1.dylib" if sys.platform == "darwin" else "libclblast.so.1"
_PREFIXES = {DType.F32: "S", DType.F64: "D", DType.F16: "H"}
_ROW_MAJOR, _COLUMN_MAJOR, _AS_STORED, _TRANSPOSED = 101, 102, 111, 112


@cache
def _library() -> ctypes.CDLL:
    try:
        return ctypes.CDLL(_LIBRARY)
    except OSError as error:
        raise UsageError(
            f"CLBlast cannot be loaded ({error}). Install it (`apt install libclblast1`, `brew install clblast`), "
            "or put its folder on LD_LIBRARY_PATH"
        ) from None


def _call(name: str, *arguments: Any) -> None:
    if status := getattr(_library(), name)(*arguments):
        raise CheckFailed(Check.LAUNCH, f"{name} returned status {status}")


def _scalar(value: float, dtype: DType) -> Any:
    if dtype is DType.F16:
        return c_uint16(int(np.float16(value).view(np.uint16)))
    return c_double(value) if dtype is DType.F64 else c_float(value)


class CLBlast(Subject):
    name = "clblast"
    dtypes = tuple(_PREFIXES)
    features = frozenset({Feature.TRANSPOSED, Feature.COLUMN_MAJOR})
    in_place, varies_group_size = True, False

    def __init__(self) -> None:
        _library()

    def arithmetic(self, device: DeviceInfo, problem: Problem, config: Config) -> Arithmetic:
        """It sums in the storage type."""
        return device.arithmetic(problem.dtype)

    def tile(self, config: Config) -> Tile:
        return Tile(32, 32, 32)

    def obstacle(self, device: DeviceInfo, problem: Problem, config: Config) -> str | None:
        if problem.dtype is DType.F16 and "cl_khr_fp16" not in device.extensions:
            return "the device lacks cl_khr_fp16"
        return "CLBlast refuses a size of 0" if 0 in problem.shape else None

    def plan(self, workspace: Workspace, problem: Problem, config: Config) -> list[Launch]:
        prefix, batched = _PREFIXES[problem.dtype], problem.shape.batch > 1
        column_major = "c" in problem.transposed
        transposes = (_AS_STORED if (x in problem.transposed) == column_major else _TRANSPOSED for x in "ab")
        form = (_COLUMN_MAJOR if column_major else _ROW_MAJOR, *transposes, *map(c_size_t, problem.shape[:3]))
        alpha, beta = (_scalar(value, problem.dtype) for value in (problem.alpha, problem.beta))

        def place(operand: Operand) -> list[c_size_t]:
            layout = problem.layout(operand)
            return list(map(c_size_t, (layout.offset, layout.ld, layout.stride)[: 2 + batched]))

        a, b, c = place("a"), place("b"), place("c")
        # Given a temporary buffer, it does not allocate one on each call. The batched routine takes none.
        temporary = None
        if not batched:
            nbytes, handle = c_size_t(), c_void_p(workspace.runtime.queue.int_ptr)
            _call(f"CLBlast{prefix}GemmTempBufferSize", *form, *a, *b, *c, byref(handle), byref(nbytes))
            temporary = workspace.scratch(nbytes.value) if nbytes.value else None

        def enqueue(queue: cl.CommandQueue, buffers: Buffers) -> cl.Event:
            memory = {name: c_void_p(buffer.int_ptr) for name, buffer in buffers.items()}
            operands = (*form, alpha, memory["a"], *a, memory["b"], *b, beta, memory["c"], *c)
            event = c_void_p()
            on_queue = (byref(c_void_p(queue.int_ptr)), byref(event))
            if batched:
                _call(f"CLBlast{prefix}gemmStridedBatched", *operands, c_size_t(problem.shape.batch), *on_queue)
            else:
                spare = c_void_p(temporary.int_ptr if temporary else None)
                _call(f"CLBlast{prefix}gemmWithTempBuffer", *operands, *on_queue, spare)
            return cl.Event.from_int_ptr(event.value or 0, retain=False)

        return [Call("multiply", enqueue)]

"""Plans a GEMM once for each queue and layout, so that a repeated call costs only its launches."""

import os
import threading
from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np
import pyopencl as cl
import pyopencl.array as cl_array
from pyopencl.tools import ImmediateAllocator, MemoryPool

from gemmref.api.strides import View, describe
from gemmref.core.errors import UsageError
from gemmref.core.operands import Dimensions, result_dimensions, scalars
from gemmref.core.problem import Problem
from gemmref.core.result import GroupTooLarge
from gemmref.opencl.devices import choose_device
from gemmref.opencl.launch import KernelLaunch, Launch
from gemmref.opencl.runtime import Runtime
from gemmref.opencl.workspace import Workspace
from gemmref.subjects.auto import Auto

_KEPT_PLANS, _KEPT_BYTES = 256, 256 << 20  # for a queue; the bytes are the plans' scratch memory, and free results'


class _Plan(NamedTuple):
    first: KernelLaunch  # it waits for the operands; the queue is in order
    rest: list[Launch]
    dimensions: Dimensions
    strides: Dimensions
    nbytes: int  # of the result
    scratch_bytes: int
    problem: Problem


class _Engine:
    def __init__(self, queue: cl.CommandQueue) -> None:
        if queue.properties & cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE:
            raise UsageError("gemmref.gemm needs an in-order queue")
        self._runtime, self._auto = Runtime(queue, options=["-w"]), Auto()  # compilers print their warnings
        self._plans: dict[tuple[Any, ...], _Plan] = {}
        self._lock = threading.RLock()  # kernels' arguments and scratch memory are shared between calls
        self._pool = MemoryPool(ImmediateAllocator(queue))  # a driver's own allocation can take longer than the GEMM

    def _plan(self, a: View, b: View, c: View | None, alpha: float, beta: float) -> _Plan:
        problem, dimensions = describe(a, b, c, alpha, beta)
        if reason := self._auto.unsupported(self._runtime.device, problem, ()):
            raise UsageError(f"{problem.dtype} {problem.shape} cannot run on {self._runtime.device.model}: {reason}")
        workspace = Workspace(self._runtime)
        first, *rest = self._auto.plan(workspace, problem, ())
        assert isinstance(first, KernelLaunch)
        while self._plans and (
            len(self._plans) >= _KEPT_PLANS or sum(plan.scratch_bytes for plan in self._plans.values()) > _KEPT_BYTES
        ):
            del self._plans[next(iter(self._plans))]
        if self._pool.managed_bytes - self._pool.active_bytes > _KEPT_BYTES:
            self._pool.free_held()
        strides = tuple(int(np.prod(dimensions[axis + 1 :])) * a.dtype.itemsize for axis in range(len(dimensions)))
        return _Plan(first, rest, dimensions, strides, problem.nbytes("d"), workspace.scratch_bytes, problem)

    def gemm(self, a: Any, b: Any, c: Any, alpha: float, beta: float) -> Any:
        queue, reads_c = self._runtime.queue, c is not None and beta != 0
        c_view = None if c is None else (c.shape, c.strides, c.offset, c.dtype)
        key = ((a.shape, a.strides, a.offset, a.dtype), (b.shape, b.strides, b.offset, b.dtype), c_view, alpha, beta)
        with self._lock:
            if not (plan := self._plans.get(key)):
                plan = self._plans[key] = self._plan(
                    View(*key[0]), View(*key[1]), c_view and View(*c_view), alpha, beta
                )
            if not plan.nbytes:
                return cl_array.Array(queue, plan.dimensions, a.dtype)
            memory = (a.allocator or self._pool)(plan.nbytes)
            buffers = {"a": a.base_data, "b": b.base_data, "c": c.base_data if reads_c else None, "d": memory}
            try:
                event = plan.first.enqueue(queue, buffers, a.events + b.events + (c.events if reads_c else []))
                for launch in plan.rest:
                    event = launch.enqueue(queue, buffers)
            except GroupTooLarge:
                del self._plans[key]
                if not self._auto.give_way(self._runtime.device, plan.problem):
                    raise
                return self.gemm(a, b, c, alpha, beta)
        return cl_array.Array(queue, plan.dimensions, a.dtype, "C", a.allocator, memory, 0, plan.strides, [event])


_engine = lru_cache(maxsize=16)(_Engine)
_inherited_driver = False  # a fork copies a driver's state without its threads, so its work would never finish


def _note_fork() -> None:
    global _inherited_driver
    _inherited_driver = bool(_engine.cache_info().misses or _own_runtime.cache_info().misses)


os.register_at_fork(after_in_child=_note_fork)


@cache
def _own_runtime(device: str | None) -> Runtime:
    return Runtime.open(choose_device(device))


def gemm(
    a: Any, b: Any, c: Any = None, alpha: float = 1, beta: float | None = None, *, device: str | None = None
) -> Any:
    """`alpha * A @ B + beta * C` on an OpenCL device, as a new array of the operands' type (f32, f16, bf16 or f64).

    Batches and C broadcast as in numpy. C needs a beta, and is not read when that is 0. With `pyopencl.array` operands
    the call only enqueues work on A's queue. numpy operands are copied to `device`: an index, a name fragment, "gpu"
    or "cpu".
    """
    if _inherited_driver:
        raise UsageError(
            "OpenCL does not work in a process that was forked after gemmref.gemm was used; "
            'start it with the spawn method, as in multiprocessing.get_context("spawn")'
        )
    alpha, beta = scalars(alpha, beta, c)
    if not isinstance(a, cl_array.Array):
        if isinstance(b, cl_array.Array) or isinstance(c, cl_array.Array):
            raise UsageError("the operands must all be numpy arrays, or all pyopencl arrays")
        return _gemm_on_host_arrays(
            np.asarray(a), np.asarray(b), None if c is None else np.asarray(c), alpha, beta, device
        )
    for other in (b,) if c is None else (b, c):
        if not isinstance(other, cl_array.Array) or other.context != a.context:
            raise UsageError("the operands must all be numpy arrays, or all pyopencl arrays of one context")
    if a.queue is None or device is not None:
        raise UsageError("pyopencl operands run on A's queue: A must have one, and `device` cannot be given")
    return _engine(a.queue).gemm(a, b, c, alpha, beta)


def _gemm_on_host_arrays(a: Any, b: Any, c: Any, alpha: float, beta: float, device: str | None) -> Any:
    *batches, m, n = result_dimensions(a.shape, b.shape, None if c is None else c.shape, alpha, beta)
    queue = _own_runtime(None if device is None else str(device)).queue

    def upload(values: Any, rows: int, columns: int) -> Any:
        """What the kernels cannot broadcast is spelled out."""
        if not (values.ndim == 2 and values.shape == (rows, columns)):
            values = np.broadcast_to(values, (*(batches if values.ndim > 2 else ()), rows, columns))
        return cl_array.to_device(queue, np.ascontiguousarray(values))

    addend = None if beta == 0 else upload(c, m, n)
    return _engine(queue).gemm(upload(a, *a.shape[-2:]), upload(b, *b.shape[-2:]), addend, alpha, beta).get()

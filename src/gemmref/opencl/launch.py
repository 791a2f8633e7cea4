"""The steps of a GEMM, planned once and then run on any buffers."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal

import numpy as np
import pyopencl as cl

from gemmref.core.problem import round_up

Stage = Literal["reshape_lhs", "reshape_rhs", "multiply", "add"]
Buffers = Mapping[str, cl.Buffer]  # "a", "b", "c" and "d"


@lru_cache(maxsize=256)
def _declare_values(kernel: cl.Kernel, is_value: tuple[bool, ...]) -> None:
    """Left to find out which arguments are values, pyopencl spends several microseconds on each, in every launch."""
    kernel.set_scalar_arg_dtypes([np.dtype("V1") if value else None for value in is_value])


@dataclass(frozen=True)
class KernelLaunch:
    stage: Stage
    kernel: cl.Kernel
    arguments: Sequence[Any]  # "a", "b", "c" and "d" stand for the operands' buffers
    global_size: tuple[int, ...]
    local_size: tuple[int, ...] | None = None

    def __post_init__(self) -> None:
        if len(self.arguments) == self.kernel.num_args:
            _declare_values(self.kernel, tuple(isinstance(each, bytes | np.generic) for each in self.arguments))

    @classmethod
    def covering(
        cls, stage: Stage, kernel: cl.Kernel, arguments: Sequence[Any], items: Sequence[int], group: tuple[int, ...]
    ) -> "KernelLaunch":
        """At least `items` work-items on each axis, in whole work-groups."""
        return cls(stage, kernel, arguments, tuple(map(round_up, items, group)), group)

    def enqueue(self, queue: cl.CommandQueue, buffers: Buffers, wait_for: list[cl.Event] | None = None) -> cl.Event:
        if 0 in self.global_size:  # some drivers abort on an empty range
            return cl.enqueue_marker(queue, wait_for=wait_for)
        arguments = [buffers[argument] if type(argument) is str else argument for argument in self.arguments]
        return self.kernel(queue, self.global_size, self.local_size, *arguments, wait_for=wait_for)


@dataclass(frozen=True)
class Call:
    """Anything else that enqueues work, such as a library. It returns the event of its last command."""

    stage: Stage
    enqueue: Callable[[cl.CommandQueue, Buffers], cl.Event]


Launch = KernelLaunch | Call


def enqueue_all(launches: Sequence[Launch], queue: cl.CommandQueue, buffers: Buffers) -> cl.Event:
    """The queue must be in order. Returns the last launch's event."""
    events = [launch.enqueue(queue, buffers) for launch in launches]
    return events[-1] if events else cl.enqueue_marker(queue)

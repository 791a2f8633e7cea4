"""The steps of a GEMM, planned once and then run on any buffers."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import pyopencl as cl

from gemmref.core.problem import round_up

Stage = Literal["reshape_lhs", "reshape_rhs", "multiply", "add"]
Buffers = Mapping[str, cl.Buffer]  # "a", "b", "c" and "d"


@dataclass(frozen=True)
class KernelLaunch:
    stage: Stage
    kernel: cl.Kernel
    arguments: Sequence[Any]  # "a", "b", "c" and "d" stand for the operands' buffers
    global_size: tuple[int, ...]
    local_size: tuple[int, ...] | None = None

    @classmethod
    def covering(
        cls, stage: Stage, kernel: cl.Kernel, arguments: Sequence[Any], items: Sequence[int], group: tuple[int, ...]
    ) -> "KernelLaunch":
        """At least `items` work-items on each axis, in whole work-groups."""
        return cls(stage, kernel, arguments, tuple(map(round_up, items, group)), group)

    def enqueue(self, queue: cl.CommandQueue, buffers: Buffers) -> cl.Event:
        if 0 in self.global_size:  # some drivers abort on an empty range
            return cl.enqueue_marker(queue)
        for index, argument in enumerate(self.arguments):
            self.kernel.set_arg(index, buffers[argument] if isinstance(argument, str) else argument)
        return cl.enqueue_nd_range_kernel(queue, self.kernel, self.global_size, self.local_size)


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

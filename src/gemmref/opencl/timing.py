"""Device times from profiling events."""

import statistics
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import NamedTuple

import pyopencl as cl

from gemmref.core.result import Samples
from gemmref.opencl.launch import Buffers, Call, Launch


class CallTime(NamedTuple):
    seconds: float  # from the first launch's start to the last one's end
    stages: dict[str, float]


@contextmanager
def _held_back(queue: cl.CommandQueue) -> Iterator[None]:
    release = cl.UserEvent(queue.context)
    cl.enqueue_marker(queue, wait_for=[release])
    try:
        yield
    finally:
        release.set_status(cl.command_execution_status.COMPLETE)


def time_calls(launches: Sequence[Launch], queue: cl.CommandQueue, buffers: Buffers, calls: int) -> list[CallTime]:
    """Runs the GEMM `calls` times, back to back."""

    def enqueue(launch: Launch) -> tuple[cl.Event | None, cl.Event]:
        """A library's event covers only its last command, so a marker shows where its first began."""
        return cl.enqueue_marker(queue) if isinstance(launch, Call) else None, launch.enqueue(queue, buffers)

    # Held back until all is enqueued, a GPU never waits for the host between a call's launches. A library is not
    # held, since it might itself wait for the queue.
    only_kernels = not any(isinstance(launch, Call) for launch in launches)
    hold = len(launches) > 1 and only_kernels and queue.device.type & cl.device_type.GPU
    with _held_back(queue) if hold else nullcontext():
        events = [list(map(enqueue, launches)) for _ in range(calls)]
    queue.finish()
    times = []
    for call in events:
        spans = [(marker.profile.end if marker else event.profile.start, event.profile.end) for marker, event in call]
        stages: Counter[str] = Counter()
        for launch, (start, end) in zip(launches, spans, strict=True):
            stages[launch.stage] += end - start
        times.append(CallTime((spans[-1][1] - spans[0][0]) / 1e9, {stage: ns / 1e9 for stage, ns in stages.items()}))
    return times


def as_samples(times: Sequence[CallTime]) -> Samples:
    stages = {stage: statistics.median_low(time.stages[stage] for time in times) for stage in times[0].stages}
    return Samples([time.seconds for time in times], stages)

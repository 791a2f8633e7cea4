"""OpenCL behind the `Backend` protocol."""

import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import pyopencl as cl

from gemmref.core.device import DeviceInfo
from gemmref.core.dtypes import Array
from gemmref.core.result import Ceilings, Check, CheckFailed, Clock, Probes, Unchecked
from gemmref.device.backend import AllocateScratch, CallTime
from gemmref.device.compiling import compiling
from gemmref.device.timing import seconds_of
from gemmref.opencl.devices import choose_device, describe_all, idle
from gemmref.opencl.export import describe_launches
from gemmref.opencl.launch import Buffers, KernelLaunch, Launch, enqueue_all
from gemmref.opencl.probes import KernelProber
from gemmref.opencl.runtime import Runtime
from gemmref.opencl.workspace import Workspace, pixel_format

_NO_MEMORY = (cl.status_code.OUT_OF_HOST_MEMORY, cl.status_code.MEM_OBJECT_ALLOCATION_FAILURE)
_POLL_SECONDS = 2e-3  # more often would take time from the compiler
_LEAST_BUSY_STEPS, _MOST_BUSY_STEPS = 500, 8000  # for each launch to be enqueued


class _Memory:
    def __init__(self, queue: cl.CommandQueue, nbytes: int, margin: int) -> None:
        self._queue, self.before, self.after, size = queue, margin, margin, max(nbytes, 1)
        self._whole = cl.Buffer(queue.context, cl.mem_flags.READ_WRITE, size + 2 * margin)
        self.handle = self._whole.get_sub_region(margin, size) if margin else self._whole

    def write(self, at: int, data: Array) -> None:
        cl.enqueue_copy(self._queue, self._whole, data, dst_offset=self.before + at)

    def read(self, at: int, into: Array) -> None:
        cl.enqueue_copy(self._queue, into, self._whole, src_offset=self.before + at)

    def fill(self, byte: int) -> None:
        cl.enqueue_fill_buffer(self._queue, self._whole, np.array([byte], np.uint8), 0, self._whole.size).wait()


class _Image:
    before = after = 0

    def __init__(self, queue: cl.CommandQueue, width: int, height: int, dtype: np.dtype[Any]) -> None:
        self._queue, self._area = queue, dict[str, Any](origin=(0, 0), region=(width, height))
        self.handle = cl.create_image(queue.context, cl.mem_flags.READ_ONLY, pixel_format(dtype), (width, height))

    def write(self, at: int, data: Array) -> None:
        cl.enqueue_copy(self._queue, self.handle, data, **self._area)

    def read(self, at: int, into: Array) -> None:
        cl.enqueue_copy(self._queue, into, self.handle, **self._area)

    def fill(self, byte: int) -> None:
        self.write(0, np.full(self.handle.size, byte, np.uint8))


class OpenCLBackend:
    devices = staticmethod(describe_all)
    idle_drivers = staticmethod(idle)

    @classmethod
    def choose(cls, spec: str | None) -> DeviceInfo:
        device = choose_device(spec)
        return KernelProber(cls(device)).examine() if device.kind == "cpu" and sys.platform == "linux" else device

    def __init__(self, device: DeviceInfo) -> None:
        self.device, self.runtime = device, Runtime.open(device)
        self.alignment: int = self.runtime.queue.device.mem_base_addr_align // 8
        # For transfers and timing. Reading through it shows whether an event covers the work that it stands for.
        self._side_queue = cl.CommandQueue(
            self.runtime.context, properties=cl.command_queue_properties.PROFILING_ENABLE
        )
        self._launched: set[object] = set()
        self._busy_steps = _LEAST_BUSY_STEPS  # it follows the host's speed

    @cached_property
    def clock(self) -> Clock:
        return KernelProber(self).true_clock()

    def allocate(self, nbytes: int, margin: int) -> _Memory:
        return _Memory(self._side_queue, nbytes, margin)

    def allocate_image(self, width: int, height: int, dtype: np.dtype[Any]) -> _Image:
        return _Image(self._side_queue, width, height, dtype)

    def adopt(self, host_bytes: Array) -> cl.Buffer:
        return cl.Buffer(self.runtime.context, cl.mem_flags.READ_WRITE | cl.mem_flags.USE_HOST_PTR, hostbuf=host_bytes)

    def address(self, handle: cl.Buffer) -> int:
        return KernelProber(self).address(handle)

    def workspace(self, scratch: AllocateScratch | None) -> Workspace:
        return Workspace(self.runtime, scratch)

    def run(self, launches: Sequence[Launch], buffers: Buffers) -> None:
        queue, event = self.runtime.queue, None
        for launch in launches:
            if not isinstance(launch, KernelLaunch):  # a library builds its programs as it needs them
                with compiling():
                    event = launch.enqueue(queue, buffers)
            elif launch.variant in self._launched:
                event = launch.enqueue(queue, buffers)
            else:
                event = self._launch_first(launch, buffers)
        if event:
            event.wait()

    def _launch_first(self, launch: KernelLaunch, buffers: Buffers) -> cl.Event:
        """Runtimes for CPUs compile a kernel again at its first launch, before its event starts to run."""
        queue = self.runtime.queue
        queue.finish()
        with compiling():
            event = launch.enqueue(queue, buffers)
            queue.flush()
            while self.device.kind == "cpu" and event.command_execution_status > cl.command_execution_status.RUNNING:
                time.sleep(_POLL_SECONDS)
        self._launched.add(launch.variant)
        return event

    def repeat(self, launches: Sequence[Launch], buffers: Buffers, calls: int) -> None:
        queue = self.runtime.queue
        for _ in range(calls):
            enqueue_all(launches, queue, buffers)
        queue.finish()

    def time(self, launches: Sequence[Launch], buffers: Buffers, calls: int) -> list[CallTime]:
        queue, events = self._side_queue, list[list[tuple[cl.Event | None, cl.Event]]]()

        def enqueue_one(launch: Launch) -> tuple[cl.Event | None, cl.Event]:
            """A library's event covers only its last command, so a marker shows where its first began."""
            marker = None if isinstance(launch, KernelLaunch) else cl.enqueue_marker(queue)
            return marker, launch.enqueue(queue, buffers)

        def enqueue() -> None:
            events[:] = [list(map(enqueue_one, launches)) for _ in range(calls)]

        # Queued ahead, a GPU never waits for the host. A library is not, since it might itself wait for the queue.
        if self.device.kind == "gpu" and _are_kernels(launches):
            self._queue_ahead(queue, enqueue, calls * len(launches))
        else:
            enqueue()
        queue.finish()
        return [_call_time(launches, call) for call in events]

    def time_queued(self, launches: Sequence[Launch], buffers: Buffers, calls: int) -> float:
        queue = self.runtime.queue

        def enqueue() -> None:
            for launch in list(launches) * calls:
                (launch.enqueue_without_event if isinstance(launch, KernelLaunch) else launch.enqueue)(queue, buffers)

        if self.device.kind == "gpu":
            if busy := self._queue_ahead(queue, enqueue, calls * len(launches)):
                busy.wait()
                return seconds_of(queue.finish)
        elif _are_kernels(launches):
            with _held_back(queue):
                enqueue()
                start = time.perf_counter()
            queue.finish()
            return time.perf_counter() - start
        return seconds_of(partial(self.repeat, launches, buffers, calls))  # a library may itself wait for the queue

    def _queue_ahead(self, queue: cl.CommandQueue, enqueue: Callable[[], None], launches: int) -> cl.Event | None:
        """Enqueues behind a kernel that keeps a GPU busy, and returns its event; None if the host was too slow.

        Behind a user event, the driver would keep the launches back, and then hand them over at the host's pace.
        """
        while True:
            busy = KernelProber(self).busywork(self._busy_steps * (launches + 8)).enqueue(queue, {})
            queue.flush()
            enqueue()
            queue.flush()
            if busy.command_execution_status != cl.command_execution_status.COMPLETE:
                self._busy_steps = max(self._busy_steps * 31 // 32, _LEAST_BUSY_STEPS)
                return busy
            queue.finish()
            if self._busy_steps >= _MOST_BUSY_STEPS:
                return None
            self._busy_steps *= 2

    @contextmanager
    def blaming(self) -> Iterator[None]:
        try:
            yield
        except cl.Error as error:
            if error.code in _NO_MEMORY:
                raise Unchecked(f"the device ran out of memory\n{error}") from None
            raise CheckFailed(Check.LAUNCH, str(error)) from None
        finally:
            with suppress(cl.Error):  # work that its event did not cover must not outlive its buffers
                self.runtime.queue.finish()

    def export(self, plan: Callable[[Workspace], Sequence[Launch]], folder: Path, prefix: str) -> dict[str, Any]:
        return describe_launches(self.runtime, plan, folder, prefix)

    def probe(self) -> Probes | None:
        return None if self.device.kind == "simulator" else KernelProber(self).probe()

    def ceilings(self) -> Ceilings:
        return KernelProber(self).ceilings()


def _are_kernels(launches: Sequence[Launch]) -> bool:
    return all(isinstance(launch, KernelLaunch) for launch in launches)


@contextmanager
def _held_back(queue: cl.CommandQueue) -> Iterator[None]:
    release = cl.UserEvent(queue.context)
    cl.enqueue_marker(queue, wait_for=[release])
    try:
        yield
    finally:
        release.set_status(cl.command_execution_status.COMPLETE)


def _call_time(launches: Sequence[Launch], events: Sequence[tuple[cl.Event | None, cl.Event]]) -> CallTime:
    spans = [(marker.profile.end if marker else event.profile.start, event.profile.end) for marker, event in events]
    stages: Counter[str] = Counter()
    for launch, (start, end) in zip(launches, spans, strict=True):
        stages[launch.stage] += end - start
    return CallTime((spans[-1][1] - spans[0][0]) / 1e9, {stage: ns / 1e9 for stage, ns in stages.items()})

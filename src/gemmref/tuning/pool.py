"""Device processes that compile and validate side by side."""

import os
import queue
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Self, TypeVar

from gemmref.core.device import DeviceInfo
from gemmref.runner.runner import Runner
from gemmref.runner.settings import RunSettings

T = TypeVar("T")
_WORKER_BYTES = 1 << 30  # a context, a compiler and a case


def default_workers(device: DeviceInfo) -> int:
    """Beside a GPU one core is left for the timing, which goes on while the others compile."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    memory = device.host_memory if device.kind == "cpu" else min(device.host_memory, device.global_memory)
    return max(1, min(cores - (device.kind != "cpu"), memory // _WORKER_BYTES))


class RunnerPool:
    def __init__(self, device: DeviceInfo, settings: RunSettings, workers: int) -> None:
        self.workers = workers
        self.closing = threading.Event()  # from then on, a lost process is not its kernel's fault
        self._runners = [Runner(device, settings) for _ in range(workers)]
        self._idle: queue.LifoQueue[Runner] = queue.LifoQueue()
        for runner in self._runners:
            self._idle.put(runner)
        self._threads = ThreadPoolExecutor(workers)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.closing.set()
        for wait in (False, True):  # killing the processes frees the threads, and one of those may just start another
            self._threads.shutdown(wait, cancel_futures=True)
            for runner in self._runners:
                with suppress(OSError):  # its thread closed it first
                    runner.close()

    def submit(self, work: Callable[[Runner], T]) -> Future[T]:
        return self._threads.submit(self._lend, work)

    def _lend(self, work: Callable[[Runner], T]) -> T:
        runner = self._idle.get()
        try:
            return work(runner)
        finally:
            self._idle.put(runner)

"""Senses a change in the machine itself, without OpenCL, so that a driver's slowdown cannot pass for one.

A hypervisor may move a guest's cores onto separate caches, and kernels whose stages hand data from core to core then
take up to three times as long. Other guests also lower the clock and fill the last cache, for minutes on end.
"""

import os
import statistics
import sys
from collections.abc import Callable, Sequence

import numpy as np

from gemmref.core.result import Pace
from gemmref.device.timing import seconds_of

_PASSED_WORDS, _PASSES = 32_768, 7  # they fit one core's L2 cache
_STREAMED_WORDS, _READS = 2**21, 4  # 16 MiB, like the largest operands of the quick tier


def measure_pace() -> Pace:
    """Zeros where it cannot be measured."""
    if sys.platform != "linux" or len(cores := os.sched_getaffinity(0)) < 2:
        return Pace()
    passed, streamed, ends = np.ones(_PASSED_WORDS), np.ones(_STREAMED_WORDS), (min(cores), max(cores))
    try:
        transfer = statistics.median(_times(lambda: np.add(passed, 1, out=passed), (ends * _PASSES)[: _PASSES + 1])[1:])
        streaming = statistics.fmean(min(_times(streamed.max, [core] * _READS)) for core in ends)
    finally:
        os.sched_setaffinity(0, cores)
    return Pace(*(float(f"{seconds:.3g}") for seconds in (transfer, streaming)))


def _times(work: Callable[[], object], cores: Sequence[int]) -> list[float]:
    times = []
    for core in cores:
        os.sched_setaffinity(0, {core})
        times.append(seconds_of(work))
    return times

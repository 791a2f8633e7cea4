"""Senses a change in the machine itself, without OpenCL, so that a driver's slowdown cannot pass for one.

A hypervisor may move a guest's cores onto separate caches for half a minute, and kernels whose stages hand data from
core to core then take up to three times as long.
"""

import os
import statistics
import sys
import time

import numpy as np

_WORDS, _TRIES = 32_768, 7  # the words fit one core's L2 cache
_LONGEST_WAIT, _POLL = 15.0, 0.25


def core_transfer_seconds() -> float:
    """How long a core takes to overwrite what another has just written; 0 where that cannot be measured."""
    if sys.platform != "linux" or len(cores := os.sched_getaffinity(0)) < 2:
        return 0.0
    words, times = np.ones(_WORDS), []
    try:
        for attempt in range(_TRIES + 1):
            os.sched_setaffinity(0, {max(cores) if attempt % 2 else min(cores)})
            start = time.perf_counter()
            words += 1
            times.append(time.perf_counter() - start)
    finally:
        os.sched_setaffinity(0, cores)
    return float(f"{statistics.median(times[1:]):.3g}")


def wait_for_usual_transfer(limit: float) -> None:
    """Until a transfer takes at most `limit` seconds, though not for long."""
    deadline = time.monotonic() + _LONGEST_WAIT
    while limit and core_transfer_seconds() > limit and time.monotonic() < deadline:
        time.sleep(_POLL)

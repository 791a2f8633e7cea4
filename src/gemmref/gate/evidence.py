"""What the two ways of judging a case's speed have in common.

The unit of evidence is a device process, not a call: calls in one process share their luck with memory placement and
clocks, and agree far better than two processes do.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from gemmref.core.device import DeviceInfo
from gemmref.core.record import Change
from gemmref.core.result import Samples

LEAST_PROCESSES = 3
FALSE_ALARM = 0.01  # for all of a device's cases together


class Tolerance(NamedTuple):
    """A slowdown counts when it is past both."""

    percent: float
    seconds: float
    shared: bool = False  # other work on the machine can slow the device for many seconds on end

    def log_threshold(self, seconds: float) -> float:
        return math.log1p(max(self.percent / 100, self.seconds / seconds))


def default_tolerance(device: DeviceInfo) -> Tolerance:
    return Tolerance(8, 10e-6, shared=True) if device.kind == "cpu" else Tolerance(2, 1.5e-6)


def process_levels(times: Sequence[Samples], quantile: float = 0.25) -> list[float]:
    """The log of a low quantile of each process's calls: interference only ever adds time."""
    return [math.log(sorted(samples.seconds)[int(quantile * len(samples.seconds))]) for samples in times]


class Comparison(NamedTuple):
    """Its figures are logs of seconds, or of a ratio of them."""

    change: Change
    old: float
    new: float
    low: float  # the least and the most by which the case can have slowed
    high: float
    remark: str = ""

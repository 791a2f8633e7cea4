"""One trend in the coordinates of its small chart."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np


class Sparkline(NamedTuple):
    low: float
    high: float
    runs: int
    left: int
    right: int
    bottom: int

    def x(self, night: float) -> float:
        return round(self.left + (self.right - self.left) * night / max(self.runs - 1, 1), 1)

    def y(self, value: float) -> int:
        """A spike is cut off at the edge."""
        return round(self.bottom * min(max((self.high - value) / (self.high - self.low), 0), 1))

    def lines(self, nights: Sequence[int], values: Sequence[float]) -> list[str]:
        """The points of each stretch of consecutive runs: a run without the case leaves a gap."""
        points = [f"{self.x(night):g},{self.y(value)}" for night, value in zip(nights, values, strict=True)]
        gaps = [int(index) + 1 for index in np.flatnonzero(np.diff(nights) > 1)]
        stretches = [points[start:end] for start, end in zip([0, *gaps], [*gaps, len(points)], strict=True)]
        return [" ".join(stretch) for stretch in stretches]


def sparkline(values: Sequence[float], levels: Sequence[float], runs: int, height: int) -> Sparkline:
    """The scale spans the levels and all but the wildest values, and at least ±5%, so that steady looks steady."""
    ordered = sorted(values)
    wild = len(ordered) // 30
    kept = [ordered[wild], ordered[-1 - wild], *levels]
    low, high = min(kept), max(kept)
    margin = max(0.15 * (high - low), 0.05 * high) or 0.01
    return Sparkline(max(low - margin, 0), high + margin, runs, left=64, right=516, bottom=height)

"""Where the f32 benchmarks lie under a device's measured ceilings, in the coordinates of the chart."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from gemmref.core.dtypes import DType
from gemmref.core.problem import OPERANDS
from gemmref.core.result import Ceilings
from gemmref.report.speed import Timing

LEFT, RIGHT, TOP, BOTTOM = 70, 830, 14, 350


class LogAxis(NamedTuple):
    low: float
    high: float
    start: float
    end: float

    def at(self, value: float) -> float:
        return round(self.start + (self.end - self.start) * math.log(value / self.low, self.high / self.low), 1)

    @property
    def ticks(self) -> list[tuple[float, str]]:
        steps = (1, 2, 5) if self.high / self.low < 300 else (1,)
        decades = range(math.floor(math.log10(self.low)), math.ceil(math.log10(self.high)))
        values = [step * 10.0**decade for decade in decades for step in steps]
        return [(self.at(value), f"{value:,.10g}") for value in values if self.low <= value <= self.high]


class Point(NamedTuple):
    x: float
    y: float
    timing: Timing
    of_roof: float


class Roofline(NamedTuple):
    x: LogAxis
    y: LogAxis
    roof: list[tuple[float, float]]
    points: dict[str, list[Point]]  # by subject


def roofline(timings: Sequence[Timing], ceilings: Ceilings | None) -> Roofline | None:
    """Only f32, since that is the type in which the ceiling is measured."""
    timings = [timing for timing in timings if timing.case.problem.dtype is DType.F32 and timing.gflops]
    if not (timings and ceilings and ceilings.gflops > 0 and ceilings.gigabytes_per_second > 0):
        return None

    def roof(intensity: float) -> float:
        return min(ceilings.gflops, intensity * ceilings.gigabytes_per_second)

    ridge = ceilings.gflops / ceilings.gigabytes_per_second
    intensities, rates = [_intensity(timing) for timing in timings], [timing.gflops for timing in timings]
    x = LogAxis(min(ridge / 4, *intensities) / 1.5, max(ridge * 4, *intensities) * 1.5, LEFT, RIGHT)
    y = LogAxis(min(roof(x.low), *rates) / 1.5, max(ceilings.gflops, *rates) * 2, BOTTOM, TOP)
    points: dict[str, list[Point]] = {}
    for timing, intensity, rate in zip(timings, intensities, rates, strict=True):
        point = Point(x.at(intensity), y.at(rate), timing, rate / roof(intensity))
        points.setdefault(timing.case.subject, []).append(point)
    corners = [(x.at(intensity), y.at(roof(intensity))) for intensity in (x.low, ridge, x.high)]
    return Roofline(x, y, corners, dict(sorted(points.items())))


def _intensity(timing: Timing) -> float:
    """FLOPs per byte, if A, B and the result each cross the memory bus once."""
    problem = timing.case.problem
    return problem.shape.flops / sum(problem.nbytes(operand) for operand in OPERANDS if operand != "c")

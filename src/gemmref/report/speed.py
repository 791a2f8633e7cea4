"""Benchmarks as rates, by type, shape and subject."""

import statistics
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from gemmref.core.case import Case
from gemmref.core.dtypes import DType
from gemmref.core.result import Result, Status


class Timing(NamedTuple):
    result: Result
    case: Case
    seconds: float
    stages: dict[str, float]  # the median over the device processes
    noise: float | None  # half the range of the processes' medians, as a share of `seconds`; None for one process

    @property
    def problem(self) -> str:
        """The shape and the options: the id without its program, inputs and mode."""
        return " ".join([self.result.key.shape, *self.result.key.options])

    @property
    def gflops(self) -> float:
        """0 for a subject that does not multiply, such as a reshape by itself."""
        multiplies = not self.stages or "multiply" in self.stages
        return self.case.problem.shape.flops / self.seconds / 1e9 if multiplies and self.seconds else 0

    @property
    def reshape_seconds(self) -> float:
        return sum(seconds for stage, seconds in self.stages.items() if stage.startswith("reshape"))

    @property
    def gflops_without_reshapes(self) -> float:
        rest = self.seconds - self.reshape_seconds
        return self.gflops * self.seconds / rest if rest > 0 else self.gflops


class SpeedTable(NamedTuple):
    dtype: DType
    subjects: list[str]
    rows: list[tuple[str, dict[str, Timing]]]  # each problem, largest first, with each subject's fastest config


def timings_of(benchmarks: Iterable[Result]) -> list[Timing]:
    timings = [_timing(result) for result in benchmarks if result.status is Status.PASSED and result.has_times]
    return sorted(timings, key=lambda timing: (-timing.case.problem.shape.flops, timing.problem, timing.seconds))


def _timing(result: Result) -> Timing:
    medians, seconds = [samples.median for samples in result.times], result.seconds
    stages = {
        stage: statistics.median(samples.stages.get(stage, 0) for samples in result.times)
        for stage in result.times[0].stages
    }
    noise = (max(medians) - min(medians)) / 2 / seconds if len(medians) > 1 and seconds else None
    return Timing(result, Case.parse(result.case), seconds, stages, noise)


def speed_tables(timings: Sequence[Timing]) -> list[SpeedTable]:
    """`timings` are in the order of `timings_of`."""
    tables = []
    for dtype in DType:
        rows: dict[str, dict[str, Timing]] = {}
        for timing in timings:
            if timing.case.problem.dtype is dtype and timing.gflops:
                rows.setdefault(timing.problem, {}).setdefault(timing.case.subject, timing)
        if rows:
            subjects = sorted({subject for row in rows.values() for subject in row})
            tables.append(SpeedTable(dtype, subjects, list(rows.items())))
    return tables

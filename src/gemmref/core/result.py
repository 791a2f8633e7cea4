"""What came of a case."""

import statistics
from enum import StrEnum
from typing import Any, Self

import msgspec


class Status(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    UNSUPPORTED = "unsupported"  # decided before the build, from declared limits and device queries
    UNCHECKED = "unchecked"  # the sanitizer is missing, or cannot build or fit the kernel


class Check(StrEnum):
    """The check that a case failed."""

    EXACT = "exact"
    SCALED_ERROR = "scaled error"
    ERROR_BOUND = "error bound"
    NONFINITE = "NaN and Inf"
    MEMORY = "memory"
    LAYOUT = "layout"
    REPEAT = "repeat run"
    CHANGED_INPUTS = "changed inputs"
    SANITIZER = "sanitizer"
    BUILD = "build"
    LAUNCH = "launch"
    CRASH = "crash"
    HANG = "hang"
    TIMING = "timing"


class Errors(msgspec.Struct, frozen=True):
    """Figures of the scaled error z, over `elements` results."""

    max: float
    rms: float
    mean: float  # negative where results lean toward zero
    elements: int
    of_limit: float  # the largest share of its limit that a figure reached; past 1 fails


class Samples(msgspec.Struct, frozen=True, omit_defaults=True):
    """Device times of one case in one device process."""

    seconds: list[float]  # of each call, from its first launch's start to its last one's end
    stages: dict[str, float] = {}  # median seconds of each stage: reshape_lhs, reshape_rhs, multiply, add
    crossing: float = 0  # on a CPU: seconds for a fixed amount of data to pass between two cores, around that time

    @property
    def median(self) -> float:
        return statistics.median(self.seconds)


class Result(msgspec.Struct, frozen=True, omit_defaults=True):
    case: str  # its id
    status: Status
    check: Check | None = None
    message: str = ""  # why it failed, or why it did not run
    errors: Errors | None = None  # where the inputs are random
    times: list[Samples] = []  # one entry for each device process
    chosen: str = ""  # the strategy and config, where the subject chose them itself
    evidence: dict[str, str] = {}  # attachments by file name; they go to Allure, not into the run record

    def but(self, **changes: Any) -> Self:
        return msgspec.structs.replace(self, **changes)

    @property
    def seconds(self) -> float:
        """The median over the device processes of each one's median."""
        return statistics.median(samples.median for samples in self.times)


class Ceilings(msgspec.Struct, frozen=True):
    """The most that simple kernels reached on a device: the roof of a roofline."""

    gflops: float  # f32
    gigabytes_per_second: float


class CheckFailed(Exception):
    def __init__(self, check: Check, message: str, evidence: dict[str, str] | None = None) -> None:
        super().__init__(message)
        self.check = check
        self.evidence = evidence or {}

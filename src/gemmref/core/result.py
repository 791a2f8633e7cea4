"""What came of a case."""

import statistics
from enum import StrEnum
from typing import Annotated, Any, NamedTuple, Self

import msgspec

from gemmref.core.case import CaseKey

SHARED_PROCESSES = 17  # on a shared device, a case is timed in more only if the gate cannot decide it


class Status(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    UNSUPPORTED = "unsupported"  # the subject or the device does not take it, by their declared limits
    UNCHECKED = "unchecked"  # it should have run, but the sanitizer, the compiler or the host could not do it


class Check(StrEnum):
    """The check that a case failed."""

    EXACT = "exact"
    SCALED_ERROR = "scaled error"
    ERROR_BOUND = "error bound"
    NONFINITE = "NaN and Inf"
    MEMORY = "memory"
    STRAY_READ = "stray read"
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


class Clock(StrEnum):
    DEVICE = "device"
    HOST = "host"  # over back-to-back calls, for a device that has no true clock of its own


class Pace(NamedTuple):
    """How quick a CPU itself is at some moment, in seconds for fixed amounts of data. 0 stands for unknown."""

    core_transfer: float = 0  # to pass between two cores
    streaming: float = 0  # to be read from the last cache


class Samples(msgspec.Struct, frozen=True, omit_defaults=True):
    """Times of one case in one device process."""

    seconds: list[float]  # of each call, from its first launch's start to its last one's end
    stages: dict[str, float] = {}  # median seconds of each stage: reshape_lhs, reshape_rhs, multiply, add
    core_transfer: float = msgspec.field(default=0, name="crossing")  # this and `streaming` are its `pace`
    clock: Clock = Clock.DEVICE
    streaming: float = 0

    @property
    def pace(self) -> Pace:
        """The slower of before and after."""
        return Pace(self.core_transfer, self.streaming)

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
    bits: str = ""  # a digest of a timed case's output
    # Of each cold compile of its program, for one timed case of each program.
    compile_seconds: list[Annotated[float, msgspec.Meta(gt=0)]] = []
    evidence: dict[str, str] = {}  # attachments by file name; they go to Allure, not into the run record

    def but(self, **changes: Any) -> Self:
        return msgspec.structs.replace(self, **changes)

    def followed_by(self, later: Self) -> Self:
        """With the times of further processes. A failure in any process stands."""
        return self.but(times=[*self.times, *later.times]) if later.status is Status.PASSED else later

    @property
    def compiled_program(self) -> tuple[str, ...]:
        """Cases that agree in this compile the same code."""
        return self.key.program, self.chosen, *(each for each in self.key.options if each.startswith("transposed:"))

    @property
    def key(self) -> CaseKey:
        return CaseKey.of(self.case)

    @property
    def ran(self) -> bool:
        return self.status in (Status.PASSED, Status.FAILED)

    @property
    def headline(self) -> str:
        return self.message.partition("\n")[0]

    @property
    def has_times(self) -> bool:
        return bool(self.times) and all(min(samples.seconds, default=0) > 0 for samples in self.times)

    @property
    def lost_its_times(self) -> bool:
        """Of a benchmark."""
        return self.status is Status.PASSED and not self.has_times

    @property
    def seconds(self) -> float:
        """The median over the device processes of each one's median."""
        return statistics.median(samples.median for samples in self.times)


class Ceilings(msgspec.Struct, frozen=True):
    """The most that simple kernels reached on a device: the roof of a roofline."""

    gflops: float  # f32
    gigabytes_per_second: float


class Probes(msgspec.Struct, frozen=True):
    """What small kernels showed of a device, whatever it says of itself."""

    clock: Clock  # the one to time it by
    fuses: bool  # `a * b + c` rounds once
    fma_cost: float  # the time of fma() as a multiple of that of `a * b + c`; 0 where there is no fma()

    def __str__(self) -> str:
        clock = "its clock is true" if self.clock is Clock.DEVICE else "its clock is wrong, so the host's is used"
        fma = f"fma() takes {self.fma_cost:.0f} times as long" if self.fma_cost > 2 else "fma() is as fast"
        fma = fma if self.fma_cost else "there is no fma()"
        return f"{clock}; a * b + c is {'' if self.fuses else 'not '}fused, and {fma}"


class CaseStopped(Exception):
    """A case did not pass."""

    status: Status

    def result(self, case_id: str) -> Result:
        return Result(case_id, self.status, message=str(self))


class Unsupported(CaseStopped):
    status = Status.UNSUPPORTED


class GroupTooLarge(Unsupported):
    """A device may allow one kernel smaller work-groups than its maximum. That shows only after the build."""


class Unchecked(CaseStopped):
    status = Status.UNCHECKED


class CheckFailed(CaseStopped):
    status = Status.FAILED

    def __init__(self, check: Check, message: str, evidence: dict[str, str] | None = None) -> None:
        super().__init__(check, message, evidence)  # all of them, so that it can be pickled
        self.check, self.message, self.evidence = check, message, evidence or {}

    def __str__(self) -> str:
        return self.message

    def result(self, case_id: str) -> Result:
        return super().result(case_id).but(check=self.check, evidence=self.evidence)

"""Submits cases to device processes, and turns whatever happens there into results."""

import re
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

from gemmref.core.case import DEFAULT_SEED, Case, Entry, Mode
from gemmref.core.device import DeviceInfo
from gemmref.core.errors import UsageError
from gemmref.core.problem import Shape
from gemmref.core.result import Check, CheckFailed, Result, Status
from gemmref.runner import jobs
from gemmref.runner.discovery import SIMULATOR_LIMITS, find_sanitizer
from gemmref.runner.process import DeviceProcess
from gemmref.selection.catalog import load_subject

_BASE_TIMEOUT = 30.0
_SLOWEST_FLOPS, _SLOWEST_ELEMENTS = 5e8, 2e6  # in a second: what the default timeout allows a large case
_HANGS_TO_GIVE_UP = 3
_PROGRAMS_IN_A_PROCESS = 12  # PoCL keeps some 10 MB for each, so the process is then replaced
_CACHE_VARIABLES = (
    "POCL_CACHE_DIR",
    "CUDA_CACHE_PATH",
    "NEO_CACHE_DIR",
    "MESA_SHADER_CACHE_DIR",
    "AMD_COMGR_CACHE_DIR",
)
_SANITIZER = {**SIMULATOR_LIMITS, "OCLGRIND_DATA_RACES": "1", "OCLGRIND_MAX_ERRORS": "3", "OCLGRIND_NUM_THREADS": "1"}
_SANITIZER_REPORT = re.compile(r"^\S.*\n\s+Kernel: .*(\n[ \t].*)*", re.MULTILINE)
# Oclgrind names the right line, but quotes another: it ignores #line when it looks up the text.
_MISQUOTED_LINE = re.compile(r"(At line .*):\n.*")
_MAY_RUN_OPTIMISED = ("Oclgrind cannot build", "Oclgrind cannot simulate")


@dataclass(frozen=True)
class RunSettings:
    seed: int = DEFAULT_SEED
    timeout: float | None = None  # seconds for one job; by default 30, and more for a large case
    cache_folder: str | None = None  # an empty one makes the driver compile afresh
    shares_cpu: bool = False  # other workers validate at the same time
    generic_groups: bool = False  # PoCL compiles a kernel once, not again for each size of work-group

    def timeout_for(self, shape: Shape, runs: int = 1) -> float:
        return self.timeout or _BASE_TIMEOUT + runs * shape.flops / _SLOWEST_FLOPS + shape.elements / _SLOWEST_ELEMENTS

    def environment(self, alone: bool) -> dict[str, str]:
        # Idle OpenBLAS threads would spin, on the cores that a CPU device needs.
        variables = {"OPENBLAS_THREAD_TIMEOUT": "4"}
        if self.cache_folder:
            variables |= dict.fromkeys(_CACHE_VARIABLES, self.cache_folder)
        if self.generic_groups:
            variables["POCL_WORK_GROUP_SPECIALIZATION"] = "0"
        if not alone:
            variables |= {"OPENBLAS_NUM_THREADS": "1", "POCL_MAX_PTHREAD_COUNT": "2", "POCL_CPU_MAX_CU_COUNT": "2"}
        return variables


def unsupported(device: DeviceInfo, entry: Entry) -> str | None:
    """Why the case cannot run on the device, or cannot be judged in its host's memory."""
    m, n, _, batch = shape = entry.case.problem.shape
    if reason := load_subject(entry.spec).unsupported(device, entry.case.problem, entry.case.config):
        return reason
    if 40 * shape.elements + 96 * min(m, 192) * n * batch > device.host_memory:  # copies, and float64 for the reference
        return "the host has too little memory to check it"
    return None


def recover(process: DeviceProcess, results: Iterable[Result]) -> None:
    """Replaces a child whose memory may be damaged, or whose context is lost."""
    checks = {result.check for result in results}
    if Check.MEMORY in checks:
        process.close()
    elif Check.LAUNCH in checks:
        output = process.output
        with suppress(CheckFailed):
            process.call(_BASE_TIMEOUT, jobs.be_ready)
        process.output = output


class Runner:
    def __init__(self, device: DeviceInfo, settings: RunSettings) -> None:
        self.device, self.settings = device, settings
        self.process = DeviceProcess(device, settings.environment(alone=not settings.shares_cpu))
        self._hangs: Counter[str] = Counter()  # in a row, by program
        self._programs: set[str] = set()  # that the process holds
        self._sanitizers: dict[str, DeviceProcess] = {}  # by build options

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Ends the children. They start again when they are needed."""
        self._programs.clear()
        self.process.close()
        for sanitizer in list(self._sanitizers.values()):
            sanitizer.close()

    def validate(self, entry: Entry) -> Result:
        case = entry.case
        if case.mode is Mode.SANITIZED:
            return self._sanitize(entry)
        if reason := unsupported(self.device, entry):
            return Result(case.id, Status.UNSUPPORTED, message=reason)
        if self._hangs[case.program] >= _HANGS_TO_GIVE_UP:
            return jobs.failed(
                case, CheckFailed(Check.HANG, f"not run: this kernel hung {_HANGS_TO_GIVE_UP} times in a row")
            )
        if case.program not in self._programs and len(self._programs) >= _PROGRAMS_IN_A_PROCESS:
            self.close()
        self._programs.add(case.program)
        result = self._validate_in(self.process, entry)
        self._hangs[case.program] = self._hangs[case.program] + 1 if result.check is Check.HANG else 0
        return result

    def _validate_in(self, process: DeviceProcess, entry: Entry) -> Result:
        timeout = self.settings.timeout_for(entry.case.problem.shape)
        try:
            result = process.call(timeout, jobs.validate, entry, self.settings.seed)
        except CheckFailed as failure:
            return jobs.failed(entry.case, failure)
        recover(process, [result])
        return result

    def _sanitize(self, entry: Entry) -> Result:
        if not (simulator := find_sanitizer()):
            return _unchecked(entry.case, "Oclgrind is not installed (the `sanitizer` extra has it)")
        if reason := unsupported(simulator, entry):
            return _unchecked(entry.case, f"Oclgrind cannot run it: {reason}")
        # The optimiser removes a stray read whose value is discarded, so it serves only code that needs it to build.
        result = self._simulate(simulator, entry, "-cl-opt-disable")
        if result.status is Status.UNCHECKED and result.message.startswith(_MAY_RUN_OPTIMISED):
            return self._simulate(simulator, entry, "")
        return result

    def _simulate(self, simulator: DeviceInfo, entry: Entry, options: str) -> Result:
        environment = self.settings.environment(alone=False) | _SANITIZER | {"OCLGRIND_BUILD_OPTIONS": options}
        case, process = entry.case, self._sanitizers.setdefault(options, DeviceProcess(simulator, environment))
        try:
            result = self._validate_in(process, entry)
        except UsageError as error:  # such as a vendor's build option
            return _unchecked(case, "Oclgrind cannot build the kernel", str(error))
        reports, fatal, cause = process.output.partition("OCLGRIND FATAL ERROR")
        if report := _SANITIZER_REPORT.search(reports):
            process.close()  # it counts its reports, and stops making them
            message = re.sub(r"\n\s*\n", "\n", _MISQUOTED_LINE.sub(r"\1", report[0]))
            return jobs.failed(case, CheckFailed(Check.SANITIZER, message.expandtabs(2).strip()))
        if fatal:
            return _unchecked(case, "Oclgrind cannot simulate the kernel", cause.partition("\n")[2])
        if result.check in (Check.BUILD, Check.LAUNCH, Check.CRASH, Check.HANG):
            verb = {Check.BUILD: "build", Check.HANG: "finish"}.get(result.check, "run")
            return _unchecked(case, f"Oclgrind cannot {verb} the kernel", result.message)
        return result


def _unchecked(case: Case, reason: str, detail: str = "") -> Result:
    return Result(case.id, Status.UNCHECKED, message=f"{reason}\n{detail[:1000]}".strip())

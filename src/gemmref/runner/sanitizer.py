"""Runs cases under Oclgrind, and reads its reports."""

import re
from collections.abc import Sequence
from contextlib import suppress

from gemmref.core.case import Case, Job
from gemmref.core.device import DeviceInfo
from gemmref.core.errors import UsageError
from gemmref.core.result import CaseStopped, Check, CheckFailed, Result, Status, Unchecked
from gemmref.device.memory import Region, describe_access
from gemmref.runner.capacity import unsupported
from gemmref.runner.discovery import SIMULATOR_LIMITS, find_sanitizer
from gemmref.runner.process import DeviceProcess
from gemmref.runner.settings import BASE_TIMEOUT, RunSettings
from gemmref.worker import jobs

VARIABLES = {**SIMULATOR_LIMITS, "OCLGRIND_DATA_RACES": "1", "OCLGRIND_MAX_ERRORS": "3", "OCLGRIND_NUM_THREADS": "1"}
# Inlining a function with restrict pointers leaves an intrinsic that Oclgrind lacks.
UNOPTIMISED = "-cl-opt-disable -Drestrict= -D__restrict= -D__restrict__="
_REPORT = re.compile(r"^\S.*\n\s+Kernel: .*(\n[ \t].*)*", re.MULTILINE)
_GLOBAL_ADDRESS = re.compile(r"(?:of size (\d+) )?at global memory address (0x[0-9a-f]+)")
# Oclgrind names the right line, but quotes another: it ignores #line when it looks up the text.
_MISQUOTED_LINE = re.compile(r"(At line .*):\n.*")
_MAY_RUN_OPTIMISED = ("Oclgrind cannot build", "Oclgrind cannot simulate")
_VERBS = {Check.BUILD: "build", Check.HANG: "finish", Check.LAUNCH: "run", Check.CRASH: "run"}


def what_goes_unchecked(device: DeviceInfo) -> str:
    """Without Oclgrind."""
    if device.guard_pages:
        return "only races went unchecked, since guard pages checked the reads"
    return "races and stray reads went unchecked"


class Sanitizer:
    def __init__(self) -> None:
        self._processes: dict[str, DeviceProcess] = {}  # by build options

    def close(self) -> None:
        for process in list(self._processes.values()):
            process.close()

    def validate(self, job: Job, settings: RunSettings) -> Result:
        if not (simulator := find_sanitizer()):
            return _unchecked(job.case, "Oclgrind is not installed (the `sanitizer` extra has it)")
        if reason := unsupported(simulator, job):
            return _unchecked(job.case, f"Oclgrind cannot run it: {reason}")
        # The optimiser removes a stray read whose value is discarded, so it serves only code that needs it to build.
        result = self._simulate(simulator, job, settings, UNOPTIMISED)
        if result.status is Status.UNCHECKED and result.message.startswith(_MAY_RUN_OPTIMISED):
            return self._simulate(simulator, job, settings, "")
        return result

    def _simulate(self, simulator: DeviceInfo, job: Job, settings: RunSettings, options: str) -> Result:
        if options not in self._processes:
            self._processes[options] = settings.process(simulator, False, **VARIABLES, OCLGRIND_BUILD_OPTIONS=options)
        case, process = job.case, self._processes[options]
        try:
            result = process.call(settings.timeout_for(case.problem.shape), jobs.validate, job, settings.seed).result
        except CaseStopped as stopped:
            result = stopped.result(case.id)
        except UsageError as error:  # such as a vendor's build option
            return _unchecked(case, "Oclgrind cannot build the kernel", str(error))
        reports, fatal, cause = process.output.partition("OCLGRIND FATAL ERROR")
        if report := _REPORT.search(reports):
            regions: list[Region] = []
            with suppress(CaseStopped):
                regions = process.call(BASE_TIMEOUT, jobs.last_regions)
            process.close()  # it counts its reports, and stops making them
            return CheckFailed(Check.SANITIZER, _readable(report[0], regions)).result(case.id)
        if fatal:
            return _unchecked(case, "Oclgrind cannot simulate the kernel", cause.partition("\n")[2])
        if result.check in _VERBS or not result.ran:
            verb = _VERBS[result.check] if result.check else "build"
            return _unchecked(case, f"Oclgrind cannot {verb} the kernel", result.message)
        return result


def _readable(report: str, regions: Sequence[Region]) -> str:
    def place(match: re.Match[str]) -> str:
        size = f"of size {match[1]} " if match[1] else ""
        return f"{size}in {describe_access(regions, int(match[2], 16), int(match[1] or 1))}" if regions else match[0]

    report = _GLOBAL_ADDRESS.sub(place, _MISQUOTED_LINE.sub(r"\1", report))
    return re.sub(r"\n\s*\n", "\n", report).expandtabs(2).strip()


def _unchecked(case: Case, reason: str, detail: str = "") -> Result:
    return Unchecked(f"{reason}\n{detail[:1000]}".strip()).result(case.id)

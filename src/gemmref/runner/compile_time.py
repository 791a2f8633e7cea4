"""Adds to benchmarks the time that their programs take to compile, with no cache to help."""

import os
import tempfile
from collections.abc import Callable, Collection, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field, replace

from gemmref.core.case import Job
from gemmref.core.device import OPENCL, DeviceInfo
from gemmref.core.result import CaseStopped, Result
from gemmref.runner.settings import BASE_TIMEOUT, RunSettings
from gemmref.worker.compile_time import load_compiler, time_compile

# These also cache a late stage, by code in which the unique define has left no trace.
_NO_CACHES = {"CUDA_CACHE_DISABLE": "1", "MESA_SHADER_CACHE_DISABLE": "true", "AMD_COMGR_CACHE": "0"}


@dataclass
class CompileTimer:
    """For one device, over a run."""

    device: DeviceInfo
    settings: RunSettings
    wanted: Collection[str] = ()  # the cases on which the baseline timed a compile
    needs_another_try: Callable[[Result], bool] = lambda _: False
    _programs: set[object] = field(default_factory=set)  # that a case stands for already

    def add_times(self, timed: Mapping[Job, Result]) -> dict[Job, Result]:
        """Hold `lock.timing` around this."""
        results = dict(timed)
        jobs = self._one_for_each_program(timed) if self.device.backend == OPENCL else []
        while jobs:
            # Side by side only as far as leaves each a core of its own, even where two threads share one.
            shares = min(len(jobs), (os.cpu_count() or 1) // 2) or 1
            with ThreadPoolExecutor(shares) as pool:
                parts = pool.map(self._compile, [iter(jobs)] * shares)  # each takes the next that is left
                measured = {job: seconds for part in parts for job, seconds in part.items()}
            for job, seconds in measured.items():
                results[job] = results[job].but(compile_seconds=[*results[job].compile_seconds, seconds])
            jobs = [job for job in measured if self.needs_another_try(results[job])]
        return results

    def _one_for_each_program(self, timed: Mapping[Job, Result]) -> list[Job]:
        """The baseline's choice, or else the smallest case, which is the quickest to launch."""
        jobs = []
        for job in sorted(timed, key=lambda x: (x.case.id not in self.wanted, x.case.problem.shape.flops, x.case.id)):
            program = timed[job].compiled_program
            if timed[job].has_times and (job.case.id in self.wanted or program not in self._programs):
                self._programs.add(program)
                jobs.append(job)
        return jobs

    def _compile(self, jobs: Iterable[Job]) -> dict[Job, float]:
        measured = {}
        with tempfile.TemporaryDirectory(prefix="gemmref-cache-", ignore_cleanup_errors=True) as empty:
            settings = replace(self.settings, cache_folder=empty, generic_groups=False)
            with settings.process(self.device, alone=True, **_NO_CACHES) as process:
                for job in jobs:
                    with suppress(CaseStopped):  # the gate tells of a time that the baseline has and this run lacks
                        if not process.is_running:
                            process.call(BASE_TIMEOUT, load_compiler)
                        timeout = settings.timeout_for(job.case.problem.shape)
                        if seconds := process.call(timeout, time_compile, job, settings.seed):
                            measured[job] = seconds
        return measured

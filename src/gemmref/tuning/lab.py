"""The tuner's experiments. Each is journalled, and one that the journal holds is not run again.

The device locks keep them apart: a build holds only the CPU, so it overlaps the timing of a GPU but never of a CPU.
"""

import math
import shutil
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError, Future
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

from gemmref.core.case import Case, Entry, Inputs
from gemmref.core.problem import Problem, Shape
from gemmref.core.result import Check, CheckFailed, Result, Status
from gemmref.runner import lock
from gemmref.runner.jobs import failed, validate
from gemmref.runner.process import DeviceProcess
from gemmref.runner.runner import Runner, RunSettings
from gemmref.tuning import jobs
from gemmref.tuning.journal import Journal, Record, Step, digest
from gemmref.tuning.pool import Pool
from gemmref.tuning.task import Candidate, Task

_TURNS = {"time": (1e-3, 3), "sweep": (4e-3, 3), "final": (8e-3, 9)}  # the seconds of a turn, and how many
_FAULTS = (Check.CRASH, Check.HANG, Check.LAUNCH)
_KNOWN_GOOD = Entry("native", Case("native", (1, 2, 2), Problem(Shape(5, 6, 7)), Inputs.EXACT))
_KNOWN_GOOD_TIMEOUT = 120


class DeviceLost(Exception):
    """A kernel that is known to be right fails too, so the candidates are not to blame."""


class _Settings(RunSettings):
    def environment(self, alone: bool) -> dict[str, str]:
        return super().environment(alone) | {"CUDA_CACHE_MAXSIZE": str(2**32 - 1)}


def _cause(result: Result) -> str:
    return f"{result.check}: {result.message[:1000]}\nin the case {result.case}"


class Lab:
    def __init__(self, task: Task, journal: Journal, pool: Pool, timer: DeviceProcess, settings: RunSettings) -> None:
        self.task, self.journal, self.pool, self.seed = task, journal, pool, settings.seed
        self._timer, self._settings = timer, settings

    def prepare(self, candidate: Candidate, shapes: Sequence[Shape]) -> Future[None]:
        """Compiles the candidate for those of the shapes that it takes, and screens it."""
        return self.pool.submit(partial(self._prepare, candidate, shapes))

    def _prepare(self, candidate: Candidate, shapes: Sequence[Shape], runner: Runner) -> None:
        task, screening = self.task, self.task.screening(candidate)
        entries = [task.entry(candidate, shape) for shape in shapes if not task.obstacle(candidate, shape)]
        entries += [
            e for e in screening if not candidate.subject.unsupported(task.device, e.case.problem, e.case.config)
        ]
        with lock.validating([], announce=False):
            try:
                failure = runner.process.call(self._settings.timeout_for(Shape(1, 1, 1)), jobs.build, entries)
            except CheckFailed as lost:
                failure = failed(entries[0].case, lost)
        if failure:
            with lock.validating([task.device], announce=False):
                self._blame(failure, runner.process)
            self._add(Record("screen", *candidate, failure=_cause(failure)))
        elif not self.journal.find("screen", candidate):
            self._check("screen", candidate, "", screening, runner)

    def certify(self, candidate: Candidate, shapes: Sequence[Shape]) -> list[Future[None]]:
        """Runs every layer of the oracle, and checks the results on the shapes themselves."""
        parts = {
            f"{shape} {inputs}": [self.task.entry(candidate, shape, inputs)]
            for shape in shapes
            for inputs in (Inputs.EXACT, Inputs.RANDOM)
        } | dict(reversed(self.task.oracle(candidate).items()))  # the slow ones first, to end together
        return [
            self.pool.submit(partial(self._check, "oracle", candidate, name, entries))
            for name, entries in parts.items()
            if not self.journal.find("oracle", candidate, name)
        ]

    def _check(self, step: Step, candidate: Candidate, detail: str, entries: Sequence[Entry], runner: Runner) -> None:
        passed, failure, unchecked = 0, "", ""
        with lock.validating([self.task.device], announce=False):
            for entry in entries:
                if candidate in self.journal.failures or self.pool.closing.is_set():
                    return
                result = runner.validate(entry)
                passed += result.status is Status.PASSED
                if result.status is Status.FAILED:
                    self._blame(result, runner.process)
                    failure = _cause(result)
                    break
                if result.status is Status.UNCHECKED:  # the next would wait as long for the same answer
                    unchecked = result.message.partition("\n")[0]
                    break
        self._add(Record(step, *candidate, detail, passed=passed, failure=failure, unchecked=unchecked))

    def _add(self, *records: Record) -> None:
        if not self.pool.closing.is_set():
            self.journal.add(records)

    def _blame(self, result: Result, process: DeviceProcess) -> None:
        """Raises unless the failure is the candidate's."""
        if self.pool.closing.is_set():
            raise CancelledError
        if result.check not in _FAULTS:
            return
        process.close()
        try:
            control = process.call(_KNOWN_GOOD_TIMEOUT, validate, _KNOWN_GOOD, self.seed)
        except CheckFailed as failure:
            control = failed(_KNOWN_GOOD.case, failure)
        if control.status is not Status.PASSED:
            raise DeviceLost(f"after {result.case}, the device fails a kernel that is right: {control.message}")

    def time(self, step: Step, candidate: Candidate, shape: Shape, too_slow: float = math.inf) -> Record:
        return self.journal.find(step, candidate, str(shape)) or self._time(step, [candidate], shape, too_slow)[0]

    def duel(self, candidates: Sequence[Candidate], shape: Shape) -> list[Record]:
        """Times the candidates in turns. Those that fail are left out."""
        while candidates := [each for each in candidates if each not in self.journal.failures]:
            known = [self.journal.find("final", each, _duel_name(candidates, shape)) for each in candidates]
            if records := list(filter(None, known)) if all(known) else self._time("final", candidates, shape):
                return [record for record in records if not record.failure]
            # One of them spoilt it for all. If none fails alone either, their separate times must do.
            alone = [record for each in candidates for record in self.duel([each], shape)]
            if len(alone) == len(candidates):
                return alone
        return []

    def _time(
        self, step: Step, candidates: Sequence[Candidate], shape: Shape, too_slow: float = math.inf
    ) -> list[Record]:
        """Returns nothing where several failed together, since it is not known whose fault that was."""
        entries = [self.task.entry(candidate, shape) for candidate in candidates]
        seconds, turns = _TURNS[step]
        timeout = len(entries) * self._settings.timeout_for(shape, runs=turns + 1)
        with lock.timing(self.task.device, announce=False):
            try:
                results = self._timer.call(
                    timeout, jobs.time_on_kept_operands, entries, self.seed, seconds, turns, too_slow
                )
            except CheckFailed as lost:
                results = [failed(entry.case, lost) for entry in entries]
            if failure := next((result for result in results if result.status is Status.FAILED), None):
                self._blame(failure, self._timer)
        if failure and len(candidates) > 1:
            return []
        detail = _duel_name(candidates, shape) if step == "final" else str(shape)
        records = [
            Record(step, *candidate, detail, failure=_cause(failure))
            if failure
            else Record(step, *candidate, detail, round(result.seconds, 10), result.times[0].stages)
            for candidate, result in zip(candidates, results, strict=True)
        ]
        self._add(*records)
        return records


def _duel_name(candidates: Sequence[Candidate], shape: Shape) -> str:
    return f"{shape} {digest(sorted(candidates))}"


@contextmanager
def open_lab(task: Task, folder: Path, seed: int, timeout: float | None, workers: int) -> Iterator[Lab]:
    cache = folder.resolve() / ".program-cache"  # it outlives only a run that has to be resumed
    settings = _Settings(seed, timeout, str(cache))
    with Journal(folder / "journal.jsonl", task, seed) as journal:
        cache.mkdir(exist_ok=True)
        with lock.timing(task.device):  # says so if another run is in the way; later waits are for this run's workers
            pass
        with (
            DeviceProcess(task.device, settings.environment(alone=True)) as timer,
            Pool(task.device, replace(settings, shares_cpu=True), workers) as pool,
        ):
            timer.start()
            yield Lab(task, journal, pool, timer, settings)
        shutil.rmtree(cache, ignore_errors=True)

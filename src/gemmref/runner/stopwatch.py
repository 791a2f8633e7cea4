"""Times cases over several fresh device processes, and again where a gate cannot decide yet."""

import itertools
import math
import os
import tempfile
import time
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from dataclasses import replace

import msgspec

from gemmref.core.case import Job
from gemmref.core.device import DeviceInfo
from gemmref.core.result import SHARED_PROCESSES, CaseStopped, Pace, Result, Status, Unsupported
from gemmref.device.timing import Turns
from gemmref.runner.capacity import is_large, unsupported
from gemmref.runner.pace import measure_pace
from gemmref.runner.process import DeviceProcess
from gemmref.runner.runner import Runner, recover
from gemmref.runner.settings import RunSettings
from gemmref.worker.timed_inputs import INPUTS_FOLDER
from gemmref.worker.timing import Method, time_together
from gemmref.worker.tuning import build

PROCESSES = 5
MORE_PROCESSES, MAX_PROCESSES = 3, 47  # at a time, and in all
_MAX_CPU_PROCESSES = 92  # on a busy machine, only one in ten may be undisturbed
_LONGER_BY = 0.5  # seconds that each late round's processes keep trying, over those of the round before
_CPU_TURNS, _GPU_TURNS = Turns(5, 0.008, 40), Turns(5, 0.002, 40)  # for a case in one process
_START_SECONDS = 60
_MOST_AT_ONCE = 12  # each holds a context on the device

IsSettled = Callable[[Result, bool], bool]  # a result so far, and whether it has been measured again


def measure(runner: Runner, groups: Sequence[Sequence[Job]], is_settled: IsSettled | None = None) -> list[list[Result]]:
    """The cases of a group take turns in each process. Hold `lock.timing` around this."""
    results: dict[int, list[Result]] = {}

    problems = [group[0].case.problem for group in groups]
    first_of = {problem: index for index, problem in reversed(list(enumerate(problems)))}
    waiting = sorted(range(len(groups)), key=lambda index: first_of[problems[index]])  # so that they share inputs

    def prepare(process: DeviceProcess, share: int, shares: int) -> None:
        """Side by side with the others. A case's first pass judges, which is slow, so spare cores make it here."""
        runnable = [index for index in waiting if not any(unsupported(runner.device, job) for job in groups[index])]
        for index in runnable[share::shares] if shares <= min(len(groups), os.cpu_count() or 1) else ():
            if index not in results and not any(is_large(runner.device, job) for job in groups[index]):
                results[index] = [each.but(times=[]) for each in _time_group(runner, process, groups[index], ())]
        first = share * len(runnable) // shares  # each begins elsewhere, and finds others' builds in the driver's cache
        with suppress(CaseStopped):  # the first case will meet the same fault, and report it
            process.call(_START_SECONDS, build, [job for x in runnable[first:] + runnable[:first] for job in groups[x]])

    def repeat(processes: Iterable[DeviceProcess], seconds: float = 0) -> None:
        for process in processes if waiting else ():
            right = [x for x in waiting if all(each.status is Status.PASSED for each in results.get(x, ()))]
            with process:
                later = _fastest_timings(runner, process, [(groups[x], results.get(x, ())) for x in right], seconds)
            for index, new in zip(right, later, strict=True):
                results[index] = list(map(Result.followed_by, results[index], new)) if index in results else new

    is_cpu = runner.device.kind == "cpu"
    # A CPU can be disturbed for seconds on end, so there it takes two rounds to have measured again.
    enough = PROCESSES + MORE_PROCESSES * (1 + is_cpu)
    most = _MAX_CPU_PROCESSES if is_cpu else MAX_PROCESSES
    with (
        tempfile.TemporaryDirectory(prefix="gemmref-inputs-") as inputs,
        closing(_fresh_processes(runner, prepare, inputs, many=bool(is_settled))) as fresh,
    ):
        repeat(itertools.islice(fresh, PROCESSES))
        for done in range(PROCESSES, most, MORE_PROCESSES) if is_settled else ():
            waiting = [
                index
                for index in waiting
                if is_settled and any(x.times and not is_settled(x, len(x.times) >= enough) for x in results[index])
            ]
            if not waiting:
                break
            late_round = max(0, (done - SHARED_PROCESSES) // MORE_PROCESSES + 1) * is_cpu
            repeat(itertools.islice(fresh, MORE_PROCESSES), late_round * _LONGER_BY)
    return [results[index] for index in range(len(groups))]


def _fresh_processes(
    runner: Runner, prepare: Callable[[DeviceProcess, int, int], None], inputs_folder: str, many: bool
) -> Generator[DeviceProcess, None, None]:
    """Without end. Some start and `prepare` together, which is quicker, and are all idle before the first is used.

    Where `many` may be needed, a host with cores to spare starts more at a time.
    """
    settings, variables = replace(runner.settings, generic_groups=False), {INPUTS_FOLDER: inputs_folder}
    spare = min((os.cpu_count() or 1) * 3 // 4, _MOST_AT_ONCE) * many
    for needed in itertools.chain([PROCESSES], itertools.repeat(MORE_PROCESSES)):
        with ExitStack() as stack:
            count = max(needed, spare)
            processes = [stack.enter_context(settings.process(runner.device, True, **variables)) for _ in range(count)]
            with ThreadPoolExecutor(count) as pool:
                list(pool.map(prepare, processes, range(count), [count] * count))
            yield from processes


def time_in(
    process: DeviceProcess, settings: RunSettings, contestants: Sequence[tuple[DeviceInfo, Job]], method: Method
) -> list[Result]:
    """A crash or a hang counts against them all."""
    turns = method.turns
    timeout = sum(
        settings.timeout_for(job.case.problem.shape, turns.each + 4) + 3 * turns.each * turns.seconds
        for _, job in contestants
    )
    try:
        results = process.call(timeout, time_together, contestants, method, on_device=False)
    except CaseStopped as stopped:
        results = [stopped.result(job.case.id) for _, job in contestants]
    recover(process, results)
    return results


def _fastest_timings(
    runner: Runner, process: DeviceProcess, groups: Sequence[tuple[Sequence[Job], Sequence[Result]]], seconds: float
) -> list[list[Result]]:
    """Times each group, given its results so far, and again until `seconds` have passed. A failure stands.

    On a busy machine the undisturbed moments are short and far apart, so only a case that keeps trying meets one.
    """

    def fastest_calls(results: Sequence[Result]) -> float:
        return math.prod(min(each.times[0].seconds) if each.times else 0 for each in results)

    deadline = time.monotonic() + seconds
    best = [_time_group(runner, process, *group) for group in groups]
    while time.monotonic() < deadline and (timed := [x for x, each in enumerate(best) if fastest_calls(each)]):
        for index in timed:
            best[index] = min(best[index], _time_group(runner, process, *groups[index]), key=fastest_calls)
    return best


def _time_group(
    runner: Runner, process: DeviceProcess, group: Sequence[Job], earlier: Sequence[Result]
) -> list[Result]:
    if reason := next(filter(None, (unsupported(runner.device, job) for job in group)), None):
        return [Unsupported(reason).result(job.case.id) for job in group]
    is_cpu = runner.device.kind == "cpu"
    method = Method(_CPU_TURNS if is_cpu else _GPU_TURNS, runner.settings.seed, [x.but(times=[]) for x in earlier])
    before = measure_pace() if is_cpu else Pace()
    results = time_in(process, runner.settings, [(runner.device, job) for job in group], method)
    pace = Pace(*map(max, before, measure_pace())) if is_cpu else before
    return [each.but(times=[msgspec.structs.replace(x, **pace._asdict()) for x in each.times]) for each in results]

"""Times cases over several fresh device processes, and again where a gate cannot decide yet."""

from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from dataclasses import replace

from gemmref.core.case import Entry
from gemmref.core.result import CheckFailed, Result, Samples, Status
from gemmref.runner import jobs
from gemmref.runner.process import DeviceProcess
from gemmref.runner.runner import Runner, recover, unsupported
from gemmref.runner.weather import crossing_seconds, wait_for_calm

PROCESSES = 5
MORE_PROCESSES, MAX_PROCESSES = 3, 17  # at a time, and in all
_CPU_SECONDS, _GPU_SECONDS = 0.04, 0.01  # for a case in one process, though never fewer than five calls
_START_SECONDS = 60

IsSettled = Callable[[Result, bool], bool]  # a result so far, and whether it has been measured again


def measure(
    runner: Runner, groups: Sequence[Sequence[Entry]], is_settled: IsSettled | None = None, calm: float = 0
) -> list[list[Result]]:
    """The cases of a group take turns in each process. Hold `lock.timing` around this.

    Before measuring again it waits a while for `crossing_seconds` to be at most `calm`.
    """
    results: dict[int, list[Result]] = {}

    def repeat(indices: list[int], processes: int) -> None:
        with closing(_fresh_processes(runner, processes if indices else 0)) as fresh:
            for process in fresh:
                for index in indices:
                    if index not in results:
                        results[index] = _time_group(runner, process, groups[index], thorough=True)
                    elif all(result.times for result in results[index]):
                        later = _time_group(runner, process, groups[index], thorough=False)
                        results[index] = list(map(_merged, results[index], later))

    repeat(list(range(len(groups))), PROCESSES)
    if is_settled:
        # A CPU can be disturbed for seconds on end, so there it takes two rounds to have measured again.
        enough = PROCESSES + MORE_PROCESSES * (2 if runner.device.kind == "cpu" else 1)
        for _ in range(PROCESSES, MAX_PROCESSES, MORE_PROCESSES):
            unsettled = [
                index
                for index, group in results.items()
                if any(each.times and not is_settled(each, len(each.times) >= enough) for each in group)
            ]
            wait_for_calm(calm if unsettled else 0)
            repeat(unsettled, MORE_PROCESSES)
    return list(results.values())


def _fresh_processes(runner: Runner, count: int) -> Generator[DeviceProcess, None, None]:
    """They start together, which is quicker, and are all idle before the first is used."""

    def start(process: DeviceProcess) -> None:
        with suppress(CheckFailed):  # the first case will meet the same fault, and report it
            process.call(_START_SECONDS, jobs.be_ready)

    with ExitStack() as stack:
        environment = replace(runner.settings, generic_groups=False).environment(alone=True)
        processes = [stack.enter_context(DeviceProcess(runner.device, environment)) for _ in range(count)]
        with ThreadPoolExecutor() as pool:
            list(pool.map(start, processes))
        for process in processes:
            with process:
                yield process


def _time_group(runner: Runner, process: DeviceProcess, group: Sequence[Entry], thorough: bool) -> list[Result]:
    settings, reasons = runner.settings, [unsupported(runner.device, entry) for entry in group]
    if reason := next(filter(None, reasons), None):
        return [Result(entry.case.id, Status.UNSUPPORTED, message=reason) for entry in group]
    timeout = sum(settings.timeout_for(entry.case.problem.shape, runs=8) for entry in group)
    on_cpu = runner.device.kind == "cpu"
    seconds, crossing = (_CPU_SECONDS, crossing_seconds()) if on_cpu else (_GPU_SECONDS, 0)
    try:
        results = process.call(timeout, jobs.time_together, group, settings.seed, seconds, thorough)
    except CheckFailed as failure:
        results = [jobs.failed(entry.case, failure) for entry in group]
    recover(process, results)
    crossing = crossing and max(crossing, crossing_seconds())
    return [each.but(times=[Samples(x.seconds, x.stages, crossing) for x in each.times]) for each in results]


def _merged(earlier: Result, later: Result) -> Result:
    """A failure in any process stands."""
    return earlier.but(times=[*earlier.times, *later.times]) if later.status is Status.PASSED else later

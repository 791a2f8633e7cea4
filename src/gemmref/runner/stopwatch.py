"""Times cases over several fresh device processes, and again where a gate cannot decide yet."""

from collections.abc import Callable, Sequence

from gemmref.core.case import Entry
from gemmref.core.result import Result, Status
from gemmref.runner.runner import Runner

PROCESSES = 5
MORE_PROCESSES, MAX_PROCESSES = 3, 17  # at a time, and in all
SECONDS = 0.04  # for a case in one process, though never fewer than five calls

IsSettled = Callable[[Result, bool], bool]  # a result so far, and whether it has been measured again


def measure(
    runner: Runner, groups: Sequence[Sequence[Entry]], is_settled: IsSettled | None = None
) -> list[list[Result]]:
    """The cases of a group take turns in each process. Hold `lock.timing` around this."""
    results = runner.time_round(groups, SECONDS, thorough=True)

    def repeat(rounds: int, wanted: Callable[[Result], bool]) -> None:
        indices = [index for index, group in enumerate(results) if any(r.times and wanted(r) for r in group)]
        for _ in range(rounds):
            indices = [
                index for index in indices if all(result.status is not Status.FAILED for result in results[index])
            ]
            if indices:
                timed = runner.time_round([groups[index] for index in indices], SECONDS, thorough=False)
                for index, group in zip(indices, timed, strict=True):
                    results[index] = list(map(_merged, results[index], group))

    repeat(PROCESSES - 1, lambda _: True)
    if is_settled:
        for _ in range(PROCESSES, MAX_PROCESSES, MORE_PROCESSES):
            repeat(MORE_PROCESSES, lambda result: not is_settled(result, len(result.times) > PROCESSES))
    return results


def _merged(earlier: Result, later: Result) -> Result:
    """A failure in any process stands."""
    return earlier.but(times=[*earlier.times, *later.times]) if later.status is Status.PASSED else later

"""Compares the fastest processes, on a device that is shared with other work. docs/gating.md gives the method.

Other work only ever adds time, and can do so for minutes on end. So a mean shows the machine, and drifts by more than
the threshold, while the fastest processes of any two runs agree.
"""

import math
import operator
from collections.abc import Iterable, Sequence

from gemmref.core.record import Change
from gemmref.core.result import SHARED_PROCESSES, Pace, Result, Samples
from gemmref.gate.evidence import FALSE_ALARM, LEAST_PROCESSES, Comparison, Tolerance, process_levels

_QUANTILE = 0.02  # of a process's calls: other work often leaves only a few of them alone
_LUCK = 0.5  # of the threshold: a process that is further ahead of the next was lucky
_RARE = 40  # a baseline's best one in so many is left out, so that a long one is no harder to match
_ENOUGH = 15  # of a baseline's processes, for some to be undisturbed
_MOST_BY_MACHINE = math.log(3)  # the most that a slow pace was seen to slow a kernel
_USUAL_SHARE = Pace(1 / 3, 1 / 5)  # of a change in the log of the pace, what a kernel's fastest calls tend to follow


def fastest_agree(result: Result, tolerance: Tolerance) -> bool:
    """Or else it has been tried for long enough."""
    best, *others = sorted(process_levels(result.times, _QUANTILE))
    close = sum(level - best <= _LUCK * tolerance.log_threshold(math.exp(best)) for level in others)
    return 1 + close >= LEAST_PROCESSES or len(result.times) >= SHARED_PROCESSES


def _least(values: Iterable[float], rank: int) -> float:
    """The least is rank 1. Of fewer values it gives the greatest. Zeros stand for unknown, here too."""
    return max(sorted(filter(None, values))[:rank], default=0)


def _slowdown(before: Sequence[Samples], rank_before: int, after: Sequence[Samples], rank_after: int) -> Pace:
    """The log of how much slower the machine itself got in its calmest moments; 0 if it did not."""

    def calmest(times: Sequence[Samples], rank: int) -> list[float]:
        return [_least(probe, rank) for probe in zip(*(samples.pace for samples in times), strict=True)]

    pairs = zip(calmest(before, rank_before), calmest(after, rank_after), strict=True)
    return Pace(*(math.log(now / was) if now > was > 0 else 0 for was, now in pairs))


def _no_calmer(before: Sequence[Samples], after: Sequence[Samples]) -> list[Samples]:
    """Leaves out the moments of a baseline that were calmer than any of this run, as far as enough remain."""
    busiest = sorted((samples.streaming for samples in before), reverse=True)[:_ENOUGH]
    floor = min([*busiest, *(samples.streaming for samples in after)])
    return [samples for samples in before if not 0 < samples.streaming < floor]


def compare_fastest(runs: Sequence[Result], after: Result, tolerance: Tolerance, cases: int) -> Comparison:
    whole = [samples for run in runs for samples in run.times]
    before = _no_calmer(whole, after.times)
    lucky = len(before) // _RARE
    olds, news = sorted(process_levels(before, _QUANTILE))[lucky:], sorted(process_levels(after.times, _QUANTILE))
    old, new = olds[:2][-1], news[:2][-1]
    threshold = tolerance.log_threshold(math.exp(old))
    busier = max(_slowdown(before, lucky + 2, after.times, LEAST_PROCESSES))
    calmer = _slowdown(after.times, 2, whole, 2)
    low = news[0] - old - min(busier, _MOST_BY_MACHINE)
    high = new - max(olds[0], old - _LUCK * threshold) + max(map(operator.mul, _USUAL_SHARE, calmer))
    # Where few of a case's processes are fast, it takes many to show that none is any more.
    by_chance = 1 - (FALSE_ALARM / max(cases, 1)) ** (1 / len(news))
    if low > threshold and old + low > olds[int(by_chance * len(olds))]:
        return Comparison(Change.SLOWER, old, new, low, high)
    if high <= threshold:
        return Comparison(Change.FASTER if high < -threshold else Change.SAME, old, new, low, high)
    remark = f"; the machine itself was {'quicker' if max(calmer) > busier else 'slower'} than for the baseline"
    return Comparison(Change.INCONCLUSIVE, old, new, low, high, remark * (max(busier, *calmer) > threshold))

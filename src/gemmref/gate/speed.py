"""Decides whether a case got slower. docs/gating.md gives the method.

The unit of evidence is a device process, not a call: calls in one process share their luck with memory placement and
clocks, and agree far better than two processes do.
"""

import math
import statistics
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from gemmref.core.device import DeviceInfo
from gemmref.core.record import Change, Finding
from gemmref.core.result import Result, Samples

FALSE_ALARM = 0.01  # for all of a device's cases together
CONFIDENCE = 0.95  # with which a slowdown past the threshold must be ruled out
_PRIOR_WEIGHT = 4  # degrees of freedom that the other cases' noise counts for
_LEAST_PROCESSES = 3
_USUAL_TRANSFER, _MOST_BY_TRANSFER = 1.5, 3.0  # times the baseline's; and the most that it was seen to slow a kernel
_LEAST_NOISE = 1e-4
_STEADY = 0.25  # a standard error, as a share of the threshold


class Tolerance(NamedTuple):
    """A slowdown counts when it is past both."""

    percent: float
    seconds: float
    shared: bool = False  # other work on the machine can slow the device for many seconds on end

    def log_threshold(self, seconds: float) -> float:
        return math.log1p(max(self.percent / 100, self.seconds / seconds))


def default_tolerance(device: DeviceInfo) -> Tolerance:
    return Tolerance(8, 10e-6, shared=True) if device.kind == "cpu" else Tolerance(2, 1.5e-6)


def process_levels(times: Sequence[Samples]) -> list[float]:
    """The log of each process's lower quartile: interference only ever adds time."""
    return [math.log(sorted(samples.seconds)[len(samples.seconds) // 4]) for samples in times]


def _undisturbed(result: Result, tolerance: Tolerance) -> list[float]:
    """The levels that count. On a shared device, those far above the second best show the machine, not the kernel."""
    levels = process_levels(result.times)
    if not tolerance.shared or len(levels) < 2:
        return levels
    good = sorted(levels)[1]
    return [level for level in levels if level <= good + tolerance.log_threshold(math.exp(good))]


class _Estimate(NamedTuple):
    level: float
    squares: float  # Yuen's: the winsorized sum of squares
    kept: int

    @classmethod
    def of(cls, levels: Sequence[float]) -> "_Estimate":
        """The outer fifths are pulled in to their neighbours, so that one upset process does no harm."""
        cut = len(levels) // 5
        kept = sorted(levels)[cut : len(levels) - cut]
        pulled_in = [kept[0]] * cut + kept + [kept[-1]] * cut
        return cls(statistics.fmean(kept), statistics.pvariance(pulled_in) * len(levels), len(kept))


def typical_variance(results: Iterable[Result], tolerance: Tolerance) -> float:
    """Between processes, over many cases. A few processes say little about one case's noise alone."""
    estimates = [_Estimate.of(_undisturbed(result, tolerance)) for result in results if len(result.times) > 1]
    return statistics.median([each.squares / (each.kept - 1) for each in estimates] or [0])


def usual_transfer(results: Iterable[Result]) -> float:
    """The longest transfer between cores at which the machine is as it was for these results; 0 if that is unknown."""
    transfers = sorted(samples.core_transfer for result in results for samples in result.times)
    return _USUAL_TRANSFER * transfers[len(transfers) // 4] if transfers else 0


def is_steady(result: Result, tolerance: Tolerance) -> bool:
    """Whether its time is known well enough for a baseline, which a later run cannot measure again."""
    level, squares, kept = _Estimate.of(_undisturbed(result, tolerance))
    if kept < _LEAST_PROCESSES:
        return False
    return math.sqrt(squares / (kept - 1) / kept) <= _STEADY * tolerance.log_threshold(math.exp(level))


def compare_speed(before: Result, after: Result, tolerance: Tolerance, cases: int, prior_variance: float) -> Finding:
    from scipy.special import stdtrit

    clock = statistics.mode(samples.clock for samples in before.times)
    before, after = (each.but(times=[x for x in each.times if x.clock is clock]) for each in (before, after))
    if not after.times:
        message = (
            f"inconclusive: the baseline was timed by the {clock}'s clock and this run was not; record a new baseline"
        )
        return Finding(after.case, Change.INCONCLUSIVE, message)
    limit = usual_transfer([before]) or math.inf
    calm = [samples for samples in after.times if samples.core_transfer <= limit]
    machine_differs = len(calm) < _LEAST_PROCESSES
    old_levels, levels = (
        _undisturbed(before, tolerance),
        _undisturbed(after if machine_differs else after.but(times=calm), tolerance),
    )
    old, new = _Estimate.of(old_levels), _Estimate.of(levels)
    freedom = old.kept + new.kept - 2 + _PRIOR_WEIGHT
    variance = (old.squares + new.squares + _PRIOR_WEIGHT * prior_variance) / freedom
    error = max(math.sqrt(variance * (1 / old.kept + 1 / new.kept)), _LEAST_NOISE)
    shift, seconds = new.level - old.level, math.exp(old.level)
    threshold = tolerance.log_threshold(seconds)
    margin = stdtrit(freedom, CONFIDENCE) * error
    significant = abs(shift) > stdtrit(freedom, 1 - FALSE_ALARM / max(cases, 1)) * error
    halves = (levels[: len(levels) // 2], levels[len(levels) // 2 :])
    repeated = len(levels) > 1 and all(statistics.median(half) - old.level > threshold for half in halves)
    if tolerance.shared:  # leaving processes out narrows the spread, so the slowdown must also hold against those
        usual = _Estimate.of(process_levels(before.times)).level
        repeated = repeated and min(min(levels) - old.level, new.level - usual) > threshold
    by_machine = math.log(_MOST_BY_TRANSFER) * machine_differs
    if min(len(before.times), len(after.times)) < _LEAST_PROCESSES:
        change = Change.INCONCLUSIVE
    elif shift > threshold + by_machine and significant and repeated:
        change = Change.SLOWER
    elif shift + margin > threshold:
        change = Change.INCONCLUSIVE
    else:
        change = Change.FASTER if shift < -threshold and significant else Change.SAME
    low, high = math.exp(shift - margin), math.exp(shift + margin)
    message = (
        f"{change}: {seconds * 1e6:.1f} us before, {math.exp(new.level) * 1e6:.1f} us after, "
        f"ratio {math.exp(shift):.3f} (90% interval {low:.3f} to {high:.3f}, threshold {math.exp(threshold):.3f}, "
        f"{len(before.times)} and {len(after.times)} processes)"
    )
    if machine_differs and change is Change.INCONCLUSIVE:
        message += "; the machine itself passed data between its cores more slowly than for the baseline"
    if before.chosen != after.chosen:
        message += f"; it chose {before.chosen} before and {after.chosen} now"
    return Finding(after.case, change, message, seconds, math.exp(new.level), (low, high))


def compare_paired(old: Result, new: Result, tolerance: Tolerance, cases: int) -> Finding:
    """For two cases that took turns in the same processes: what a process did to both is divided out first."""
    levels = process_levels(old.times)
    factors = [math.exp(statistics.median(levels) - level) for level in levels]

    def levelled(result: Result) -> Result:
        pairs = zip(result.times, factors, strict=True)
        return result.but(
            times=[Samples([x * factor for x in each.seconds], clock=each.clock) for each, factor in pairs]
        )

    old, new = levelled(old), levelled(new)
    return compare_speed(old, new, tolerance, cases, typical_variance([old, new], tolerance))

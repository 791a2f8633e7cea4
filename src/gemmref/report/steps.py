"""Finds where a noisy series moved to another level. docs/reports.md gives the method and its error rates."""

import math
from itertools import pairwise
from statistics import NormalDist

import numpy as np

from gemmref.core.dtypes import Array

MIN_RUNS = 3  # a level must hold this long
_SIGMAS = 6
_GROSS = math.log(2)  # a step that counts whatever the noise, which a few wild runs of a short series inflate


def lasting_steps(logs: Array, least: float) -> list[int]:
    """The indices at which a new level begins. `least` is the smallest step that counts."""
    if len(logs) < 2 * MIN_RUNS:
        return []
    noise = _noise(logs)
    calm = _without_spikes(logs, noise)
    starts = _split(calm, noise, 0, len(logs))
    if np.count_nonzero(np.abs(calm - logs) > least) > max(2, len(logs) / 100):
        # Frequent spikes also come several in a row. Such a burst joins the level before it, or else the next.
        bursts = {start or end for start, end in pairwise([0, *starts]) if end - start < 2 * MIN_RUNS}
        starts = [start for start in starts if start not in bursts]
    while starts:  # two levels that are too close become one, the closest first
        sizes = np.abs(np.diff(levels(logs, starts)))
        if sizes.min() >= least:
            break
        del starts[int(sizes.argmin())]
    bounds = [0, *starts, len(logs)]
    for index in range(1, len(bounds) - 1):  # a window that reached past the next step may have misplaced this one
        bounds[index], _ = _best_split(calm, bounds[index - 1], bounds[index + 1], np.array([len(logs)]))
    return [*bounds[1:-1], *_gross_steps(logs, bounds[-2], len(logs))]


def recent_step(logs: Array, starts: list[int], least: float) -> int | None:
    """Where the last run or two left the last level by more than any run before them did. It may yet prove a spike."""
    settled = logs[: 1 - MIN_RUNS]
    if len(settled) < MIN_RUNS:
        return None
    lengths = np.diff([0, *starts, len(settled)])
    level = np.repeat(levels(settled, starts), lengths)
    bar = min(_GROSS, max(least, _SIGMAS * _noise(settled), np.abs(settled - level).max()))
    departures = (logs[len(settled) :] - level[-1]) * np.sign(logs[-1] - level[-1])
    runs = int(np.cumprod(departures[::-1] > bar).sum())
    return len(logs) - runs if runs else None


def levels(values: Array, starts: list[int]) -> list[float]:
    return [float(np.median(values[start:end])) for start, end in pairwise([0, *starts, len(values)])]


def _noise(logs: Array) -> float:
    """The standard deviation, from the differences between neighbours, which a few steps hardly move.

    Their 90th percentile also sees a host that is often busy, which their median would not. A short series uses a
    lower one, to leave out the three differences of a step and a spike, and gets a margin for being short.
    """
    differences = np.sort(np.abs(np.diff(logs)))
    count = len(differences)
    rank = max(min(int(0.9 * count), count - 3), math.ceil(0.7 * count))
    expected = math.sqrt(2) * NormalDist().inv_cdf(0.5 + rank / (count + 1) / 2)
    return max(float(differences[rank - 1]) / expected * (1 + 4 / len(logs)), 1e-6)


def _without_spikes(logs: Array, noise: float) -> Array:
    """Hampel's filter: a value far from the median of the five around it becomes that median.

    It goes in order, so that a spike which is already replaced cannot outvote the ordinary run after it.
    """
    calm, width = logs.tolist(), 2 * MIN_RUNS - 1
    for run, value in enumerate(calm):
        first = min(max(run - width // 2, 0), len(calm) - width)
        median = sorted(calm[first : first + width])[width // 2]
        if abs(value - median) > 3 * noise:
            calm[run] = median
    return np.array(calm)


def _gross_steps(logs: Array, low: int, high: int) -> list[int]:
    """The run from which all up to `high` are far to one side of the median before, and such runs before that."""
    if high - low < 2 * MIN_RUNS - 1 or np.ptp(logs[low:high]) <= _GROSS:
        return []
    for start in range(low + MIN_RUNS - 1, high - MIN_RUNS + 1):
        earlier, later = np.sort(logs[low:start]), logs[start:high]
        # Of two middle values the nearer one counts, so that a spike in the first run is not half a level.
        lower, upper = earlier[(len(earlier) - 1) // 2], earlier[len(earlier) // 2]
        if later.min() > upper + _GROSS or later.max() < lower - _GROSS:
            return [*_gross_steps(logs, low, start), start]
    return []


def _split(logs: Array, noise: float, low: int, high: int) -> list[int]:
    """Binary segmentation. It tries windows of every scale, so that a bad week shows within a good year."""
    if high - low < 2 * MIN_RUNS:
        return []
    widths = MIN_RUNS * 2 ** np.arange(((high - low) // MIN_RUNS).bit_length() + 1)
    start, score = _best_split(logs, low, high, widths)
    if score < _SIGMAS * noise:
        return []
    return [*_split(logs, noise, low, start), start, *_split(logs, noise, start, high)]


def _best_split(logs: Array, low: int, high: int, widths: Array) -> tuple[int, float]:
    """Where the means of the windows on either side differ most, and by how many standard errors at a noise of 1."""
    sums = np.concatenate(([0], np.cumsum(logs - logs[low])))
    at = np.arange(low + MIN_RUNS, high - MIN_RUNS + 1)
    before, after = np.minimum(widths[:, None], at - low), np.minimum(widths[:, None], high - at)
    steps = (sums[at + after] - sums[at]) / after - (sums[at] - sums[at - before]) / before
    scores = (np.abs(steps) / np.sqrt(1 / before + 1 / after)).max(axis=0)
    return int(at[scores.argmax()]), float(scores.max())

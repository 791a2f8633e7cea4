"""The page of trends over many runs."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gemmref.report.history import Key, Night
from gemmref.report.render import counted, render
from gemmref.report.sparkline import sparkline
from gemmref.report.steps import MIN_RUNS, lasting_steps, levels, recent_step

LEAST_TIME_RATIO, LEAST_ERROR_RATIO = 1.025, 1.2
ERROR_FLOOR = 0.01  # of the rms of z: ratios of smaller figures mean nothing


class Step(NamedTuple):
    night: int  # the first run at the new level
    kind: str  # slower, faster, less accurate or more accurate
    before: float
    after: float
    size: float  # the absolute logarithm of their ratio
    lasting: bool  # False in the last run or two, where it may yet prove a spike
    causes: list[str]  # what differs from the trend's run before


class Trend(NamedTuple):
    key: Key
    nights: list[int]
    values: list[float]
    steps: list[Step]

    @property
    def state(self) -> str:
        if any(step.lasting for step in self.steps):
            return "changed"
        return "unconfirmed" if self.steps else "steady" if len(self.values) >= 2 * MIN_RUNS else "too short to judge"

    @property
    def worse_now(self) -> bool:
        """Than before its last change, or than at first: a partial recovery is still a loss."""
        if not self.steps:
            return False
        first, last = self.steps[0], self.steps[-1]
        return last.after > min(last.before, first.before * _least_ratio(self.key))


class Origin(NamedTuple):
    """A run in which changes began on one device."""

    night: int
    device: str
    kinds: Counter[tuple[str, bool]]  # by the steps' kind, and whether they are lasting
    causes: dict[str, None]  # an ordered set


def find_trends(nights: Sequence[Night]) -> list[Trend]:
    """Changed ones first: those that are worse now, errors before times, and the latest change first."""
    appearances = defaultdict(list)
    for index, night in enumerate(nights):
        for key, reading in night.readings.items():
            if reading.whole:
                appearances[key].append(index)
    return sorted((_trend(key, indices, nights) for key, indices in appearances.items()), key=_urgency)


def headline(trends: Sequence[Trend]) -> str:
    states = Counter(trend.state for trend in trends)
    if states["changed"]:
        return f"{counted(states['changed'], 'trend')} changed"
    if states["unconfirmed"]:
        return "No confirmed change"
    return "No change found" if states["steady"] else "Too few results to judge"


def write_trends(nights: Sequence[Night], path: Path) -> list[Trend]:
    trends = find_trends(nights)
    latest = {device: index for index, night in enumerate(nights) for device in night.setups}
    render(
        "trends.html",
        path,
        nights=nights,
        trends=trends,
        headline=headline(trends),
        origins=_origins(trends),
        latest=latest,
        sparkline=sparkline,
        min_runs=MIN_RUNS,
    )
    return trends


def _least_ratio(key: Key) -> float:
    return LEAST_TIME_RATIO if key.is_time else LEAST_ERROR_RATIO


def _trend(key: Key, indices: list[int], nights: Sequence[Night]) -> Trend:
    values = np.array([nights[index].readings[key].value for index in indices])
    logs = np.log(values if key.is_time else np.maximum(values, ERROR_FLOOR))
    least = math.log(_least_ratio(key))
    lasting = lasting_steps(logs, least)
    recent = recent_step(logs, lasting, least)
    starts = lasting if recent is None else [*lasting, recent]
    heights, sizes = levels(values, starts), np.diff(levels(logs, starts))
    better, worse = ("faster", "slower") if key.is_time else ("more accurate", "less accurate")
    steps = [
        Step(
            indices[start],
            worse if size > 0 else better,
            before,
            after,
            abs(size),
            start != recent,
            _causes(key, [nights[index] for index in indices[: start + 1]], before, after),
        )
        for start, before, after, size in zip(starts, heights[:-1], heights[1:], sizes, strict=True)
    ]
    return Trend(key, indices, values.tolist(), steps)


def _causes(key: Key, runs: Sequence[Night], before: float, after: float) -> list[str]:
    """Of a step in the last of `runs`. A change that came and went just before it held may have its cause there."""
    causes = {cause: cause for cause in _differences(key, *runs[-2:])}

    def shows_it(run: Night) -> bool:
        return abs(run.readings[key].value - after) < abs(run.readings[key].value - before)

    for old, new in pairwise(runs[-MIN_RUNS - 2 : -1]):
        if shows_it(new) and not shows_it(old):
            for cause in _differences(key, old, new):
                causes.setdefault(cause, f"{cause}, when it first showed on {new.date}")
    return list(causes.values())


def _differences(key: Key, *pair: Night) -> list[str]:
    old, new = (
        night.setups[key.device]
        | {
            f"source of {key.subject}": night.sources.get(key.subject, "")[:12],
            "chosen config" if key.is_time else "pooled cases": night.readings[key].detail,
        }
        for night in pair
    )
    changed = [name for name in old | new if old.get(name) != new.get(name)]
    return [f"{name}: {old.get(name) or 'none'} → {new.get(name) or 'none'}" for name in changed]


def _urgency(trend: Trend) -> tuple[bool, bool, bool, int, float, Key]:
    night, size = (trend.steps[-1].night, trend.steps[-1].size) if trend.steps else (0, 0)
    return not trend.steps, not trend.worse_now, trend.key.is_time, -night, -size, trend.key


def _origins(trends: Sequence[Trend]) -> list[Origin]:
    origins: dict[tuple[int, str], Origin] = {}
    for trend in trends:
        for step in trend.steps:
            where = step.night, trend.key.device
            origin = origins.setdefault(where, Origin(*where, Counter(), {}))
            origin.kinds[step.kind, step.lasting] += 1
            origin.causes.update(dict.fromkeys(step.causes))
    return [origins[where] for where in sorted(origins, reverse=True)]

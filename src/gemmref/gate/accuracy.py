"""Decides whether errors grew, even inside their limits. Both runs have the same seed, so the same inputs."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator

from gemmref.core.case import CaseKey
from gemmref.core.record import Change, Finding
from gemmref.core.result import Errors

ALONE_FROM = 1024  # elements; smaller cases are pooled by program
RATIO = 1.25
# In units of z. Another order of summation draws new errors, so the floors also cover 6 standard errors of the change.
FLOORS = {"rms": 0.02, "mean": 0.03}
_STANDARD_ERRORS = 6 * math.sqrt(2)


def _pooled(parts: list[Errors]) -> Errors:
    elements = sum(part.elements for part in parts)
    rms = math.sqrt(sum(part.rms**2 * part.elements for part in parts) / elements)
    mean = sum(part.mean * part.elements for part in parts) / elements
    return Errors(max(part.max for part in parts), rms, mean, elements, max(part.of_limit for part in parts))


def _compare(case: str, before: Errors, after: Errors) -> Finding | None:
    chance = _STANDARD_ERRORS * max(before.rms, after.rms) / math.sqrt(after.elements)
    for figure, floor in FLOORS.items():
        old, new = abs(getattr(before, figure)), abs(getattr(after, figure))
        if new > RATIO * old and new - old > max(floor, chance):
            ratio = f"{new / old:.2f}" if old else "infinite"
            message = (
                f"less accurate: the {figure} of z was {old:.3g} and is {new:.3g}, ratio {ratio} "
                f"(allowed: {RATIO} times, or {max(floor, chance):.2g} more; {after.elements} elements)"
            )
            interval = (max(new - chance / 2, 0) / old, (new + chance / 2) / old) if old else None
            return Finding(case, Change.LESS_ACCURATE, message, old, new, interval)
    return None


def compare_accuracy(pairs: Iterable[tuple[str, Errors, Errors]]) -> Iterator[Finding]:
    """`pairs` hold a case id, and its errors before and after."""
    groups: dict[str, list[tuple[Errors, Errors]]] = defaultdict(list)
    for case, before, after in pairs:
        groups[case if after.elements >= ALONE_FROM else CaseKey.of(case).program + "/small"].append((before, after))
    for name, members in groups.items():
        if finding := _compare(name, _pooled([pair[0] for pair in members]), _pooled([pair[1] for pair in members])):
            yield finding

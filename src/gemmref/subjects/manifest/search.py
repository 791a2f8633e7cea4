"""Finds the first values, in order of preference, that meet a manifest's conditions."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from gemmref.subjects.manifest.expressions import Expression, Values

_MAX_TRIES = 20_000


class Variable(NamedTuple):
    name: str
    candidates: Callable[[Values], Iterable[Any]]  # from the values chosen so far; the preferred one first
    follows: tuple[str, ...] = ()  # the earlier variables that its candidates depend on


def search(variables: Sequence[Variable], conditions: Sequence[Expression], given: Values) -> dict[str, Any] | None:
    """Backtracking, which jumps back past the variables that had no part in a failure."""
    place = {variable.name: index for index, variable in enumerate(variables)}
    due: dict[int, list[Expression]] = {}
    for condition in conditions:
        due.setdefault(max((place.get(name, -1) for name in condition.names), default=-1), []).append(condition)
    values, tries = dict(given), iter(range(_MAX_TRIES))

    def to_blame(index: int) -> set[str] | None:
        """None once the variables from `index` on have their values."""
        if index == len(variables):
            return None
        name, candidates, follows = variables[index]
        blamed = set(follows)
        for candidate, _ in zip(candidates(values), tries, strict=False):
            values[name] = candidate
            broken = next((each for each in due.get(index, ()) if not each.holds(values)), None)
            culprits = set(broken.names) if broken else to_blame(index + 1)
            if culprits is None or name not in culprits:
                return culprits
            blamed |= culprits
        return blamed

    return values if all(each.holds(values) for each in due.get(-1, ())) and to_blame(0) is None else None

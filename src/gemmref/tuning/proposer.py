"""Chooses what to try next on one shape. It knows no device, so that recorded times can drive it too."""

import heapq
import itertools
import math
import random
from collections.abc import Callable, Iterator, Mapping

from gemmref.core.config import Config, ConfigSpace
from gemmref.tuning import tpe
from gemmref.tuning.task import Candidate

_RANDOM_START = 12  # measurements of a strategy before any is learnt from
_SHARES = (0.55, 0.35, 0.1)  # of neighbours, TPE and random draws
_LEADERS = 8  # whose neighbours are tried
_TRADE = 2  # how far a trade counts, in steps of one parameter
_DRAWS = 400
_SMALL_SPACE = 4096  # may be listed
_LEAST_WEIGHT = 0.01  # of a strategy, where the leading one has 1


class Proposer:
    def __init__(
        self,
        spaces: Mapping[str, ConfigSpace],
        runs: Callable[[Candidate], bool],
        taken: set[Candidate],
        rng: random.Random,
    ) -> None:
        """`runs` says whether the shape takes a candidate. `taken` is shared with the other shapes' proposers."""
        self._open, self._runs, self._taken, self._rng = dict(spaces), runs, taken, rng
        self._costs: dict[str, dict[Config, float]] = {spec: {} for spec in spaces}
        self._refused: set[Candidate] = set()

    def tell(self, candidate: Candidate, cost: float) -> None:
        """The cost of a failed candidate is infinite."""
        if candidate.spec in self._costs:
            self._costs[candidate.spec][candidate.config] = cost

    def ask(self) -> Candidate | None:
        """A candidate that runs and was never proposed before; None once no more can be found."""
        while self._open:
            spec = self._strategy()
            space, costs = self._open[spec], self._costs[spec]
            ways = [self._neighbours(space, costs), self._modelled(space, costs), self._random(space)]
            first = self._rng.choices(ways, _SHARES)[0] if len(costs) >= _RANDOM_START else ways[-1]
            for config in itertools.chain(first, ways[0], ways[-1]):
                if self._is_new(candidate := Candidate(spec, config), space):
                    self._taken.add(candidate)
                    return candidate
            del self._open[spec]
        return None

    def _is_new(self, candidate: Candidate, space: ConfigSpace) -> bool:
        if candidate in self._taken or candidate in self._refused or space.conflict(space.settings(candidate.config)):
            return False
        if not self._runs(candidate):
            self._refused.add(candidate)
            return False
        return True

    def _strategy(self) -> str:
        """The more often a strategy has been tried, the more it counts that it is behind."""
        bests = {spec: min(costs.values(), default=math.inf) for spec, costs in self._costs.items()}
        leader = min(bests.values())

        def weight(spec: str) -> float:
            if bests[spec] == leader or not self._costs[spec]:
                return 1.0
            return max(_LEAST_WEIGHT, math.pow(leader / bests[spec], min(1 + len(self._costs[spec]) / 15, 6)))

        return self._rng.choices(list(self._open), [weight(spec) for spec in self._open])[0]

    def _neighbours(self, space: ConfigSpace, costs: Mapping[Config, float]) -> Iterator[Config]:
        for leader in heapq.nsmallest(_LEADERS, costs, key=costs.__getitem__):
            yield from self._around(space, leader)

    def _around(self, space: ConfigSpace, config: Config) -> Iterator[Config]:
        """One parameter changed, or one traded against another, as sizes that share a limit are. Small moves first."""
        settings = space.settings(config)
        moves: list[tuple[float, dict[str, int]]] = []
        steps: dict[int, list[dict[str, int]]] = {-1: [], 1: []}
        for parameter in space.parameters:
            values = sorted({*parameter.candidates, settings[parameter.name]})
            here = values.index(settings[parameter.name])
            for at, value in enumerate(values):
                moves.append((abs(at - here), {parameter.name: value}))
                steps.get(at - here, []).append({parameter.name: value})
        moves += [(_TRADE, up | down) for up in steps[1] for down in steps[-1] if up.keys() != down.keys()]
        for _, change in sorted(moves, key=lambda move: move[0] + 1.5 * self._rng.random()):
            yield space.config(**settings | change)

    def _modelled(self, space: ConfigSpace, costs: Mapping[Config, float]) -> Iterator[Config]:
        suggestion = tpe.suggest(space, costs, self._rng)
        yield suggestion
        yield from self._around(space, suggestion)

    def _random(self, space: ConfigSpace) -> Iterator[Config]:
        for _ in range(min(_DRAWS, space.size)):
            yield space.config(**{p.name: self._rng.choice(p.candidates) for p in space.parameters})
        if space.size <= _SMALL_SPACE:
            yield from every_config(space)


def every_config(space: ConfigSpace) -> Iterator[Config]:
    """Those with a conflict included."""
    for values in itertools.product(*(parameter.candidates for parameter in space.parameters)):
        yield space.config(**dict(zip(space.names, values, strict=True)))

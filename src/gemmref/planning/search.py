"""The layers that look for a kernel's paths: by its own conditions and numbers, and by sampling.

They depend on the seed and the subject alone. What they may cost is estimated from the sizes, never timed.
"""

import itertools
import math
import random
from collections.abc import Iterable, Iterator
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from gemmref.core.case import Fence, Inputs, Leftover, Mode
from gemmref.core.dtypes import DType
from gemmref.core.problem import PADDED, Placement, Problem, Shape, ceil_div, round_up
from gemmref.planning.conditions import Conditions
from gemmref.planning.paths import Path, Paths, find_paths
from gemmref.planning.template import EXACT_SCALARS, GENERIC, SUMMABLE, Template
from gemmref.subjects.subject import Tile

_MODEL_DATA = (
    *(Inputs.HOLES, Inputs.SPARSE, Inputs.ZERO_A, Inputs.ZERO_B, Inputs.ZERO_C),
    *(Inputs.NEGATIVE, Inputs.RECTIFIED, Inputs.REPEATED, Inputs.OUTLIER),
)
_ANY_DATA = (Inputs.EXACT, Inputs.HOLES, Inputs.MANTISSA, Inputs.NONFINITE, Inputs.RANDOM, *_MODEL_DATA)
_LONGEST_RANDOM_SUM = 4099  # a longer sum in half stalls, which the scaled error does not model
_ALIGNED_PADS = {"a": Placement(16, 32, 64), "b": Placement(32, 16, 48), "c": Placement(48, 64, 16)}
# What a thorough search may cost, in the milliseconds of `_cost`.
_PATHS, _SAMPLED, _LARGEST_CASE, _LARGEST_PATH, _SIMULATED = 1200, 500, 40, 400, 2500

_SIMULATED_ESSENTIALS, _CHEAP_SIMULATION = 12_000, 80

_read = lru_cache(maxsize=16)(Conditions)


class SearchedLayers:
    def __init__(self, tile: Tile, dtype: DType, source: str, effort: float, seed: str) -> None:
        """`effort` is 1 for a thorough search."""
        self._tile, self._dtype, self._source, self._effort, self._seed = tile, dtype, source, effort, seed

    def _rng(self, layer: str) -> random.Random:
        return random.Random(f"{self._seed}/{layer}")

    def _cost(self, m: Any, n: Any, k: Any, batch: Any) -> Any:
        """Roughly the milliseconds that a plain kernel and the reference take on a small CPU. Arrays work too."""
        tile = Tile(*(min(size, 32) for size in self._tile))
        products = 1.0 * round_up(m, tile.m) * round_up(n, tile.n) * round_up(k, tile.k)
        return 1 + batch * (products / 2e6 + (1.0 * m * k + k * n + 3.0 * m * n) / 1e5)

    def _simulation_cost(self, shape: Shape, end_groups: bool) -> float:
        """Likewise under Oclgrind. In a kernel with barriers, the work-items past the edges work too."""
        m, n, k = self._tile
        groups = min(ceil_div(shape.m, m) * ceil_div(shape.n, n) * shape.batch, 2 if end_groups else math.inf)
        busy, idle = (
            min(shape.m, m) * min(shape.n, n),
            min(m * n, 256) * (not self._source or "barrier" in self._source),
        )
        return 5 + groups * max(busy, idle) * (round_up(shape.k, min(k, 16)) + 8) / 400

    def _within(self, milliseconds: float, templates: Iterable[Template]) -> Iterator[Template]:
        left = milliseconds * self._effort
        for template in templates:
            if left <= 0:
                return
            left -= self._cost(*template.problem.shape)
            yield template

    def _dressed(self, problem: Problem, rng: random.Random, inputs: Inputs | None = None) -> Template:
        """With data, and whatever else no condition on the problem can see."""
        inputs = inputs or rng.choice(_ANY_DATA if self._dtype.is_float else (Inputs.EXACT, Inputs.RANDOM))
        if inputs is Inputs.RANDOM and problem.shape.k > _LONGEST_RANDOM_SUM:
            inputs = Inputs.EXACT
        leftover = rng.choice(list(Leftover)) if problem.beta == 0 and self._dtype.is_float else Leftover.NAN
        fence = Fence.START if rng.random() < 0.2 else Fence.END
        return Template(problem, inputs, leftover=leftover, fence=fence)

    def _varied(self, shape: Shape, rng: random.Random, inputs: Inputs | None = None) -> Template:
        alpha, beta = rng.choice(EXACT_SCALARS)
        places = rng.choice(({}, {}, PADDED, _ALIGNED_PADS))
        return self._dressed(Problem(shape, self._dtype, alpha, beta, **places), rng, inputs)

    def guard_pages(self) -> Iterator[Template]:
        """Each axis ragged in turn, with the operands against a guard page at their ends and then at their starts."""
        whole = Shape(*(round_up(size, 64) for size in self._tile))
        ragged = [whole._replace(**{axis: getattr(whole, axis) + step}) for axis in "mnk" for step in (1, -2)]
        ragged += [Shape(whole.m + 2, whole.n + 2, whole.k + 3), Shape(2, 2, 3), Shape(2, 6, 5, 3)]
        for shape in (whole, *ragged, whole._replace(m=1), whole._replace(n=1), whole._replace(k=1)):
            yield Template(Problem(shape, self._dtype, **SUMMABLE), flush=True)
        for shape in (whole, *ragged[-3:]):
            yield Template(Problem(shape, self._dtype, **SUMMABLE), fence=Fence.START)

    def data(self) -> Iterator[Template]:
        """Data as models have it, what the result's memory held before, and A and B as one buffer."""
        rng, (m, n, k) = self._rng("data"), self._tile
        shapes = [Shape(2 * m + 3, 2 * n + 5, 4 * k + 7, 2), Shape(*(round_up(size, 128) for size in self._tile))]
        shapes += [Shape(1, 150, 260), Shape(140, 1, 300), Shape(9, 11, 1100), Shape(70, 90, 5, 3)]
        for shape in shapes[: math.ceil(len(shapes) * self._effort)]:
            for inputs, scalars in itertools.product((*_MODEL_DATA, Inputs.HOLES), ({}, SUMMABLE)):
                if scalars or inputs is not Inputs.ZERO_C:
                    yield Template(Problem(shape, self._dtype, **scalars), inputs)
                shape = shape._replace(k=shape.k + k * (inputs is Inputs.HOLES))  # another shape has other holes
            for leftover in (Leftover.ZEROS, Leftover.NUMBERS):
                yield Template(Problem(shape, self._dtype, rng.choice((1.0, -0.5))), leftover=leftover)
            yield Template(Problem(shape, self._dtype), mode=Mode.REPEAT)
        for size in (2 * m + 3, round_up(m, 128), 5, 260)[: math.ceil(4 * self._effort)]:
            square = Problem(Shape(size, size, size), self._dtype, one_buffer=True)
            yield Template(square)
            yield Template(square.but(**SUMMABLE, a=PADDED["a"], b=PADDED["a"]))
            yield Template(square.but(shape=Shape(size + m + 1, size, size)))
            if self._effort >= 1:  # a transpose is another program
                yield Template(square.but(shape=Shape(size, size, k + 3), transposed="a"))
                for rows, columns in ((size, size), (size // 2 + 1, size), (size, size // 2 + 1)):
                    yield Template(square.but(shape=Shape(rows, columns, k + 3), transposed="b"))
                yield Template(square.but(shape=Shape(size // 2 + 1, size, size)))

    def combinations(self) -> Iterator[Template]:
        """Classes of M, N, K and batch, crossed, aligned and ragged. Two large axes are cheap beside a tiny one."""
        rng = self._rng("combinations")

        def classes(tile: int, aligned: bool) -> tuple[int, ...]:
            if aligned:
                return (
                    1,
                    rng.choice((2, 4, 8)),
                    tile * rng.choice((1, 2)),
                    rng.choice((128, 256, 512)),
                    1024 << rng.randrange(2),
                )
            return (
                1,
                rng.randint(2, 7),
                tile + rng.randint(-3, 9) | 1,
                rng.randint(130, 600) | 1,
                rng.randint(1025, 2600) | 1,
            )

        for picks, aligned in itertools.product(itertools.product(range(5), repeat=3), (False, True)):
            m, n, k = (max(classes(tile, aligned)[pick], 1) for tile, pick in zip(self._tile, picks, strict=True))
            batches = [batch for batch in (1, 1, 2, 5, 19, 130) if self._cost(m, n, k, batch) <= 3] or [1]
            shape = Shape(m, n, k, rng.choice(batches))
            if self._cost(*shape) <= _LARGEST_CASE * max(self._effort, 0.5) and rng.random() < self._effort:
                yield self._varied(shape, rng, Inputs.EXACT)

    @cached_property
    def _sizes(self) -> list[int]:
        """Both sides of the kernel's numbers, of their roots where they may bound a product, and of a few tiles."""
        numbers = {number for number in _read(self._source).numbers if number <= 2**26}
        numbers |= {
            root for number in numbers if number >= 256 for root in (math.isqrt(number), round(number ** (1 / 3)))
        }
        numbers |= _read(self._source).thresholds
        numbers |= {size * count for size in self._tile for count in (1, 2, 3, 4)}
        return sorted({size for number in numbers for size in (number - 1, number, number + 1) if 0 < size < 2**17})

    def _find_paths(self, rng: random.Random) -> Paths:
        pool = int(24_000 * min(max(self._effort, 0.05), 1))
        generator, largest = np.random.default_rng(rng.getrandbits(64)), _LARGEST_PATH * self._effort + 3
        return find_paths(_read(self._source), self._sizes, self._dtype, self._cost, largest, pool, generator)

    @cached_property
    def _paths(self) -> Paths:
        return self._find_paths(self._rng("pool"))

    def _through(self, paths: list[Path], rng: random.Random) -> Iterator[Template]:
        """Each path once on exact data, and then round after round with other sizes and data."""
        for turn in range(max(map(len, paths), default=0)):
            for problem in (path[turn] for path in paths if turn < len(path)):
                template = self._dressed(problem, rng, Inputs.EXACT if turn < 2 else None)
                yield template._replace(fence=Fence.END, flush=True) if turn == 1 else template

    def paths(self) -> Iterator[Template]:
        return self._within(_PATHS, self._through(self._paths.every, self._rng("paths")))

    def _samples(self, rng: random.Random) -> Iterator[Template]:
        def size() -> int:
            return rng.choice(self._sizes) if rng.random() < 0.5 else round(2 ** rng.uniform(0, 12))

        for _ in range(20_000):
            shape = Shape(size(), size(), size(), 1 if rng.random() < 0.7 else size())
            if self._cost(*shape) <= 1 + rng.expovariate(1 / 5):
                template = self._varied(shape, rng)
                if template.inputs in (Inputs.RANDOM, Inputs.MANTISSA) and template.problem.beta:
                    template = template._replace(problem=template.problem.but(**GENERIC))
                yield template._replace(flush=rng.random() < 0.3)

    def sampled(self) -> Iterator[Template]:
        return self._within(_SAMPLED, self._samples(self._rng("sampled")))

    def _simulated(self, problems: Iterable[Problem], milliseconds: float = _SIMULATED) -> Iterator[Template]:
        """Past a few work-groups only the first and the last run, so that large M and N cost nothing."""
        left = milliseconds * self._effort
        for problem in problems:
            whole, ends = (self._simulation_cost(problem.shape, end_groups) for end_groups in (False, True))
            end_groups = whole > max(2 * ends, _CHEAP_SIMULATION)
            if (cost := ends if end_groups else whole) <= left and problem.shape.elements < 2**21:
                left -= cost
                yield Template(problem, mode=Mode.SANITIZED, end_groups=end_groups)

    def sanitizer(self) -> Iterator[Template]:
        """A second work-group along each axis, vectors, and each path at its cheapest."""
        m, n, _ = self._tile
        shapes = [Shape(m + 1, 2, 2), Shape(2, n + 1, 2), Shape(301, 299, 3, 2)]
        vectors = [Shape(3, 1, 131), Shape(1, 3, 131)]
        aligned = [Shape(4, 272, 4), Shape(272, 4, 4), Shape(4, 4, 272)]  # where kernels cast pointers to vectors
        general = [Problem(shape, self._dtype, **SUMMABLE) for shape in (*shapes, *vectors, *aligned)]
        paths, essential = self._paths
        firsts = [path[0] for path in paths[:essential]]
        others = (path[turn] for turn in range(3) for path in paths if turn < len(path) and path[turn] not in firsts)
        yield from self._simulated([*general, *others])
        yield from self._simulated(firsts, _SIMULATED_ESSENTIALS * min(self._effort, 1))

    def further(self, turn: int) -> Iterator[Template]:
        """Another search of the same size as the first, with other draws."""
        rng = self._rng(f"further {turn}")
        paths = self._find_paths(rng).every
        yield from self._within(_PATHS, self._through(paths, rng))
        yield from self._within(_SAMPLED * min(turn, 8), self._samples(rng))
        yield from self._simulated(rng.choice(path) for path in rng.sample(paths, len(paths)))

"""Moves a problem to the nearest one that a manifest's kernel takes."""

import itertools
import math
from collections.abc import Collection, Iterator, Sequence

from gemmref.core.problem import DENSE, MAX_SIZE, OPERANDS, Operand, Placement, Problem, Shape, round_up
from gemmref.subjects.manifest.expressions import Expression, Values
from gemmref.subjects.manifest.names import SCALARS, SIZES, placement_names, values_of
from gemmref.subjects.manifest.operands import Operands
from gemmref.subjects.manifest.schema import Manifest
from gemmref.subjects.manifest.search import Variable, search

_NEARBY = 64
_POWERS = [2**power for power in range(31)]


class Fitter:
    def __init__(
        self, manifest: Manifest, operands: Operands, taken: Collection[str], conditions: Sequence[Expression]
    ) -> None:
        """`taken` are the names that reach the kernel, as arguments or through its range."""
        self._manifest, self._encodings, self._conditions = manifest, operands, conditions
        # A size that only a condition names, as in `m == n`, reaches the kernel through another.
        self.varied = {*taken, *(name for each in conditions for name in each.names if name in ("m", "n", "k"))}
        if "batch" not in self.varied:
            self.varied -= {f"stride_{operand}" for operand in OPERANDS}
        self._places_d = operands.places_d

    def fit(self, problem: Problem, defines: Values) -> Problem | None:
        problem = self._encodings.apply(self._restrict(problem), defines)
        values = values_of(problem) | dict(defines)
        if all(condition.holds(values) for condition in self._conditions):
            return problem
        found = search(self._variables(problem, defines), self._conditions, values)
        if found is None:
            return None
        dense = self._dense(problem, found)
        places = {operand: _placement(dense, operand, found) for operand in self._operands}
        return dense.but(alpha=float(found["alpha"]), beta=float(found["beta"]), **places)

    @property
    def _operands(self) -> tuple[Operand, ...]:
        return OPERANDS if self._places_d else OPERANDS[:3]

    def _restrict(self, problem: Problem) -> Problem:
        """Without anything that the kernel cannot be told."""
        manifest, varied = self._manifest, self.varied
        places: dict[str, Placement | None] = {"d": None}
        for operand in self._operands:
            pads = zip(placement_names(operand), problem.placement(operand), strict=True)
            places[operand] = Placement(*(pad * (name in varied) for name, pad in pads))
        can_share = [x for x in ("abc" if self._places_d else "ab") if f"stride_{x}" in varied]
        return problem.but(
            shape=Shape(*(size if name in varied else 1 for name, size in problem.shape._asdict().items())),
            alpha=problem.alpha if "alpha" in varied else 1.0 if manifest.alpha is None else manifest.alpha,
            beta=problem.beta if "beta" in varied else float(manifest.bias) if manifest.beta is None else manifest.beta,
            bias=manifest.bias,
            activation=self._encodings.activation,
            transposed=manifest.transposed,
            shared="".join(x for x in "abc" if x in manifest.shared or (x in problem.shared and x in can_share)),
            **places,
        )

    def _dense(self, problem: Problem, values: Values) -> Problem:
        """At the sizes chosen so far, without padding."""
        shape = Shape(*(values[size] for size in SIZES))
        return self._encodings.apply(problem.but(shape=shape, **dict.fromkeys(self._operands, DENSE)), values)

    def _variables(self, problem: Problem, defines: Values) -> list[Variable]:
        numbers = {number for each in self._conditions for number in each.numbers}
        numbers |= {defines[name] for each in self._conditions for name in each.names if name in defines}
        constants = {number for number in numbers if isinstance(number, int) and number > 0}
        constants |= {x * y for x, y in itertools.product(constants, repeat=2)} | {math.lcm(*constants)}

        def near(name: str, wanted: int, least: int, values: Values) -> Iterator[int]:
            yield wanted
            if name in self.varied:
                others = {values[x] for each in self._conditions if name in each.names for x in each.names}
                yield from _alternatives(wanted, least, constants, {x for x in others if isinstance(x, int)})

        def scalar(name: str) -> Variable:
            others = (1.0, 0.0, -1.0, *numbers) if name in self.varied else ()
            return Variable(name, lambda _: (getattr(problem, name), *others))

        def size(name: str) -> Variable:
            return Variable(name, lambda values: near(name, getattr(problem.shape, name), 1, values))

        def placement(operand: Operand) -> list[Variable]:
            (offset, ld, stride), pads = placement_names(operand), problem.placement(operand)
            rows, columns = self._encodings.sizes_behind(operand)

            def lds(values: Values) -> Iterator[int]:
                dense = self._dense(problem, values).layout(operand).ld
                return near(ld, dense + pads.row_pad, dense, values) if is_free(operand) else iter([dense])

            def strides(values: Values) -> Iterator[int]:
                dense = self._dense(problem, values).layout(operand).rows * values[ld] * (operand not in problem.shared)
                has_gaps = is_free(operand) and operand not in problem.shared
                return near(stride, dense + pads.batch_pad, dense, values) if has_gaps else iter([dense])

            return [
                Variable(offset, lambda values: near(offset, pads.offset, 0, values)),
                Variable(ld, lds, columns),
                Variable(stride, strides, (*rows, ld)),
            ]

        def is_free(operand: Operand) -> bool:
            return not (problem.encoding(operand).image or (operand == "c" and problem.bias))

        return [*map(scalar, SCALARS), *map(size, SIZES), *(x for each in self._operands for x in placement(each))]


def _placement(dense: Problem, operand: Operand, values: Values) -> Placement:
    (offset, ld, stride), layout = (values[name] for name in placement_names(operand)), dense.layout(operand)
    return Placement(offset, ld - layout.ld, 0 if operand in dense.shared else stride - layout.rows * ld)


def _alternatives(wanted: int, least: int, constants: set[int], others: set[int]) -> Iterator[int]:
    """Larger values first, so that padding stays padding and a long axis stays long."""
    yield from range(wanted + 1, wanted + _NEARBY)
    hints = {*_POWERS, *others, *constants, *range(_NEARBY), least}
    hints |= {round_up(wanted, step) + extra for step in (*constants, *_POWERS) for extra in (0, 1)}
    for value, step in itertools.product(constants | others, constants):
        hints |= {value - 1, value + 1, value * step, value // step, (value - 1) // step * step, round_up(value, step)}
    allowed = [hint for hint in hints if least <= hint <= max(MAX_SIZE, 2 * wanted)]
    # A value far above is a worse stand-in than one below.
    yield from sorted(allowed, key=lambda hint: (hint > 2 * wanted + 1024, hint < wanted, abs(hint - wanted)))

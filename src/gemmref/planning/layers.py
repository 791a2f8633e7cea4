"""The layers of the oracle that are fixed lists of problems around a kernel's tile."""

import itertools
import random
from collections.abc import Iterator
from typing import Any

from gemmref.core.case import Inputs, Mode
from gemmref.core.dtypes import Arithmetic, DType
from gemmref.core.problem import PADDED, Activation, Function, Placement, Planes, Problem, Shape, round_up
from gemmref.datasets.shipped import shipped_shapes
from gemmref.planning.template import EXACT_SCALARS, GENERIC, SUMMABLE, Template
from gemmref.subjects.checkable import Tier
from gemmref.subjects.subject import Tile

_LONG = 70_001  # past 16 bits
_UNSEEN_TILE = 64  # a thorough check covers tiles up to this size, whatever the subject says of its own
_ACTIVATIONS = {
    Function.BOUNDED_RELU: (2.0, 0.0),
    Function.LU_BOUNDED_RELU: (2.0, -0.5),
    Function.LEAKY_RELU: (0.1, 0.0),
    Function.LINEAR: (1.5, -0.3),
    Function.TANH: (1.7, 0.6),
    Function.ELU: (0.8, 0.0),
}


def _short(value: float) -> float:
    return float(f"{value:.1e}")


def _residues(size: int, every: bool) -> list[int]:
    """Of a large tile, the quick tier takes those near its ends and near powers of two."""
    near = {2**power + step for power in range(size.bit_length()) for step in (-1, 0, 1)}
    return [r for r in range(size) if every or size <= 32 or r <= 8 or r >= size - 2 or r in near]


def whole_and_ragged(tile: Tile, thorough: bool = False) -> tuple[Shape, Shape]:
    """Several tiles on each axis, all sizes different, and enough elements for the statistical checks."""
    m, n, k = (size * max(2, -(-least // size)) for size, least in zip(tile, (24, 32, 40), strict=True))
    steps = Tile(*(_UNSEEN_TILE if thorough and _UNSEEN_TILE % size == 0 else size for size in tile))
    m, n, k = map(round_up, (m, n, k), steps)
    n += steps.n * (n == m)
    whole = Shape(m, n, k + 2 * steps.k * (k in (m, n)), 2)
    k = whole.k if thorough else k
    return whole, Shape(m - tile.m + 1 + 2 * (tile.m > 3), n - 1, k + 3, 3 if m * n < 4096 else 2)


class FixedLayers:
    def __init__(self, tile: Tile, dtype: DType, arithmetic: Arithmetic, tier: Tier, thorough: bool) -> None:
        self.tile, self.dtype, self.arithmetic, self.tier, self.thorough = tile, dtype, arithmetic, tier, thorough
        self.whole, self.ragged = whole_and_ragged(tile, thorough)

    def _template(self, shape: Shape, inputs: Inputs = Inputs.EXACT, mode: Mode = Mode.ONCE, **fields: Any) -> Template:
        return Template(Problem(shape, self.dtype, **fields), inputs, mode)

    def _placed(self, shape: Shape, operand: str, place: Placement) -> Template:
        fields: dict[str, Any] = {**SUMMABLE, operand: place}
        return self._template(shape, **fields)

    def _varied(self, shapes: list[Shape]) -> Iterator[Template]:
        """Exact cases whose scalars and placement change from one to the next."""
        for index, shape in enumerate(shapes):
            alpha, beta = EXACT_SCALARS[index % len(EXACT_SCALARS)]
            yield self._template(shape, alpha=alpha, beta=beta, **(PADDED if index % 2 else {}))

    def edges(self) -> Iterator[Template]:
        """Every residue of each axis modulo the tile, and each axis at 1, one short of a tile, and a tile exactly."""
        tile, rng = self.tile, random.Random(0)
        spans = Tile(*(round_up(_UNSEEN_TILE, size) for size in tile)) if self.thorough else tile
        residues = [_residues(size, self.thorough or self.tier == "full") for size in spans]
        count = max(map(len, residues))
        axes = [rng.sample(list(itertools.islice(itertools.cycle(each), count)), count) for each in residues]
        shapes = [Shape(1, 1, 1), Shape(*tile), Shape(*(max(size - 1, 1) for size in tile)), Shape(*tile, batch=2)]
        for index, (m, n, k) in enumerate(zip(*axes, strict=True)):
            shapes.append(Shape(spans.m + m, spans.n + n, spans.k * (1 + index % 3) + k, 1 + (index % 3 == 2)))
        if self.thorough:  # below one tile, where a kernel may take another path
            shapes += [Shape(size, 17 - size, 1 + 5 * size % 16) for size in range(1, 17)]
        for base in (self.whole, self.ragged):
            shapes += [base, base._replace(m=1), base._replace(n=1), base._replace(k=1)]
        shapes += [self.whole._replace(**{axis: getattr(self.ragged, axis)}) for axis in ("m", "n", "k")]
        yield from self._varied(shapes)
        yield self._template(self.ragged._replace(n=1), **SUMMABLE)  # rows of a narrow type share their words
        yield self._template(self.whole, **SUMMABLE, **PADDED)
        yield self._template(self.ragged, Inputs.RANDOM, **GENERIC, **PADDED)
        yield self._template(self.whole, Inputs.RANDOM)

    def scaled_error(self) -> Iterator[Template]:
        for k in (16, 64, 257, 1024, 4099):
            yield self._template(Shape(48, 64, k), Inputs.RANDOM)
            yield self._template(Shape(35, 37, k, 2), Inputs.RANDOM, **GENERIC)
        if self.thorough:
            yield self._template(Shape(256, 272, 288), Inputs.RANDOM, **GENERIC)
            if self.arithmetic.accumulator is not DType.F16:  # so long a sum in half stalls, which z does not model
                yield self._template(Shape(16, 17, 33_001), Inputs.RANDOM)

    def scalars(self) -> Iterator[Template]:
        for shape, alpha, beta in itertools.product((self.whole, self.ragged), (0, 1, -1, 0.37), (0, 1, -1, -1.7)):
            exact = alpha != 0.37 and beta != -1.7
            yield self._template(shape, Inputs.EXACT if exact else Inputs.RANDOM, alpha=float(alpha), beta=float(beta))
        for axis, beta in (("k", 0.0), ("k", 2.0), ("m", 2.0), ("n", 2.0), ("batch", 2.0)):
            yield self._template(self.ragged._replace(**{axis: 0}), beta=beta)

    def probes(self) -> Iterator[Template]:
        if not self.dtype.is_float:
            yield self._template(self.ragged, Inputs.POSITIVE, beta=1.0)
            return
        yield from self._mantissa_probes()
        storage, sums = self.dtype.float_format, self.arithmetic.accumulator.float_format
        even, odd = self.whole._replace(k=self.whole.k // 2 * 2), self.ragged._replace(k=self.ragged.k | 1)
        for shape, beta in ((even, 0.0), (odd, 1.0)):
            for kind in (Inputs.HUGE, Inputs.TINY, Inputs.LOPSIDED, Inputs.CANCELLING, Inputs.NONFINITE):
                yield self._template(shape, kind, beta=beta)
            if not self.arithmetic.flushes_subnormals or storage.min_exponent > sums.min_exponent:
                yield self._template(shape, Inputs.SUBNORMAL, beta=beta)
        yield self._template(self.ragged, Inputs.NONFINITE, **SUMMABLE, **PADDED)
        yield self._template(self.ragged, Inputs.NONFINITE, alpha=0.0, beta=2.0)
        yield self._template(Shape(5, 7, 4100), Inputs.POSITIVE)
        yield self._template(Shape(5, 7, 20_000), Inputs.POSITIVE)
        # Results too large to store must become Inf. A stored product may overflow where the result would not.
        if storage.max_exponent < sums.max_exponent and not self.arithmetic.stored_product:
            yield self._template(self.ragged, Inputs.HUGE, alpha=2048.0)

    def _mantissa_probes(self) -> Iterator[Template]:
        """With one product in each sum, any few bits that an operand or a scalar loses show at any K."""
        storage, sums = self.dtype.float_format, self.arithmetic.accumulator.float_format
        scalar = (self.arithmetic.scalar or self.arithmetic.accumulator).float_format
        # As far from 1 as the types let a scalar be while its term still counts, and as near as they can tell.
        exponent = max(scalar.min_exponent * 3 // 4, min(storage.min_exponent * 3 // 4, -30))
        tiny, huge = (_short(1.4 * 2.0**power) for power in (exponent, min(-exponent, storage.max_exponent * 5 // 4)))
        above, below = (1 + sign * 2.0 ** (3 - min(scalar.precision, sums.precision)) for sign in (1, -1))
        pairs = [(1, 0), (1, 1), (0, 1 / 3), (1 / 3, -0.9), (above, 0), (below, 0), (0, above), (1, below)]
        pairs += [(tiny, 0), (tiny, 1), (1, tiny), (0, tiny), (-tiny, -tiny), (huge, huge)]
        for alpha, beta in pairs:
            yield self._template(self.ragged._replace(k=3), Inputs.MANTISSA, alpha=float(alpha), beta=float(beta))
        for alpha, beta in [(1.0, 0.0), (above, tiny), *[(tiny, tiny), (1 / 3, above)] * self.thorough]:
            yield self._template(self.whole, Inputs.MANTISSA, alpha=alpha, beta=beta)
        if self.thorough:
            for shape in (Shape(17, 19, 4099), Shape(5, 7, _LONG), Shape(513, 520, 16), Shape(256, 256, 256)):
                yield self._template(shape, Inputs.MANTISSA)

    def memory(self) -> Iterator[Template]:
        """Each offset, leading dimension and stride alone, unaligned and aligned."""
        for operand, field, (shape, pad) in itertools.product(
            "abc", Placement._fields, ((self.whole, 1), (self.ragged, 16))
        ):
            yield self._placed(shape, operand, Placement(**{field: pad}))
        yield self._template(
            self.whole, **SUMMABLE, a=Placement(16, 32, 64), b=Placement(32, 16, 48), c=Placement(48, 64, 16)
        )
        yield self._template(self.ragged, **SUMMABLE, **PADDED, d=Placement(2, 1, 11))
        for shared in ("a", "b", "c", "ab"):
            yield self._template(self.ragged, **SUMMABLE, shared=shared)
        # Indices past 24 bits, where a float or mad24 fails; in the full tier past 2**31 elements and 2**32 bytes.
        for reach, operand in itertools.product((2**24, 2**30, 2**31) if self.tier == "full" else (2**24,), "abc"):
            yield self._placed(Shape(5, 5, 5), operand, Placement(row_pad=reach // 4 + 2))
            yield self._placed(Shape(5, 6, 7, 3), operand, Placement(batch_pad=reach // 2 + 1))
        for operand in "abc":  # the arguments themselves past 24 bits
            yield self._placed(Shape(5, 6, 7), operand, Placement(offset=2**24 + 1))
            yield self._placed(Shape(2, 2, 2, 2), operand, Placement(row_pad=2**24 + 1, batch_pad=1))

    def repeat(self) -> Iterator[Template]:
        yield self._template(self.ragged, Inputs.RANDOM, Mode.REPEAT, **GENERIC)
        yield self._template(self.whole._replace(k=8 * self.whole.k), Inputs.RANDOM, Mode.REPEAT)

    def shapes(self) -> Iterator[Template]:
        """Powers of two and their neighbours, and sizes at which a library may change its path."""
        sizes = [2**power + step for power in range(5, 13 if self.tier == "full" else 11) for step in (-1, 0, 1)]
        shapes = [Shape(9, 11, 13)._replace(**{axis: size}) for size in sizes for axis in ("m", "n", "k")]
        shapes += [
            *shipped_shapes("edge"),
            Shape(3, 5, 7, 261),
            Shape(256, 256, 256),
            Shape(300, 290, 270),
            Shape(520, 530, 40),
        ]
        if self.thorough:  # each pair of powers of two on each pair of axes
            shapes += [Shape(16 << i, 16 << j, 16 << (i + j) % 5) for i, j in itertools.product(range(5), repeat=2)]
        if self.tier == "full":
            shapes += [Shape(1024, 1024, 1024), Shape(1153, 1151, 1155), Shape(4100, 4099, 3)]
        if self.tier == "full" and self.thorough:  # M * N * K past 2**31, and dense operands past 2**24
            shapes += [Shape(1300, 1292, 1290), Shape(4100, 3, 4099), Shape(3, 4100, 4099)]
        yield from self._varied(shapes)

    def long_axes(self) -> Iterator[Template]:
        lengths = (_LONG, 16 * _LONG) if self.tier == "full" else (_LONG,)
        if not self.dtype.is_float:  # their sums would saturate or overflow
            lengths = (4099,)
        for length, axis in itertools.product(lengths, Shape._fields):
            yield self._template(Shape(3, 2, 5)._replace(**{axis: length}), **SUMMABLE)
        if self.thorough and self.dtype.is_float:  # more than 65536 work-groups of 16
            yield self._template(Shape(16 * _LONG, 1, 2), **SUMMABLE)
            yield self._template(Shape(1, 16 * _LONG, 2), **SUMMABLE)

    def sanitizer(self) -> Iterator[Template]:
        """Kept small, since Oclgrind interprets every instruction."""
        m, n, k = self.tile
        edge = Shape(m + 1, n + 1, 2 * k + 1) if m * n <= 256 else Shape(17, 19, min(2 * k, 64) + 1)
        yield self._template(edge, mode=Mode.SANITIZED, **SUMMABLE)
        yield self._template(Shape(1, 1, 1), mode=Mode.SANITIZED)
        yield self._template(Shape(3, 5, min(3 * k, 70), 2), mode=Mode.SANITIZED, **SUMMABLE, **PADDED)
        if not self.thorough:
            yield self._template(Shape(min(m, 32), min(n, 32), min(2 * k, 64)), mode=Mode.SANITIZED)
            return
        # One whole tile, for a path without guards; and, where it is cheap, many steps along K.
        yield self._template(Shape(min(m, 128), min(n, 128), min(2 * k, 64)), mode=Mode.SANITIZED)
        if m * n <= 1024:
            yield self._template(Shape(2, 3, 2 * _UNSEEN_TILE + 3), mode=Mode.SANITIZED)
            yield self._template(Shape(m + 1, n + 1, 3), mode=Mode.SANITIZED, **SUMMABLE)

    def operands(self) -> Iterator[Template]:
        """Bias, transposes and planes. Each but the bias is a program of its own."""
        planar = self.ragged._replace(m=35)
        for shape in (self.ragged, self.whole):
            yield self._template(shape, **SUMMABLE, bias=True, **PADDED)
            for transposed in ("a", "b", "ab", "abc"):
                yield self._template(
                    shape, **SUMMABLE, transposed=transposed, **(PADDED if shape == self.ragged else {})
                )
        for planes in (Planes(5, 3, 0), Planes(7, 0, 9), Planes(5, 64, 13)):
            yield self._template(planar, **SUMMABLE, planes=planes, bias=True, **PADDED)

    def activation(self, function: Function) -> Iterator[Template]:
        activation = Activation(function, *_ACTIVATIONS.get(function, ()))
        yield self._template(self.ragged, Inputs.RANDOM, **GENERIC, activation=activation, bias=True)
        yield self._template(self.whole, Inputs.RANDOM, alpha=8.0, activation=activation)
        yield self._template(self.ragged._replace(k=5), Inputs.EXACT, alpha=0.25, activation=activation)
        yield self._template(self.ragged._replace(k=5), Inputs.NONFINITE, alpha=0.25, activation=activation)

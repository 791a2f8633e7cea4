"""The data in A, B and C. It depends only on the seed, the problem and the declared arithmetic."""

import itertools
import math
import zlib
from dataclasses import replace

import numpy as np

from gemmref.core.case import Inputs, Leftover
from gemmref.core.dtypes import Arithmetic, Array, DType
from gemmref.core.problem import OPERANDS, Operand, Problem
from gemmref.oracle.codes import CodeDrawer
from gemmref.oracle.limits import WHOLE_NUMBERS, narrowest_format
from gemmref.oracle.structure import with_holes, with_repeats
from gemmref.oracle.tensors import Quantised, Tensors


def make_inputs(
    problem: Problem, kind: Inputs, arithmetic: Arithmetic, seed: int, leftover: Leftover = Leftover.NAN
) -> Tensors:
    rng = np.random.default_rng([seed, zlib.crc32(f"{problem.shape}/{problem.dtype}/{kind}".encode())])
    if problem.dtype.is_float:
        tensors = _FloatInputs(problem, arithmetic, rng).draw(kind)
        a, b, c = tensors
        if problem.beta == 0:  # C must not be read
            c = _poison(problem) if (left := leftover_values(problem, "c", leftover)) is None else left
        a, b, c = (x.astype(problem.storage(name), copy=False) for name, x in zip(OPERANDS, (a, b, c), strict=False))
        tensors = replace(tensors, a=a, b=b, c=c)
    else:
        tensors = _integer_inputs(problem, kind, rng)
    return _in_one_buffer(problem, tensors) if problem.one_buffer else tensors


def _poison(problem: Problem) -> Array:
    values = np.full(problem.dimensions("c"), np.nan, np.float32)
    values[..., 1::3] = np.inf
    return values


def _in_one_buffer(problem: Problem, tensors: Tensors) -> Tensors:
    def turned(operand: Operand, values: Array) -> Array:
        return values.swapaxes(1, 2) if problem.layout(operand).transposed else values

    taller, shorter = problem.taller_and_shorter
    top = turned(shorter, turned(taller, getattr(tensors, taller))[:, : problem.layout(shorter).rows])
    return replace(tensors, a=top) if shorter == "a" else replace(tensors, b=top)


def leftover_values(problem: Problem, operand: Operand, leftover: Leftover) -> Array | None:
    """What C or D holds before a call that must not read it. None stands for NaN."""
    if leftover is Leftover.NAN:
        return None
    dimensions = problem.dimensions(operand)
    numbers = (np.arange(math.prod(dimensions)) * 37 % 101 - 50.5).reshape(dimensions)
    return (numbers if leftover is Leftover.NUMBERS else np.zeros(dimensions)).astype(problem.storage(operand))


def _integer_inputs(problem: Problem, kind: Inputs, rng: np.random.Generator) -> Tensors:
    """EXACT keeps fixed-point sums short of saturation, POSITIVE drives them into it, RANDOM is the whole range."""

    def draw(operand: Operand) -> Array:
        storage = problem.storage(operand)
        low, high = max(np.iinfo(storage).min, -(2**15)), min(np.iinfo(storage).max, 2**15)
        if kind is Inputs.POSITIVE:
            low = high // 2
        elif kind is Inputs.EXACT and problem.dtype.is_fixed_point:
            high = min(high, 1 + math.isqrt((high << problem.fraction_bits) // (1 + math.isqrt(problem.shape.k))))
            low = -high
        return rng.integers(low, high, problem.dimensions(operand), storage, endpoint=True)

    return Tensors(draw("a"), draw("b"), draw("c"))


class _FloatInputs:
    """One method for each kind of `Inputs`."""

    def __init__(self, problem: Problem, arithmetic: Arithmetic, rng: np.random.Generator) -> None:
        self.rng = rng
        self.dimensions = [problem.dimensions(operand) for operand in OPERANDS[:3]]
        self.k = max(problem.shape.k, 1)
        self.storage, self.accumulator = narrowest_format(problem, arithmetic), arithmetic.accumulator.float_format
        self.max_exponent = min(self.storage.max_exponent, self.accumulator.max_exponent)
        self.wide = np.float64 if DType.F64 in map(problem.type_of, OPERANDS) else np.float32
        self.alpha, self.beta = abs(problem.alpha), abs(problem.beta)
        scalars = [scalar for scalar in (self.alpha, self.beta, 1) if scalar]
        self.spread = max(scalars) / min(scalars)
        # How large sum(|a * b|) may be while every partial sum, scaled and with C added, stays representable.
        self.budget = max(int(2**self.accumulator.precision / (2 * self.spread)), 1)
        self.formats = {x: block for x in OPERANDS[:2] if (block := problem.encoding(x).block_format)}
        self.has_room = (
            min(self.accumulator.max_exponent, narrowest_format(problem, arithmetic, False).max_exponent) > 15
        )
        # On exact inputs, a whole number of A or B becomes a code times one of a few scales.
        self.octaves = 3 if self.budget >= 2 ** (11 + 4 * len(self.formats)) else 1
        self.largest_code = {}
        for operand, block in self.formats.items():
            self.largest_code[operand] = min(block.largest, max(self.budget // 2 // (1 + bool(block.offset)), 1))
            self.budget = max(self.budget // (self.largest_code[operand] + block.offset << self.octaves - 1), 1)

    def draw(self, kind: Inputs) -> Tensors:
        if not self.formats:
            tensors: Tensors = getattr(self, kind)()
            return tensors
        a, b, c = self.exact() if kind is Inputs.SUBNORMAL else getattr(self, kind)()
        values, quantised = {"a": a, "b": b}, dict[Operand, Quantised]()
        for rank, (operand, block) in enumerate(self.formats.items()):
            drawer = CodeDrawer(block, values[operand], operand, self.rng)
            if kind in WHOLE_NUMBERS:
                unit = 2**-24 * self.spread if kind is Inputs.SUBNORMAL else 1 if self.has_room else 2**-6
                unit = 1 if rank else unit
                quantised[operand], c = drawer.exact(self.largest_code[operand], self.octaves, unit), c * unit
            elif kind in (Inputs.MANTISSA, Inputs.SPARSE) and self.has_room and not rank:
                quantised[operand] = drawer.any_scales()
            else:
                quantised[operand] = drawer.like()
            values[operand] = quantised[operand].times_scales(quantised[operand].codes, operand)
        # Whether an Inf stays one depends on when a block is scaled, and kernels may choose.
        a, b = (np.where(np.isinf(x), np.nan, x) if kind is Inputs.NONFINITE else x for x in values.values())
        return Tensors(a, b, c, quantised=quantised)

    def random(self) -> Tensors:
        return Tensors(*(self._uniform(dimensions) for dimensions in self.dimensions))

    def exact(self) -> Tensors:
        # Results six deviations out still fit the storage type, so that its rounding hides nothing.
        storable = (2**self.storage.precision / (6 * self.spread * math.sqrt(self.k))) ** 0.5
        largest = max(1, min(15, int(storable), math.isqrt(self.budget // self.k)))
        a, b, c = (self._signed_integers(dimensions, largest) for dimensions in self.dimensions)
        return Tensors(self._thin_out(a, self.budget), b, c)

    def _growing(self) -> tuple[int, int]:
        """The largest element and the most terms with which a sum that never cancels stays exact and finite."""
        budget = min(self.budget, int(2 ** min(self.max_exponent, 60) / self.spread) + 1)
        return max(1, min(15, math.isqrt(budget // self.k))), budget

    def positive(self) -> Tensors:
        largest, budget = self._growing()
        a, b, c = (np.abs(self._signed_integers(dimensions, largest)) for dimensions in self.dimensions)
        return Tensors(self._thin_out(a, budget), b, c)

    def holes(self) -> Tensors:
        return Tensors(*(with_holes(values, self.rng) for values in self.exact()))

    def sparse(self) -> Tensors:
        return Tensors(*(with_holes(values, self.rng) for values in self.random()))

    def zero_a(self) -> Tensors:
        a, b, c = self.exact()
        return Tensors(np.zeros_like(a), b, c)

    def zero_b(self) -> Tensors:
        a, b, c = self.exact()
        return Tensors(a, np.zeros_like(b), c)

    def zero_c(self) -> Tensors:
        a, b, c = self.exact()
        return Tensors(a, b, np.zeros_like(c))

    def negative(self) -> Tensors:
        a, b, c = self.positive()
        a_sign, b_sign = ((-1, -1), (-1, 1), (1, -1))[self.rng.integers(3)]
        return Tensors(a_sign * a, b_sign * b, -c)

    def rectified(self) -> Tensors:
        return Tensors(*(values * (self.rng.random(values.shape) < 0.7) for values in self.positive()))

    def repeated(self) -> Tensors:
        """As small as `positive`, since equal terms need not cancel."""
        largest, budget = self._growing()
        a, b, c = (with_repeats(self._signed_integers(size, largest), self.rng) for size in self.dimensions)
        return Tensors(self._thin_out(a, budget), b, c)

    def outlier(self) -> Tensors:
        tensors = self.random()
        for values in (values for values in tensors if values.size):
            values.flat[self.rng.integers(values.size)] = self.rng.choice([-1, 1]) * 2.0 ** (self.max_exponent // 3)
        return tensors

    def cancelling(self) -> Tensors:
        a, b, c = self.exact()
        half = a.shape[-1] // 2
        # The bound on the last line keeps the result finite.
        largest = min(
            math.isqrt(self.budget // (2 * self.k)),
            2 ** (self.storage.precision - 2),
            int(2 ** min(self.max_exponent, 60) / (self.k * self.spread)),
        )
        if largest < 16:
            return Tensors(a, b, c)
        a_half, b_half = a[..., :half], b[..., :half, :]
        a_half[...] = self.rng.integers(largest // 2, largest, a_half.shape)
        b_half[...] = self.rng.integers(largest // 2, largest, b_half.shape)
        a[..., half : 2 * half] = a_half
        b[..., half : 2 * half, :] = self._signed_integers(b_half.shape, 1) - b_half
        return Tensors(a, b, c)

    def subnormal(self) -> Tensors:
        """A is subnormal where K is even and B where it is odd; so are C and most results."""
        a, b, c = self.exact()
        unit = self.storage.smallest_subnormal * self.spread
        return Tensors(a, b * unit, c * unit) if self.k % 2 else Tensors(a * unit, b, c * unit)

    def nonfinite(self) -> Tensors:
        """Each special value has a row or a column of the last batch to itself, so that none hides another."""
        a, b, c = self.exact()
        if not (a.size and b.size):
            return Tensors(a, b, c)
        rows, columns = (itertools.cycle(self.rng.permutation(size)) for size in (a.shape[1], b.shape[2]))
        specials = [(int(self.rng.integers(self.k)), np.nan), (0, -np.inf), (-1, np.inf), (-1, 0)]  # 0 * Inf is NaN
        # An Inf one tile before the end of K becomes NaN in a kernel that leaves it in a tile and multiplies it by 0.
        specials += [(-tile, np.inf) for tile in (4, 8, 16, 32, 64, 128) if tile < self.k]
        for step, value in specials:
            a[-1, next(rows), step] = b[-1, step, next(columns)] = value
        for value in (np.nan, np.inf, -np.inf):
            c[-1, next(rows) % c.shape[1], next(columns)] = value
        return Tensors(a, b, c)

    def mantissa(self) -> Tensors:
        # A and B make up for a tiny or a huge alpha, as far as their product stays in the normal range.
        reach = (self.max_exponent - 3) // 2
        lift = max(-reach, min(reach, int(-math.log2(self.alpha or 1) / 2)))
        a, b, c = self._scaled(lift, lift)
        if "a" in self.formats:  # its codes should all be in use
            kept = self.rng.integers(self.k, size=(b.shape[0], 1, b.shape[2]))
            return Tensors(a, np.where(np.arange(b.shape[1])[:, None] == kept, b, 0), c)
        kept = self.rng.integers(self.k, size=(*a.shape[:2], 1))
        return Tensors(np.where(np.arange(a.shape[2]) == kept, a, 0), b, c)

    def huge(self) -> Tensors:
        exponent = (self.max_exponent - 4 - self.k.bit_length()) // 2
        return self._scaled(exponent, exponent)

    def tiny(self) -> Tensors:
        exponent = -(self.max_exponent * 3 // 8)
        return self._scaled(exponent, exponent)

    def lopsided(self) -> Tensors:
        """A is the huge one where K is even."""
        exponent = self.max_exponent * 3 // 4 * (-1 if self.k % 2 else 1)
        return self._scaled(exponent, -exponent)

    def _scaled(self, a_exponent: int, b_exponent: int) -> Tensors:
        """Magnitudes in [1, 2) times these powers of two, and a C that counts as much as a product does."""
        c_exponent = a_exponent + b_exponent
        if self.beta:
            c_exponent += round(math.log2(self.alpha or 1) - math.log2(self.beta))
        c_exponent = max(self.storage.min_exponent, min(c_exponent, self.max_exponent - 3))
        a, b, c = (values + np.copysign(1, values) for values in (self._uniform(size) for size in self.dimensions))
        return Tensors(np.ldexp(a, a_exponent), np.ldexp(b, b_exponent), np.ldexp(c, c_exponent))

    def _uniform(self, dimensions: tuple[int, ...]) -> Array:
        values: Array = self.rng.random(dimensions)
        values *= 2
        values -= 1
        return values.astype(self.wide, copy=False)

    def _signed_integers(self, dimensions: tuple[int, ...], largest: int) -> Array:
        """Without zeros, so that every product shows in the result."""
        values: Array = self.rng.integers(-largest, largest, dimensions, np.int16)
        values += values >= 0
        return values.astype(self.wide)

    def _thin_out(self, a: Array, terms: int) -> Array:
        """Leave at most `terms` products in a sum, at other places in each row."""
        if self.k <= terms:
            return a
        period = -(-self.k // terms)
        return np.where((np.arange(a.shape[1])[:, None] + np.arange(self.k)) % period == 0, a, 0)

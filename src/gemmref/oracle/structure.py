"""Gives (batch, rows, columns) values the structure that real operands have, and that kernels take shortcuts on."""

import numpy as np

from gemmref.core.dtypes import Array


def _bands(size: int, share: float, rng: np.random.Generator) -> Array:
    """A mask over an axis, in aligned bands whose width is a power of two. One band at least is in it."""
    width = 1 << int(rng.integers(max(size // 2, 1).bit_length()))
    bands = rng.random(-(-size // width)) < share
    bands[rng.integers(len(bands))] = True
    return np.repeat(bands, width)[:size]


def with_holes(values: Array, rng: np.random.Generator) -> Array:
    """Zeros in whole rows and columns, in bands and blocks, and sometimes in a triangle or a whole batch."""
    if not values.size:
        return values
    batches, rows, columns = values.shape
    hole = np.zeros(values.shape, bool)
    for _ in range(3):
        hole |= np.outer(_bands(rows, 0.25, rng), _bands(columns, 0.25, rng)) & (rows * columns > 1)
    for axis in (axis for axis in (1, 2) if values.shape[axis] > 1):
        lines = np.moveaxis(hole, axis, 0)
        lines[rng.integers(len(lines), size=1 + len(lines) // 16)] = True
        if len(lines) > 3:
            lines[_bands(len(lines), 0.05, rng)] = True
    if min(rows, columns) > 1 and rng.random() < 0.15:
        hole |= np.tri(rows, columns, -1, bool) ^ (rng.random() < 0.5)
    if batches > 1 and rng.random() < 0.3:
        hole[rng.integers(batches)] = True
    return np.where(hole, 0, values)


def with_repeats(values: Array, rng: np.random.Generator) -> Array:
    """Runs of equal batches, rows and columns, and then a few elements that break them."""
    for axis, size in enumerate(values.shape):
        repeats = rng.random(size) < rng.choice([0.3, 0.6, 1.0], p=[0.45, 0.4, 0.15])
        values = values.take(np.maximum.accumulate(np.where(repeats, 0, np.arange(size))), axis)
    if values.size and rng.random() < 0.6:
        values.flat[rng.integers(values.size, size=1 + max(values.shape) // 16)] *= -1
    return values

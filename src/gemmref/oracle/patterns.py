"""What the wrong elements of a result have in common."""

import numpy as np

from gemmref.core.dtypes import Array

_TILES = (256, 128, 64, 32, 16, 8, 4, 3, 2)


def describe_errors(wrong: Array, got: Array, relative: Array | None, rows: Array | None) -> str:
    """Lines to append to a message. `rows` are the rows that the arrays hold, where they hold only some."""
    findings = [
        _batches(_hit(wrong, (1, 2))),
        _lines("row", _hit(wrong, (0, 2))) if rows is None else None,
        _lines("column", _hit(wrong, (0, 1))),
        _values(got[wrong], None if relative is None else relative[wrong]),
    ]
    return "".join(f"\n  - {finding}" for finding in findings if finding)


def _hit(wrong: Array, other_axes: tuple[int, int]) -> Array:
    return np.asarray(wrong.any(axis=other_axes))


def _batches(hit: Array) -> str | None:
    if hit.all():
        return None
    first = int(np.argmax(hit))
    if hit[first:].all():
        return "only batches past the first" if first == 1 else f"only batches from {first} on"
    return f"only {np.count_nonzero(hit)} of {len(hit)} batches, first in batch {first}"


def _lines(name: str, hit: Array) -> str | None:
    if hit.all():
        return None
    size, indices = len(hit), np.flatnonzero(hit)
    first, last = int(indices[0]), int(indices[-1])
    span = f"{name} {first}" if first == last else f"{name}s {first} to {last}"
    if hit[first:].all():
        tile = next((tile for tile in _TILES if first == size // tile * tile), None)
        return (
            f"only the last tile {name}: {span}, past the last multiple of {tile}" if tile else f"only {span}, the last"
        )
    for period in reversed(_TILES):
        residues = np.unique(indices % period)
        if 2 * len(residues) <= period <= size // 2 and len(indices) >= max(3, size // period * len(residues) // 2):
            return f"only {name}s that are {', '.join(map(str, residues[:8]))} modulo {period}"
    return f"only {len(indices)} of {size} {name}s, within {span}"


def _values(got: Array, relative: Array | None) -> str | None:
    if np.isnan(got).all():
        return "all are NaN: never written, or made from padding, or from C when beta is 0"
    if not got.any():
        return "all are 0"
    if relative is not None and 0 < (typical := np.median(relative)) < 2**-5:
        # Rounding to b bits after the point leaves a median error of about 2**-(b + 2.75).
        return f"about {max(round(-np.log2(typical) - 2.75), 1)} mantissa bits kept"
    return None

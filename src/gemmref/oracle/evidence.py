"""Attachments for a failure: a picture of where the errors lie, and the tensors of a small case."""

import sys

import numpy as np

from gemmref.core.dtypes import Array
from gemmref.oracle.tensors import Tensors
from gemmref.oracle.verdict import Failure

_CELLS, _PIXELS = 64, 8
_SMALL = 20_000  # elements in all the tensors


def gather_evidence(failure: Failure, tensors: Tensors, result: Array) -> dict[str, str]:
    """Contents by file name."""
    evidence = {"errors.svg": _picture(failure.wrong)}
    named = {**dict(zip("abc", tensors, strict=True)), "result": result, "expected": failure.expected}
    if sum(values.size for values in named.values()) <= _SMALL:
        with np.printoptions(threshold=sys.maxsize, linewidth=sys.maxsize):
            evidence["tensors.txt"] = "\n\n".join(f"{name} =\n{values}" for name, values in named.items())
    return evidence


def _picture(wrong: Array) -> str:
    """The first batch with an error. A red cell holds at least one wrong element."""
    batch = int(np.argmax(wrong.any(axis=(1, 2))))
    cells = wrong[batch]
    for axis, size in enumerate(cells.shape):
        cells = np.logical_or.reduceat(cells, np.arange(0, size, -(-size // _CELLS)), axis=axis)
    height, width = cells.shape
    marks = "".join(f"M{x} {y}h1v1h-1z" for y, x in np.argwhere(cells))
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{max(width * _PIXELS, 400)}" height="{height * _PIXELS + 24}">'
        f'<text y="16" font-family="sans-serif" font-size="14">Wrong elements of batch {batch}, '
        f"{wrong.shape[1]} x {wrong.shape[2]}</text>"
        f'<g transform="translate(0 24) scale({_PIXELS})"><rect width="{width}" height="{height}" fill="#dfe8e2"/>'
        f'<path d="{marks}" fill="#c62828"/></g></svg>'
    )

"""Shape files: rows of M,N,K,B."""

import re
from pathlib import Path

from gemmref.core.config import ConfigSpace, Parameter
from gemmref.core.errors import UsageError
from gemmref.core.problem import MAX_SIZE, Shape
from gemmref.datasets.table import read_row, read_table

_SIZES = range(1, MAX_SIZE + 1)
_COLUMNS = ConfigSpace((*(Parameter(name, _SIZES) for name in "MNK"), Parameter("B", _SIZES, default=1)))


def read_shapes(path: Path) -> list[Shape]:
    return [Shape(*row) for row in read_table(path, _COLUMNS)]


def parse_shape(text: str) -> Shape:
    """One shape from a command line: `M,N,K[,B]`, or `MxNxK[xB]` as case ids have it."""
    cells = [cell.strip() for cell in re.split("[,xX]", text)]
    try:
        return Shape(*read_row(cells, _COLUMNS, list(_COLUMNS.parameters)))
    except UsageError as error:
        raise UsageError(f"{text!r} is not a shape M,N,K[,B]: {error}") from None

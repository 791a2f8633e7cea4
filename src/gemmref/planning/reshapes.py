"""The cases of a reshape kernel by itself."""

from collections.abc import Iterator, Sequence

from gemmref.core.case import Case, Inputs, Mode
from gemmref.core.config import Config
from gemmref.core.dtypes import DType
from gemmref.core.problem import DENSE, Placement, Problem, Shape
from gemmref.subjects.reshape import Reshape


def reshape_cases(subject: Reshape, config: Config, dtype: DType, shapes: Sequence[Shape]) -> Iterator[Case]:
    """On the user's shapes, or else on every residue of the block and around the end of a reshaped row."""
    width, k0, count, *_ = config
    row = width * count
    outers = [*range(1, width + 2), row - 1, row, row + 1, 2 * row + width, 67]
    depths = [*range(1, k0 + 2), 2 * k0, 3 * k0 - 1, 131]
    sizes = [
        (outers[index % len(outers)], depths[-1 - index % len(depths)])
        for index in range(max(len(outers), len(depths)))
    ]
    axis = "m" if subject.side == "a" else "n"
    own = [Shape(1, 1, k, 1 + outer % 3)._replace(**{axis: outer}) for outer, k in sizes]
    for index, shape in enumerate(shapes or own):
        placement = Placement(1, 3, 5) if index % 2 else DENSE
        case = Case(subject.name, config, Problem(shape, dtype).but(**{subject.side: placement}), Inputs.EXACT)
        yield case
        if index == 0 and not shapes:
            yield case.but(mode=Mode.SANITIZED)

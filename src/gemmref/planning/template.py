"""A case before it is fitted to a subject."""

from typing import Any, NamedTuple

from gemmref.core.case import Fence, Inputs, Leftover, Mode
from gemmref.core.problem import Problem

EXACT_SCALARS = ((1.0, 0.0), (-0.5, 2.0), (2.0, 0.0), (1.0, 1.0), (-1.0, 0.5))  # alpha and beta that never round
SUMMABLE: dict[str, Any] = {"alpha": -0.5, "beta": 2.0}
GENERIC: dict[str, Any] = {"alpha": -0.7, "beta": 1.3}


class Template(NamedTuple):
    problem: Problem
    inputs: Inputs = Inputs.EXACT
    mode: Mode = Mode.ONCE
    leftover: Leftover = Leftover.NAN
    fence: Fence = Fence.END
    end_groups: bool = False
    flush: bool = False  # pad the operands so that their last bytes touch the guard page

"""The names by which a manifest refers to a problem."""

import re
from collections.abc import Mapping
from typing import Any

from gemmref.core.problem import OPERANDS, Operand, Problem, Shape

SIZES = Shape._fields
SCALARS = ("alpha", "beta")


def placement_names(operand: Operand) -> tuple[str, str, str]:
    """In the order of `Placement`'s fields."""
    return f"offset_{operand}", f"ld{operand}", f"stride_{operand}"


NUMBERS = (*SIZES, *SCALARS, *(name for operand in OPERANDS for name in placement_names(operand)))
_NAME = re.compile(rf"\b({'|'.join(NUMBERS)})\b")


def as_statements(meanings: Mapping[str, str]) -> str:
    """For the oracle to read. The problem's names get a prefix, since a kernel's `n` may be M."""
    return "".join(f"{name} = " + _NAME.sub(r"problem_\1", text) + ";\n" for name, text in meanings.items())


def values_of(problem: Problem) -> dict[str, Any]:
    values: dict[str, Any] = {**problem.shape._asdict(), "alpha": problem.alpha, "beta": problem.beta}
    for operand in OPERANDS:
        layout = problem.layout(operand)
        # One batch has no use for a stride, which must not keep an `int` kernel from a huge leading dimension.
        stride = 0 if problem.shape.batch == 1 and layout.stride >= 2**31 else layout.stride
        values |= zip(placement_names(operand), (layout.offset, layout.ld, stride), strict=True)
    return values

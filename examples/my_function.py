"""A Python function as a subject: `gemmref check examples/my_function.py`."""

from typing import Any

from gemmref.subjects.function import FunctionSubject


def two_halves(a: Any, b: Any, c: Any, alpha: float, beta: float) -> Any:
    """The arrays are (batch, rows, columns)."""
    half = a.shape[2] // 2
    product = a[:, :, :half] @ b[:, :half] + a[:, :, half:] @ b[:, half:]
    return alpha * product + beta * c if beta else alpha * product


SUBJECT = FunctionSubject("two_halves", two_halves)

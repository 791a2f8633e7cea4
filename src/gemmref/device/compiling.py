"""Tells the parent process while a driver compiles, so that a slow compiler is not taken for a kernel that hangs."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import Enum


class Compiling(Enum):
    YES = True
    NO = False


listeners: list[Callable[[Compiling], None]] = []


@contextmanager
def compiling() -> Iterator[None]:
    for listener in listeners:
        listener(Compiling.YES)
    try:
        yield
    finally:
        for listener in listeners:
            listener(Compiling.NO)

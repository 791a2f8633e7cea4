"""Buffers that lie in the host's own memory, and words for a place beside a buffer."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from gemmref.core.dtypes import Array


class HostMemory:
    def __init__(self, whole: Array, start: int, nbytes: int) -> None:
        self._whole, self.before, self.after = whole, start, len(whole) - start - nbytes
        self.handle: Any = whole[start : start + max(nbytes, 1)]

    def write(self, at: int, data: Array) -> None:
        self._whole[self.before + at :][: len(data)] = data

    def read(self, at: int, into: Array) -> None:
        into[:] = self._whole[self.before + at :][: len(into)]

    def fill(self, byte: int) -> None:
        self._whole[:] = byte


class Region(NamedTuple):
    """A buffer, as kernels see it."""

    name: str
    address: int
    nbytes: int

    def distance(self, address: int) -> int:
        return max(self.address - address, address - self.address - self.nbytes, 0)


def describe_access(regions: Iterable[Region], address: int, size: int = 1) -> str:
    """Such as "B, 4 bytes past its end", counted to the access's farthest byte."""
    name, start, nbytes = min(regions, key=lambda region: region.distance(address))
    if address < start:
        return f"{name}, {start - address} bytes before its start"
    past = address + size - start - nbytes
    return f"{name}, {past} bytes past its end" if past > 0 else f"{name}, at byte {address - start}"

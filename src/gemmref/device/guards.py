"""Device memory with known values all around it, or pages without access, so that stray reads and writes show."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from gemmref.core.case import Fence
from gemmref.core.dtypes import Array
from gemmref.core.encoding import PIXEL
from gemmref.core.problem import Layout, round_up
from gemmref.core.result import Check, CheckFailed
from gemmref.device.backend import Backend, Memory
from gemmref.device.memory import HostMemory, Region, describe_access
from gemmref.device.pages import Pages, catch_faults, fenced_bytes

POISON = 0xFF  # these bytes are NaN in every floating-point type
CANARY = 0x3C  # and these a small number: around a result NaN would not do, since `beta * NaN` stores the same bits
_PAGE = 4096  # a multiple of every device's alignment for sub-buffers
_MARGIN_ROWS, _MAX_MARGIN = 128, 1 << 20
_SPARSE_MARGIN = 64  # elements


class Guards:
    """The buffers of one trial. Without a `fence`, they lie where the driver puts them."""

    def __init__(self, backend: Backend, fence: Fence | None = None) -> None:
        self._backend, self._fence = backend, fence if backend.device.guard_pages else None
        self._buffers: list[tuple[str, Memory, int]] = []
        self._scratch: list[tuple[Memory, int]] = []
        self._fenced: list[tuple[Region, Pages, int]] = []  # with the size of an element

    def allocate(self, name: str, nbytes: int, margin: int, may_fence: bool = True, item: int = 1) -> Memory:
        backend, device = self._backend, self._backend.device
        memory: Memory
        if self._fence and may_fence:
            pages, whole, start = fenced_bytes(nbytes, backend.alignment, self._fence is Fence.END)
            memory = HostMemory(whole, start, nbytes)
            memory.handle = backend.adopt(memory.handle)
            self._fenced.append((Region(name, whole.ctypes.data + start, nbytes), pages, item))
        else:  # the sanitizer sees more on a buffer of the exact size
            has_margin = nbytes + 2 * margin <= device.max_allocation and device.kind != "simulator"
            memory = backend.allocate(nbytes, margin * has_margin)
        self._buffers.append((name, memory, nbytes))
        return memory

    def allocate_image(self, layout: Layout, dtype: np.dtype[Any]) -> Memory:
        return self._backend.allocate_image(layout.ld // PIXEL, layout.batch * layout.rows, dtype)

    def scratch(self, nbytes: int, margins: bool) -> Any:
        """Poisoned memory for a subject's intermediate results."""
        memory = self.allocate(f"scratch buffer {len(self._scratch) + 1}", nbytes, 4 * _PAGE * margins, margins)
        memory.fill(POISON)
        for at, size in _margins(memory, nbytes):
            memory.write(at, np.full(size, CANARY, np.uint8))
        self._scratch.append((memory, nbytes))
        return memory.handle

    def read_scratch(self, index: int) -> Array:
        memory, nbytes = self._scratch[index]
        found = np.empty(nbytes, np.uint8)
        if nbytes:
            memory.read(0, found)
        return found

    def regions(self) -> list[Region]:
        return [Region(name, self._backend.address(memory.handle), nbytes) for name, memory, nbytes in self._buffers]

    def arm(self) -> None:
        if self._fenced:
            catch_faults()

    def check_writes(self) -> None:
        for region, pages, item in self._fenced:
            if pages.written_at:
                place = describe_access([region], pages.written_at, item)
                raise CheckFailed(Check.MEMORY, f"the kernel wrote outside {place}")
        for memory, nbytes in self._scratch:
            for at, size in _margins(memory, nbytes):
                memory.read(at, found := np.empty(size, np.uint8))
                if (found != CANARY).any():
                    side = "before" if at < 0 else "after"
                    raise CheckFailed(Check.MEMORY, f"memory {side} a scratch buffer was written")

    def stray_read(self) -> str | None:
        for region, pages, item in self._fenced:
            if pages.read_at:
                return f"the kernel read outside {describe_access([region], pages.read_at, item)}"
        return None


def _margins(memory: Memory, nbytes: int) -> list[tuple[int, int]]:
    return [(at, size) for at, size in ((-memory.before, memory.before), (nbytes, memory.after)) if size]


class GuardedMatrix:
    """An operand, with a copy on the host of all that the device should hold.

    Where padding dwarfs the operand, as when indices pass 2**31, only each row and a margin around it are kept.
    """

    def __init__(
        self, guards: Guards, name: str, layout: Layout, dtype: DTypeLike, is_result: bool, is_image: bool = False
    ) -> None:
        self._name, self._layout, self._is_result = name, layout, is_result
        self._dtype = np.dtype(dtype)
        item, elements = self._dtype.itemsize, layout.batch * layout.rows * layout.columns
        sparse = layout.extent > 16 * elements + 2**20 and elements > 0 and not is_image
        wanted = round_up(min(_MARGIN_ROWS * max(layout.ld, layout.columns) * item, _MAX_MARGIN), _PAGE)
        if is_image:
            self._memory = guards.allocate_image(layout, self._dtype)
        else:
            self._memory = guards.allocate(name, layout.extent * item, wanted, not sparse, item)
        self.buffer, before, after = self._memory.handle, self._memory.before // item, self._memory.after // item
        self._shape = (layout.batch, layout.depth, layout.plane_rows, layout.columns)
        steps = (layout.stride, layout.plane_rows * layout.ld + layout.plane_pad, layout.ld)
        if sparse:
            margin = min(_SPARSE_MARGIN, max(layout.ld - layout.columns, 0) // 2, before)
            rows = np.tensordot(steps, np.indices(self._shape[:3]), 1).ravel()
            self._starts = (layout.offset - margin + rows).tolist()
            self._first, length = margin, layout.columns + 2 * margin
            steps = (layout.rows * length, layout.plane_rows * length, length)
        else:
            self._starts, self._first, length = [-before], before + layout.offset, before + layout.extent + after
        self._strides = (*(step * item for step in steps), item)
        self._copy = np.full((len(self._starts), length * item), CANARY if is_result else POISON, np.uint8)

    def _elements(self, copy: Array) -> Array:
        bits = np.dtype(f"u{self._dtype.itemsize}")
        if 0 in self._shape:
            return np.empty(self._shape, bits)
        return np.ndarray(self._shape, bits, copy, self._first * bits.itemsize, self._strides)

    def _windows(self, copy: Array) -> list[tuple[int, Array]]:
        pairs = zip(self._starts, copy, strict=True)
        return [(start * self._dtype.itemsize, window) for start, window in pairs if window.size]

    def write(self, values: Array | None) -> None:
        """`values` is (batch, rows, columns), before any transposition. None stands for poison."""
        elements = self._elements(self._copy)
        if values is None:
            elements[...] = np.iinfo(elements.dtype).max
        else:
            stored = values.swapaxes(1, 2) if self._layout.transposed else values
            elements[...] = stored.view(elements.dtype).reshape(self._shape)
        for at, window in self._windows(self._copy):
            self._memory.write(at, window)

    def read(self) -> Array:
        """The values on the device. Raises if anything changed that a kernel may not write."""
        now = np.empty_like(self._copy)
        for at, window in self._windows(now):
            self._memory.read(at, window)
        layout, elements = self._layout, self._elements(now)
        values = elements
        if self._is_result:
            values = elements.copy()
            elements[...] = self._elements(self._copy)
        if not np.array_equal(now, self._copy):
            raise CheckFailed(Check.MEMORY, self._describe_change(now))
        values = values.view(self._dtype).reshape(layout.batch, layout.rows, layout.columns)
        return values.swapaxes(1, 2) if layout.transposed else values

    def _describe_change(self, now: Array) -> str:
        layout, bits = self._layout, f"u{self._dtype.itemsize}"
        changed = np.argwhere(now.view(bits) != self._copy.view(bits))
        index = self._starts[changed[0, 0]] + int(changed[0, 1]) - layout.offset
        if index < 0:
            place = f"{-index} elements before its start"
        else:
            batch = min(index // layout.stride, max(layout.batch - 1, 0)) if layout.stride else 0
            row, column = divmod(index - batch * layout.stride, layout.ld or layout.columns)
            place = f"at batch {batch}, row {row}, column {column}"
        what = f"outside {self._name}" if self._is_result else f"in or around the input {self._name}"
        stored = f"{layout.rows} x {layout.columns} with ld {layout.ld}"
        return f"{len(changed)} elements {what} were written; the first is {place} ({self._name} is stored {stored})"

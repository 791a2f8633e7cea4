"""Device memory with known values all around it, so that stray reads and writes show."""

import numpy as np
import pyopencl as cl
from numpy.typing import DTypeLike

from gemmref.core.dtypes import Array
from gemmref.core.problem import Layout, round_up
from gemmref.core.result import Check, CheckFailed
from gemmref.opencl.runtime import Runtime

POISON = 0xFF  # these bytes are NaN in every floating-point type
CANARY = 0x3C  # and these a small number: around a result NaN would not do, since `beta * NaN` stores the same bits
_PAGE = 4096  # a multiple of every device's alignment for sub-buffers
_GUARD_ROWS, _MAX_GUARD = 128, 1 << 20
_SPARSE_MARGIN = 64  # elements


def _allocate(runtime: Runtime, nbytes: int, guard: int) -> tuple[cl.Buffer, cl.Buffer]:
    """The whole allocation, and the part that a kernel gets."""
    nbytes = max(nbytes, 1)
    whole = cl.Buffer(runtime.context, cl.mem_flags.READ_WRITE, nbytes + 2 * guard)
    return whole, whole.get_sub_region(guard, nbytes) if guard else whole


def _guard_bytes(runtime: Runtime, nbytes: int, wanted: int) -> int:
    """The sanitizer sees more on a buffer of the exact size."""
    fits = nbytes + 2 * wanted <= runtime.device.max_allocation
    return wanted if fits and runtime.device.kind != "simulator" else 0


class GuardedMatrix:
    """An operand, with a copy on the host of all that the device should hold.

    Where padding dwarfs the operand, as when indices pass 2**31, only each row and a margin around it are kept.
    """

    def __init__(self, runtime: Runtime, name: str, layout: Layout, dtype: DTypeLike, is_result: bool) -> None:
        self._runtime, self._name, self._layout, self._is_result = runtime, name, layout, is_result
        self._dtype = np.dtype(dtype)
        item = self._dtype.itemsize
        wanted = round_up(min(_GUARD_ROWS * max(layout.ld, layout.columns) * item, _MAX_GUARD), _PAGE)
        guard = _guard_bytes(runtime, layout.extent * item, wanted)
        self._whole, self.buffer = _allocate(runtime, layout.extent * item, guard)
        self._guard = guard // item
        self._shape = (layout.batch, layout.depth, layout.plane_rows, layout.columns)
        steps = (layout.stride, layout.plane_rows * layout.ld + layout.plane_pad, layout.ld)
        elements = layout.batch * layout.rows * layout.columns
        if elements and layout.extent > 16 * elements + 2**20:
            margin = min(_SPARSE_MARGIN, max(layout.ld - layout.columns, 0) // 2, self._guard)
            rows = np.tensordot(steps, np.indices(self._shape[:3]), 1).ravel()
            self._starts = (self._guard + layout.offset - margin + rows).tolist()
            self._first, length = margin, layout.columns + 2 * margin
            steps = (layout.rows * length, layout.plane_rows * length, length)
        else:
            self._starts, self._first, length = [0], self._guard + layout.offset, layout.extent + 2 * self._guard
        self._strides = (*(step * item for step in steps), item)
        self._copy = np.full((len(self._starts), length * item), CANARY if is_result else POISON, np.uint8)

    def _elements(self, copy: Array) -> Array:
        bits = np.dtype(f"u{self._dtype.itemsize}")
        if 0 in self._shape:
            return np.empty(self._shape, bits)
        return np.ndarray(self._shape, bits, copy, self._first * bits.itemsize, self._strides)

    def _transfer(self, copy: Array, to_device: bool) -> None:
        for start, window in zip(self._starts, copy, strict=True):
            offset = start * self._dtype.itemsize
            if window.size and to_device:
                cl.enqueue_copy(self._runtime.queue, self._whole, window, dst_offset=offset)
            elif window.size:
                cl.enqueue_copy(self._runtime.side_queue, window, self._whole, src_offset=offset)

    def write(self, values: Array | None) -> None:
        """`values` is (batch, rows, columns), before any transposition. None stands for poison."""
        elements = self._elements(self._copy)
        if values is None:
            elements[...] = np.iinfo(elements.dtype).max
        else:
            stored = values.swapaxes(1, 2) if self._layout.transposed else values
            elements[...] = stored.view(elements.dtype).reshape(self._shape)
        self._transfer(self._copy, to_device=True)

    def read(self) -> Array:
        """The values on the device. Raises if anything changed that a kernel may not write."""
        now = np.empty_like(self._copy)
        self._transfer(now, to_device=False)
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
        index = self._starts[changed[0, 0]] + int(changed[0, 1]) - self._guard - layout.offset
        if index < 0:
            place = f"{-index} elements before its start"
        else:
            batch = min(index // layout.stride, max(layout.batch - 1, 0)) if layout.stride else 0
            row, column = divmod(index - batch * layout.stride, layout.ld or layout.columns)
            place = f"at batch {batch}, row {row}, column {column}"
        what = f"outside {self._name}" if self._is_result else f"in or around the input {self._name}"
        stored = f"{layout.rows} x {layout.columns} with ld {layout.ld}"
        return f"{len(changed)} elements {what} were written; the first is {place} ({self._name} is stored {stored})"


class GuardedScratch:
    """Poisoned memory for a subject's intermediate results."""

    def __init__(self, runtime: Runtime, nbytes: int, canaries: bool) -> None:
        self._runtime = runtime
        self._guard = _guard_bytes(runtime, nbytes, 4 * _PAGE) if canaries else 0
        self._whole, self.buffer = _allocate(runtime, nbytes, self._guard)
        cl.enqueue_fill_buffer(runtime.queue, self._whole, np.array([POISON], np.uint8), 0, self._whole.size)
        self._canaries = np.full(self._guard, CANARY, np.uint8)
        self._ends = (0, self._whole.size - self._guard) if self._guard else ()
        for offset in self._ends:
            cl.enqueue_copy(runtime.queue, self._whole, self._canaries, dst_offset=offset)

    def check(self) -> None:
        found = np.empty_like(self._canaries)
        for offset in self._ends:
            cl.enqueue_copy(self._runtime.queue, found, self._whole, src_offset=offset)
            if not np.array_equal(found, self._canaries):
                raise CheckFailed(
                    Check.MEMORY, f"memory {'after' if offset else 'before'} a scratch buffer was written"
                )

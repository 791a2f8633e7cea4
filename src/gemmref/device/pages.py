"""Host memory between pages without access, so that a kernel on a CPU faults when it strays. Linux only.

It imports nothing of gemmref, since an exported case carries a copy.
"""

import ctypes
import mmap
import signal
import threading
import weakref
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

_FENCE = 1 << 28  # bytes on each side. They cost only addresses
_MAP_NORESERVE, _SA_SIGINFO = 0x4000, 4
_WRITABLE = mmap.PROT_READ | mmap.PROT_WRITE
_live: weakref.WeakSet["Pages"] = weakref.WeakSet()


@cache
def _libc() -> ctypes.CDLL:
    libc = ctypes.CDLL(None)
    libc.mmap.restype = ctypes.c_ssize_t
    libc.mmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int, ctypes.c_int, ctypes.c_int, ctypes.c_long]
    libc.mprotect.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]
    libc.munmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t]
    return libc


class Pages:
    """`np.asarray(pages)` is the memory. An access beside it is noted and then allowed, so the kernel goes on."""

    def __init__(self, nbytes: int) -> None:
        size = -(-nbytes // mmap.PAGESIZE) * mmap.PAGESIZE
        self._length = size + 2 * _FENCE
        self._first = _libc().mmap(None, self._length, 0, mmap.MAP_PRIVATE | mmap.MAP_ANON | _MAP_NORESERVE, -1, 0)
        if self._first == -1 or _libc().mprotect(self._first + _FENCE, size, _WRITABLE):
            raise MemoryError
        weakref.finalize(self, _libc().munmap, self._first, self._length).atexit = False
        self.__array_interface__ = {"shape": (size,), "typestr": "u1", "data": (self._first + _FENCE, False)}
        self.read_at: int | None = None  # the address of a stray access
        self.written_at: int | None = None
        self._faults: set[tuple[int, int]] = set()
        _live.add(self)

    def _take_fault(self, address: int) -> bool:
        if not 0 <= address - self._first < self._length:
            return False
        fault = (threading.get_ident(), address)
        if fault in self._faults:  # being allowed to read did not help
            self.written_at = self.written_at or address
        self.read_at = self.read_at or address
        self._faults.add(fault)
        for fence in (self._first, self._first + self._length - _FENCE):
            _libc().mprotect(fence, _FENCE, _WRITABLE if self.written_at else mmap.PROT_READ)
        return True


def fenced_bytes(nbytes: int, alignment: int, at_end: bool) -> tuple[Pages, NDArray[np.uint8], int]:
    """Pages, their bytes, and where among those a buffer starts: at one fence, or as near the other as is aligned."""
    size = -(-max(nbytes, 1) // alignment) * alignment
    pages = Pages(size)
    memory = np.asarray(pages)
    return pages, memory, len(memory) - size if at_end else 0


class _SignalInfo(ctypes.Structure):
    _fields_ = (("numbers", ctypes.c_int * 3), ("address", ctypes.c_size_t))


_Handler = ctypes.CFUNCTYPE(None, ctypes.c_int, ctypes.POINTER(_SignalInfo), ctypes.c_void_p)


class _Action(ctypes.Structure):
    _fields_ = (("handler", _Handler), ("mask", ctypes.c_byte * 128), ("flags", ctypes.c_int), ("_", ctypes.c_void_p))


def _on_fault(number: int, info: Any, _: object) -> None:
    if not any(pages._take_fault(info.contents.address) for pages in _live):
        _libc().signal(number, None)  # the access runs again, and now ends the process


_ACTION = _Action(_Handler(_on_fault), flags=_SA_SIGINFO)


def catch_faults() -> None:
    """Call it before each run: a runtime's compiler may have put in a handler of its own."""
    _libc().sigaction(signal.SIGSEGV, ctypes.byref(_ACTION), None)

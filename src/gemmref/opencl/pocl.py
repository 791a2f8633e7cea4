"""Makes the PoCL of the `pocl-binary-distribution` wheel usable on an x86 CPU that is newer than its LLVM.

That LLVM calls such a CPU "generic" and then refuses to compile for the name, so every build fails. This PoCL has no
setting for it, so the name is replaced in this process's device. No other runtime is touched.

It imports nothing of gemmref, since an exported case carries a copy.
"""

import ctypes
import os
from contextlib import suppress
from functools import cache
from pathlib import Path

import pyopencl as cl

EMBEDDED_DRIVER = "3.0-rc2"
_UNKNOWN = b"generic\0"
_DEVICE_WORDS = 256  # PoCL's device struct is smaller than this
_CPU_BY_FLAG = {"avx512vl": b"skylake-avx512", "avx2": b"haswell", "sse2": b"x86-64"}


@cache
def name_unknown_cpu(device: cl.Device) -> None:
    if device.driver_version == EMBEDDED_DRIVER and device.version.endswith("-x86_64-unknown-linux-gnu-generic"):
        flags = Path("/proc/cpuinfo").read_text().split()
        replace_name(device.int_ptr, next(name for flag, name in _CPU_BY_FLAG.items() if flag in flags))


def replace_name(struct: int, name: bytes) -> None:
    """In the struct at that address. Raises LookupError if none of its words points at the unknown name."""
    # Through /proc/self/mem, a word that is no pointer gives an error instead of a crash.
    with Path("/proc/self/mem").open("rb", buffering=0) as memory:
        words = memoryview(os.pread(memory.fileno(), 8 * _DEVICE_WORDS, struct)).cast("Q")
        for index, word in enumerate(words):
            with suppress(OSError, OverflowError):
                if os.pread(memory.fileno(), len(_UNKNOWN), word) == _UNKNOWN:
                    strdup = ctypes.CDLL(None).strdup  # PoCL owns the string from here on
                    strdup.restype = ctypes.c_void_p
                    ctypes.c_void_p.from_address(struct + 8 * index).value = strdup(name)
                    return
    raise LookupError("the embedded PoCL does not know this CPU, and its name for it was not found")

"""Makes PoCL usable on an x86 CPU that is newer than its LLVM.

That LLVM calls such a CPU "generic" and then refuses to compile for the name, so every build fails. PoCL before
version 4 has no setting for it, and the embedded runtime is 3.0, so the name is replaced in this process's device.
"""

import ctypes
import os
import re
from contextlib import suppress
from pathlib import Path

import pyopencl as cl

_UNKNOWN = b"generic\0"
_DEVICE_WORDS = 256  # PoCL's device struct is smaller than this
_CPU_BY_FLAG = {"avx512vl": b"skylake-avx512", "avx2": b"haswell", "sse2": b"x86-64"}


def name_unknown_cpu(device: cl.Device) -> None:
    if not re.search(r"PoCL HSTR: \w+-x86_64-\w+-linux-gnu-generic$", device.version, re.IGNORECASE):
        return
    flags = Path("/proc/cpuinfo").read_text().split()
    name = next(name for flag, name in _CPU_BY_FLAG.items() if flag in flags)
    # Through /proc/self/mem, a word that is no pointer gives an error instead of a crash.
    with Path("/proc/self/mem").open("rb", buffering=0) as memory:
        words = memoryview(os.pread(memory.fileno(), 8 * _DEVICE_WORDS, device.int_ptr)).cast("Q")
        for index, word in enumerate(words):
            with suppress(OSError, OverflowError):
                if os.pread(memory.fileno(), len(_UNKNOWN), word) == _UNKNOWN:
                    strdup = ctypes.CDLL(None).strdup  # PoCL owns the string from here on
                    strdup.restype = ctypes.c_void_p
                    ctypes.c_void_p.from_address(device.int_ptr + 8 * index).value = strdup(name)
                    return

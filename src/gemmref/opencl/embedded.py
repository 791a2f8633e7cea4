"""The PoCL that comes with the package. It is spared most of its header, which takes longer to parse than a kernel.

A program gets all overloads of a built-in or none, so it either means what it did or does not build.
"""

import ctypes
import os
import re
from functools import cache
from importlib.resources import files
from pathlib import Path

import pyopencl as cl

from gemmref.core.c_source import without_comments

SKIP_HEADER = "-D_OPENCL_H_"  # its include guard
_DECLARATION = re.compile(r"^([^#;(\n]*__ovld[^#;(]*\b(\w+) ?\([^;#]*\);\s*)", re.MULTILINE)


def is_embedded(device: cl.Device) -> bool:
    """A system's PoCL may have the same version. But its platform lies in another library than the wheel's."""
    found = (ctypes.c_char_p * 4)()  # Dl_info, which starts with the library's path
    ctypes.CDLL(None).dladdr(ctypes.c_void_p(device.platform.int_ptr), found)
    return Path(os.fsdecode(found[0] or b"")).match("pyopencl/.libs/libpocl*")


def _words(text: str) -> frozenset[str]:
    """Macros paste names together, so `vload_half` and `8` stand for vload_half8."""
    return frozenset(re.findall("[a-z]+", text))


@cache
def _header() -> list[tuple[frozenset[str], str]]:
    """Its pieces in order, each with the words of the built-in that it declares."""
    text = (files("pocl_binary_distribution") / ".libs/share/pocl/include/opencl-c.h").read_text()
    text = without_comments(text).replace('#include "opencl-c-base.h"', "")  # PoCL has read that one by now
    parts, words = _DECLARATION.split(text), cache(_words)
    pieces = [(frozenset[str](), "#undef _OPENCL_H_\n" + parts[0])]
    for declaration, name, after in zip(parts[1::3], parts[2::3], parts[3::3], strict=True):
        pieces += [(words(name), declaration)] + [(frozenset[str](), after)] * bool(after)
    return pieces


def with_own_header(source: str, options: list[str]) -> str:
    """For a build with SKIP_HEADER. It declares the built-ins whose names are made of the source's words."""
    words = _words(" ".join([without_comments(source), *options]))
    return "".join(piece for needed, piece in _header() if needed <= words) + "\n#line 1\n" + source

"""The installed drivers that show no device. The loader passes over them in silence."""

import ctypes
import os
from collections.abc import Collection
from pathlib import Path

_HINTS = {"rusticl": "; rusticl shows only the devices that RUSTICL_ENABLE names"}
_MOST_PLATFORMS = 16


def idle_drivers(working_platforms: Collection[int]) -> list[str]:
    """One line for each, with the cause. `working_platforms` are the handles of those that have a device."""
    vendors = Path(os.environ.get("OCL_ICD_VENDORS") or "/etc/OpenCL/vendors")
    lines = []
    for icd in [vendors] if vendors.suffix == ".icd" else sorted(vendors.glob("*.icd")):
        if cause := _cause(icd, working_platforms):
            lines.append(f"the driver of {icd} shows no device: {cause}")
    return lines


def _cause(icd: Path, working_platforms: Collection[int]) -> str | None:
    try:
        library = icd.read_text(errors="replace").strip()
        find = ctypes.CDLL(library).clGetExtensionFunctionAddress
    except (OSError, AttributeError) as error:
        return f"its library cannot be loaded ({error})"
    find.restype = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_uint, ctypes.c_void_p, ctypes.c_void_p)
    platforms, count = (ctypes.c_void_p * _MOST_PLATFORMS)(), ctypes.c_uint()
    if list_platforms := find(b"clIcdGetPlatformIDsKHR"):
        list_platforms(0, None, ctypes.byref(count))
        list_platforms(min(count.value, _MOST_PLATFORMS), platforms, None)
    if any(platform in working_platforms for platform in platforms):
        return None
    return "it loads, but finds none" + "".join(hint for name, hint in _HINTS.items() if name in library.lower())

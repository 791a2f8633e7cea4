"""Finds OpenCL devices, describes them, and picks the one that the user means."""

import ctypes
import os
import sys
from contextlib import suppress
from functools import cache

import pyopencl as cl

from gemmref.core.blocks import IMAGE_FROM_BUFFER
from gemmref.core.device import DeviceInfo, Kind, host_memory
from gemmref.core.dtypes import DType
from gemmref.core.errors import UsageError
from gemmref.opencl.drivers import idle_drivers
from gemmref.opencl.embedded import is_embedded

C_API = ctypes.CDLL(cl._cl.__file__)  # it reaches the loader that pyopencl is linked with
_HALF_FP_CONFIG, _HOST_UNIFIED_MEMORY, _IMAGE_PITCH_ALIGNMENT = 0x1033, 0x1035, 0x104A
_PREFERENCE = ("gpu", "accelerator", "cpu", "simulator")
_MAKERS_OF_BOTH = ("amd", "arm", "intel")  # such a name may have meant the GPU
INSTALL_HINT = (
    "macOS has its own OpenCL for its GPUs; for the CPU, install PoCL (`brew install pocl`, or conda-forge's pocl)."
    if sys.platform == "darwin"
    else "Install your GPU's OpenCL driver, which puts an .icd file in /etc/OpenCL/vendors (for Mali: the vendor's "
    "libmali, or mesa-opencl-icd). To run on the CPU, install PoCL: `apt install pocl-opencl-icd`."
)


@cache
def all_devices() -> list[cl.Device]:
    found: dict[int, cl.Device] = {}  # a platform can be listed twice
    with suppress(cl.Error):  # how the loader says that there is no platform
        for platform in cl.get_platforms():
            with suppress(cl.Error):
                found |= {device.int_ptr: device for device in platform.get_devices()}
    return list(found.values())


def _kind(device: cl.Device) -> Kind:
    if "oclgrind" in device.platform.name.lower():  # it calls itself a GPU
        return "simulator"
    if device.type & cl.device_type.GPU:
        return "gpu"
    return "cpu" if device.type & cl.device_type.CPU else "accelerator"


def _query(device: cl.Device, name: int, answer: ctypes.c_uint | ctypes.c_uint64) -> int:
    """For what pyopencl cannot ask on every platform."""
    size = ctypes.c_size_t(ctypes.sizeof(answer))
    C_API.clGetDeviceInfo(ctypes.c_void_p(device.int_ptr), name, size, ctypes.byref(answer), None)
    return answer.value


def describe(device: cl.Device) -> DeviceInfo:
    extensions = frozenset(device.extensions.split())
    floats = {DType.F32: device.single_fp_config}
    if "cl_khr_fp16" in extensions:
        floats[DType.F16] = _query(device, _HALF_FP_CONFIG, ctypes.c_uint64())
    nvidia = "cl_nv_device_attribute_query" in extensions
    return DeviceInfo(
        name=device.name.strip(),
        vendor=device.vendor.strip(),
        kind=_kind(device),
        platform=device.platform.name.strip(),
        driver=device.driver_version.strip(),
        index=all_devices().index(device) if device in all_devices() else 0,
        bus=f"{device.pci_bus_id_nv:02x}" if nvidia else "",
        extensions=extensions,
        compute_units=device.max_compute_units,
        max_work_group=device.max_work_group_size,
        max_work_items=tuple(device.max_work_item_sizes),
        local_memory=device.local_mem_size,
        global_memory=device.global_mem_size,
        max_allocation=device.max_mem_alloc_size,
        host_memory=host_memory(),
        vector_width=device.native_vector_width_float,
        subnormals=bool(device.single_fp_config & cl.device_fp_config.DENORM),
        images=bool(device.image_support),
        image_max_width=device.image2d_max_width,
        image_max_height=device.image2d_max_height,
        image_pitch_alignment=_query(device, _IMAGE_PITCH_ALIGNMENT, ctypes.c_uint())
        if IMAGE_FROM_BUFFER in extensions
        else 0,
        compute_capability=10 * device.compute_capability_major_nv + device.compute_capability_minor_nv
        if nvidia
        else 0,
        half_subnormals=bool(floats.get(DType.F16, floats[DType.F32]) & cl.device_fp_config.DENORM),
        rounds_toward_zero=frozenset(dtype for dtype, flags in floats.items() if _only_truncates(flags)),
        shares_memory=bool(_query(device, _HOST_UNIFIED_MEMORY, ctypes.c_uint())),
    )


def _only_truncates(flags: int) -> bool:
    return bool(flags & cl.device_fp_config.ROUND_TO_ZERO) and not flags & cl.device_fp_config.ROUND_TO_NEAREST


def describe_all() -> list[DeviceInfo]:
    return [describe(device) for device in all_devices()]


def idle() -> list[str]:
    return idle_drivers({device.platform.int_ptr for device in all_devices()})


def choose_device(spec: str | None) -> DeviceInfo:
    """`spec` is an index, a fragment of a name, `gpu` or `cpu`."""
    devices = describe_all()
    if not devices:
        raise UsageError("\n".join([f"no OpenCL device was found. {INSTALL_HINT}", *idle()]))
    matches = _default(devices) if spec is None else _matching(devices, spec.strip().lower())
    if not matches:
        listing = "".join(f"\n  {device.index}: {device}" for device in devices)
        problem = f"no GPU or CPU device was found. {INSTALL_HINT}" if spec is None else f"no device matches {spec!r}."
        raise UsageError("\n".join([f"{problem} The devices are:{listing}", *idle()]))
    # A runtime that the user installed comes before the embedded one.
    chosen = min(matches, key=lambda each: (_PREFERENCE.index(each.kind), is_embedded(all_devices()[each.index])))
    if chosen.kind in ("cpu", "simulator") and _may_mean_a_lost_device(spec, devices) and (causes := idle()):
        raise UsageError(f"{'; '.join(causes)}. Mend it, or ask for the CPU by its name or as `cpu`")
    return chosen


def _may_mean_a_lost_device(spec: str | None, devices: list[DeviceInfo]) -> bool:
    """Indices shift when a driver fails."""
    wanted = (os.environ.get("PYOPENCL_CTX", "") if spec is None else spec).strip().lower()
    return set(wanted) <= set("0123456789:") or (wanted in _MAKERS_OF_BOTH and not _matching(devices, "gpu"))


def _matching(devices: list[DeviceInfo], spec: str) -> list[DeviceInfo]:
    return [device for device in devices if device.answers_to(spec)]


def _default(devices: list[DeviceInfo]) -> list[DeviceInfo]:
    if wanted := os.environ.get("PYOPENCL_CTX"):
        try:
            return [describe(cl.choose_devices(interactive=False, answers=wanted.split(":"))[0])]
        except (RuntimeError, cl.Error) as error:
            raise UsageError(f"PYOPENCL_CTX={wanted!r} matches no device ({error})") from None
    return _matching(devices, "gpu") or _matching(devices, "cpu")

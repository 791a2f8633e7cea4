"""`gemmref devices`: the OpenCL devices, what each supports, and how to mend a missing driver."""

import argparse

from gemmref.core.blocks import IMAGE_FROM_BUFFER
from gemmref.core.device import DeviceInfo
from gemmref.core.errors import UsageError
from gemmref.runner.discovery import find_device, find_sanitizer, idle_drivers, list_devices, probe
from gemmref.selection.tuned import entries_for


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """It has none."""


def _describe(device: DeviceInfo) -> str:
    abilities = {
        "f64": "cl_khr_fp64" in device.extensions,
        "half sums": "cl_khr_fp16" in device.extensions,
        "f32 subnormals": device.subnormals,
        "the host's memory": device.shares_memory,
        "images": device.images,
        "images that alias buffers": IMAGE_FROM_BUFFER in device.extensions,
        "tensor cores": device.compute_capability >= 80,
        "a tuned table": bool(entries_for(device)),
    }
    has, lacks = (
        ", ".join(name for name, present in abilities.items() if present == wanted) for wanted in (True, False)
    )
    return (
        f"{device.index}: {device}\n"
        f"   {device.kind}, {device.compute_units} compute units, {device.global_memory / 2**30:.1f} GiB, "
        f"{device.local_memory >> 10} KiB local, work-groups of up to {device.max_work_group}\n"
        f"   has: {has or 'none of these'}\n   lacks: {lacks or 'nothing'}"
    )


def _measured(device: DeviceInfo) -> str:
    if device.kind == "simulator":
        return ""
    try:
        device = find_device(str(device)) if device.kind == "cpu" else device
    except UsageError as error:
        return f"\n   unusable: {error}"
    facts = [str(probe(device) or "it failed gemmref's small test kernels")]
    facts += ["guard pages work"] * device.guard_pages
    facts += [f"loops end after {device.loop_limit:,} turns in all"] * bool(device.loop_limit)
    return f"\n   measured: {'; '.join(facts)}"


def run(args: argparse.Namespace) -> int:
    for device in list_devices():
        print(_describe(device), _measured(device), sep="")
    for cause in idle_drivers():
        print(f"Not listed: {cause}.")
    if not find_sanitizer():
        print(
            "No sanitizer. Install gemmref's `sanitizer` extra (Linux x86-64), or `apt install oclgrind` and add "
            "a file /etc/OpenCL/vendors/oclgrind.icd that holds the path of liboclgrind-rt-icd.so."
        )
    print(f"Default: {find_device(None).index}")
    return 0

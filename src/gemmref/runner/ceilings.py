"""Measures a device's peak f32 arithmetic and its memory bandwidth. It runs in the device process."""

import numpy as np

from gemmref.core.paths import KERNELS
from gemmref.core.result import Ceilings
from gemmref.opencl.launch import KernelLaunch
from gemmref.opencl.runtime import Runtime
from gemmref.opencl.source import Defines
from gemmref.opencl.timing import time_calls
from gemmref.opencl.workspace import Workspace

_CHAINS, _STEPS = 12, 4096
_COPY_BYTES = 128 << 20  # with its copy, more than the caches hold


def measure_ceilings(runtime: Runtime) -> Ceilings:
    device, workspace = runtime.device, Workspace(runtime)
    on_cpu = device.kind == "cpu"
    width = device.vector_width if on_cpu and device.vector_width in (4, 8, 16) else 4
    defines: Defines = {"VECTOR": f"float{width}", "CHAINS": _CHAINS, "STEPS": _STEPS}
    items = device.compute_units * (256 if on_cpu else 2048)
    nbytes = min(_COPY_BYTES, device.max_allocation // 2 >> 20 << 20)
    source, target = workspace.scratch(nbytes), workspace.scratch(nbytes)

    def best(name: str, arguments: tuple[object, ...], size: int, group: tuple[int] | None) -> float:
        launch = KernelLaunch(
            "multiply", workspace.kernel(KERNELS / "ceilings.cl", name, defines), arguments, (size,), group
        )
        return min(call.seconds for call in time_calls([launch], runtime.queue, {}, 6))

    arithmetic = best("multiply_add", (target, np.float32(0.5)), items, (1,) if on_cpu else None)
    copying = best("copy", (source, target), nbytes // 16, None)
    return Ceilings(
        round(2 * _CHAINS * _STEPS * width * items / arithmetic / 1e9, 1), round(2 * nbytes / copying / 1e9, 1)
    )

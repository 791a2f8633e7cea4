"""Asks a child process for the devices, so that no driver is loaded into pytest or a command."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any, TypeVar

import msgspec

from gemmref.core.device import GLES, OPENCL, DeviceInfo, backend_of
from gemmref.core.errors import UsageError
from gemmref.core.result import CaseStopped, Probes
from gemmref.runner.process import DeviceProcess
from gemmref.worker import backends, jobs

T = TypeVar("T")
_TIMEOUT = 120
# Oclgrind's own limits are far below those of the devices that it stands in for.
SIMULATOR_LIMITS = {"OCLGRIND_LOCAL_MEM_SIZE": str(1 << 20), "OCLGRIND_MAX_WGSIZE": "4096"}


def _ask(function: Callable[..., T], *arguments: Any) -> T:
    try:
        with DeviceProcess(None, SIMULATOR_LIMITS) as process:
            return process.call(_TIMEOUT, function, *arguments)
    except CaseStopped as failure:
        raise UsageError(f"a driver failed before any case, on gemmref's own small test: {failure}") from None


@cache
def list_devices(backend: str = OPENCL) -> list[DeviceInfo]:
    return _ask(backends.list_devices, backend)


def idle_drivers() -> list[str]:
    return _ask(backends.idle_drivers)


@cache
def find_device(spec: str | None, backend: str | None = None) -> DeviceInfo:
    """Without `backend`, that which the spec names."""
    device = _ask(backends.choose_device, backend or backend_of(spec), spec)
    if device.backend == GLES and device.kind == "gpu":
        with suppress(UsageError):  # a broken OpenCL driver is no reason to refuse GLES
            return on_its_bus(device, list_devices())
    return device


def on_its_bus(device: DeviceInfo, others: list[DeviceInfo]) -> DeviceInfo:
    """GLES tells no bus, and that is part of a GPU's lock. OpenCL does, but of twin GPUs it cannot say which."""
    buses = {other.bus for other in others if other.hardware == device.hardware}
    return msgspec.structs.replace(device, bus=buses.pop()) if len(buses) == 1 else device


def find_sanitizer() -> DeviceInfo | None:
    return next((device for device in list_devices() if device.kind == "simulator"), None)


def probe(device: DeviceInfo) -> Probes | None:
    """None where it has no kernels of its own to ask, or fails them; the cases will then show why."""
    try:
        with DeviceProcess(device) as process:
            return process.call(_TIMEOUT, jobs.probe)
    except CaseStopped:
        return None

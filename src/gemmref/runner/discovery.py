"""Asks a child process for the devices, so that no driver is loaded into pytest or a command."""

from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

from gemmref.core.device import DeviceInfo
from gemmref.core.errors import UsageError
from gemmref.core.result import CheckFailed
from gemmref.opencl.devices import choose_device, describe_all
from gemmref.runner.process import DeviceProcess

T = TypeVar("T")
_TIMEOUT = 120
# Oclgrind's own limits are far below those of the devices that it stands in for.
SIMULATOR_LIMITS = {"OCLGRIND_LOCAL_MEM_SIZE": str(1 << 20), "OCLGRIND_MAX_WGSIZE": "4096"}


def _ask(job: Callable[..., T], *arguments: Any) -> T:
    try:
        with DeviceProcess(None, SIMULATOR_LIMITS) as process:
            return process.call(_TIMEOUT, job, *arguments)
    except CheckFailed as failure:
        raise UsageError(f"an OpenCL driver failed while listing its devices: {failure}") from None


@cache
def list_devices() -> list[DeviceInfo]:
    return _ask(describe_all)


@cache
def find_device(spec: str | None) -> DeviceInfo:
    return _ask(choose_device, spec)


def find_sanitizer() -> DeviceInfo | None:
    return next((device for device in list_devices() if device.kind == "simulator"), None)

"""The back ends by name. A new one is added here."""

from functools import cache

from gemmref.core.device import OPENCL, DeviceInfo
from gemmref.device.backend import Backend
from gemmref.device.compiling import compiling
from gemmref.host.backend import HOST, HostBackend
from gemmref.host.cuda import CUDA, CudaBackend
from gemmref.opencl.backend import OpenCLBackend

_BACKENDS: dict[str, type[OpenCLBackend | HostBackend]] = {OPENCL: OpenCLBackend, HOST: HostBackend, CUDA: CudaBackend}


@cache
def open_backend(device: DeviceInfo) -> Backend:
    with compiling():  # loading a driver is no kernel's time either
        return _BACKENDS[device.backend](device)


def choose_device(backend: str, spec: str | None) -> DeviceInfo:
    return _BACKENDS[backend].choose(spec)


def list_devices() -> list[DeviceInfo]:
    """Those that users choose among. The other back ends have one each."""
    return OpenCLBackend.devices()


def idle_drivers() -> list[str]:
    return OpenCLBackend.idle_drivers()

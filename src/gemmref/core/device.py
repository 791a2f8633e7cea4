"""What is known of a device, as a plain value: a device can be described without having it."""

import re
from typing import Literal

import msgspec

Kind = Literal["gpu", "cpu", "accelerator", "simulator"]


class DeviceInfo(msgspec.Struct, frozen=True):
    name: str
    vendor: str = ""
    kind: Kind = "gpu"
    platform: str = ""
    driver: str = ""
    index: int = 0  # its place in `gemmref devices`
    bus: str = ""  # PCI address, where the driver tells it: it tells twin GPUs apart
    extensions: frozenset[str] = frozenset()
    compute_units: int = 1
    max_work_group: int = 256
    max_work_items: tuple[int, ...] = (256, 256, 256)
    local_memory: int = 32 << 10
    global_memory: int = 4 << 30
    max_allocation: int = 1 << 30
    host_memory: int = 4 << 30
    vector_width: int = 1  # floats in a native vector
    subnormals: bool = True  # CL_FP_DENORM for f32
    images: bool = False
    image_max_width: int = 0
    image_max_height: int = 0
    image_pitch_alignment: int = 0  # pixels
    compute_capability: int = 0  # NVIDIA's, as 90 for 9.0

    @property
    def model(self) -> str:
        """The name without PoCL's prefixes (`pthread-znver3-`, `cpu-`), which change between its versions."""
        return re.sub(r"^(pthread|cpu|basic)-([a-z0-9_]+-)*", "", self.name).strip()

    @property
    def identity(self) -> str:
        """What must agree for two runs' times to be comparable. The host and the driver need not."""
        return f"{self.vendor} | {self.model}"

    def __str__(self) -> str:
        return f"{self.model} ({self.platform}, driver {self.driver})" if self.platform else self.model

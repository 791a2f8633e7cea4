"""How a reshaped operand is cut into blocks, and when a reshaped RHS can be read as an image."""

from typing import NamedTuple

from gemmref.core.device import DeviceInfo
from gemmref.core.dtypes import DType
from gemmref.core.encoding import PIXEL
from gemmref.core.problem import ceil_div, round_up

IMAGE_FROM_BUFFER = "cl_khr_image2d_from_buffer"


class Blocks(NamedTuple):
    """ACL's GEMMLHSMatrixInfo or GEMMRHSMatrixInfo."""

    width: int  # m0 or n0
    k0: int
    count: int  # type: ignore[assignment]  # v0 or h0; it hides tuple.count
    interleave: bool
    transpose: bool
    export_to_cl_image: bool = False

    def reshaped_size(self, outer: int, k: int) -> tuple[int, int]:
        """Rows and columns of one reshaped matrix. `outer` is M for the LHS and N for the RHS."""
        span = self.width * self.count
        return ceil_div(outer, span), round_up(k, self.k0) * span


def update_padding_for_cl_image(columns: int, device: DeviceInfo) -> int:
    """The row stride, in elements, that lets an image alias a buffer with rows of `columns` elements."""
    alignment = device.image_pitch_alignment
    return round_up(columns, PIXEL * alignment) if alignment else columns


def image_obstacle(rhs: Blocks, n: int, k: int, batch: int, dtype: DType, device: DeviceInfo) -> str | None:
    """Why the reshaped RHS cannot be copied into an image. No size is named, so that reasons can be counted."""
    name, vector = ("k0", rhs.k0) if rhs.transpose else ("n0", rhs.width)
    rows, columns = rhs.reshaped_size(n, k)
    if vector % PIXEL:
        return f"an image needs {name} to be 4, 8 or 16"
    if dtype not in (DType.F32, DType.F16):
        return "an image holds only f32 or f16"
    if not device.images:
        return "the device has no images"
    if columns > PIXEL * device.image_max_width:
        return "the reshaped RHS is wider than the device's largest image"
    if rows * batch > device.image_max_height:
        return "the reshaped RHS is taller than the device's largest image"
    return None


def validate_image2d_support_on_rhs(
    rhs: Blocks, n: int, k: int, batch: int, dtype: DType, device: DeviceInfo
) -> str | None:
    """Why ACL, whose image aliases the buffer, refuses this RHS; None if it does not."""
    if not rhs.export_to_cl_image:
        return None
    if reason := image_obstacle(rhs, n, k, batch, dtype, device):
        return reason
    if IMAGE_FROM_BUFFER not in device.extensions:
        return f"the device lacks {IMAGE_FROM_BUFFER}"
    if not device.image_pitch_alignment:
        return "the device reports no image pitch alignment"
    return None

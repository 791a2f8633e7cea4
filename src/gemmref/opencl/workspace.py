"""What a subject draws on to plan its launches: programs, scratch memory and images."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import pyopencl as cl

from gemmref.core.blocks import IMAGE_FROM_BUFFER, PIXEL
from gemmref.core.dtypes import DType
from gemmref.core.problem import Layout
from gemmref.opencl.buffers import GuardedScratch
from gemmref.opencl.launch import Call, Launch, Stage
from gemmref.opencl.runtime import Patch, Runtime
from gemmref.opencl.source import Defines, load_source, with_defines


@cache
def _text(source: str, defines: tuple[tuple[str, int | float | str], ...]) -> str:
    """Cached so that the runtime looks a program up by one string object, without reading it again."""
    return with_defines(source, dict(defines))


class Workspace:
    def __init__(self, runtime: Runtime, guarded: bool = True) -> None:
        self.runtime = runtime
        self.device = runtime.device
        self.scratch_bytes = 0
        self._guarded = guarded
        self._scratch: list[GuardedScratch] = []

    def kernel(
        self,
        source: Path | str,
        name: str,
        defines: Defines | None = None,
        options: Sequence[str] = (),
        patch: Patch | None = None,
    ) -> cl.Kernel:
        """`source` is a file or the program's text. Each program is built once in a process."""
        text = load_source(source) if isinstance(source, Path) else source
        return self.runtime.kernel(_text(text, tuple((defines or {}).items())), name, options, patch)

    def scratch(self, nbytes: int, for_image: bool = False) -> cl.Buffer:
        """Under test it is filled with NaN, and writes around it fail the case."""
        self.scratch_bytes += nbytes
        if not self._guarded:
            return cl.Buffer(self.runtime.context, cl.mem_flags.READ_WRITE, max(nbytes, 1))
        # Canaries need a sub-buffer, and PoCL crashes on copying one to an image.
        self._scratch.append(GuardedScratch(self.runtime, nbytes, canaries=not for_image))
        return self._scratch[-1].buffer

    def image(self, buffer: cl.Buffer, layout: Layout, dtype: DType, stage: Stage) -> tuple[cl.Image, list[Launch]]:
        """A read-only RGBA image of the buffer's rows, and the launch that fills it where it cannot alias them."""
        channel = cl.channel_type.FLOAT if dtype is DType.F32 else cl.channel_type.HALF_FLOAT
        size = (layout.columns // PIXEL, layout.rows * layout.batch)
        arguments = (self.runtime.context, cl.mem_flags.READ_ONLY, cl.ImageFormat(cl.channel_order.RGBA, channel))
        if IMAGE_FROM_BUFFER in self.device.extensions:
            alias: Any = cl.ImageDescriptor()  # pyopencl's create_image refuses a buffer for two dimensions
            alias.image_type, alias.shape, alias.buffer = cl.mem_object_type.IMAGE2D, size, buffer
            alias.pitches = (layout.ld * dtype.numpy.itemsize, 0)
            alias.num_mip_levels = alias.num_samples = 0
            return cl.Image(*arguments, desc=alias), []
        image = cl.create_image(*arguments, size)
        area: dict[str, Any] = {"offset": 0, "origin": (0, 0), "region": size}
        return image, [Call(stage, lambda queue, _: cl.enqueue_copy(queue, image, buffer, **area))]

    def check_scratch(self) -> None:
        for scratch in self._scratch:
            scratch.check()

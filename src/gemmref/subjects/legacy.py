"""ACL's 2018 pipeline: a multiply that stores `alpha * A @ B`, then a separate kernel that adds `beta * C`."""

import msgspec

from gemmref.core.blocks import Blocks
from gemmref.core.config import FLAG, Config, ConfigSpace, Parameter, Settings
from gemmref.core.device import DeviceInfo
from gemmref.core.dtypes import Arithmetic, DType
from gemmref.core.paths import KERNELS
from gemmref.core.problem import Problem, ceil_div
from gemmref.opencl.launch import KernelLaunch, Launch
from gemmref.opencl.workspace import Workspace
from gemmref.subjects.arguments import pack_gemm, type_defines
from gemmref.subjects.panel import Panels, PanelStrategy
from gemmref.subjects.subject import Feature, Tile

_FMA = Parameter("fma", FLAG)


def _columns(dtype: DType) -> int:
    """A work-item takes 16 bytes of a row."""
    return 16 // dtype.numpy.itemsize


class LegacyPipeline(PanelStrategy):
    sources = (*PanelStrategy.sources, "matrix_addition.cl")
    dtypes = (DType.F32, DType.F16, DType.QS8, DType.QS16)
    features = PanelStrategy.features - {Feature.ACTIVATION}

    def tile(self, config: Config) -> Tile:
        return Tile(4, 16, 4)  # the widest type's edges, which include the others'

    def arithmetic(self, device: DeviceInfo, problem: Problem, config: Config) -> Arithmetic:
        return msgspec.structs.replace(super().arithmetic(device, problem, config), stored_product=True)

    def plan(self, workspace: Workspace, problem: Problem, config: Config) -> list[Launch]:
        launches = super().plan(workspace, problem.but(beta=0.0), config)
        if problem.beta == 0:
            return launches
        run = _columns(problem.dtype)
        kernel = workspace.kernel(KERNELS / "matrix_addition.cl", "add", type_defines(problem) | {"RUN": run})
        m, n, _, batch = problem.shape
        arguments = (pack_gemm(problem.but(alpha=1.0)), "c", "d")
        group = workspace.fitting_group(kernel, (16, 4, 1))
        return [*launches, KernelLaunch.covering("add", kernel, arguments, (ceil_div(n, run), m, batch), group)]


class NotReshaped(LegacyPipeline):
    name = "not_reshaped"
    space = ConfigSpace((Parameter("m0", range(1, 5)), _FMA))

    def panels(self, settings: Settings, dtype: DType) -> Panels:
        return Panels(Tile(settings["m0"], _columns(dtype), 4), fused=bool(settings["fma"]))


class InterleavedTransposed(LegacyPipeline):
    """Interleave4x4 and Transpose1xW are the reshaped layouts with k0 = 1."""

    name = "interleaved_transposed"
    space = ConfigSpace((Parameter("mult_interleave", (1, 2, 4)), Parameter("mult_transpose", (1, 2, 4)), _FMA))

    def panels(self, settings: Settings, dtype: DType) -> Panels:
        lhs = Blocks(4, 1, settings["mult_interleave"], interleave=False, transpose=True)
        rhs = Blocks(_columns(dtype), 1, settings["mult_transpose"], interleave=False, transpose=False)
        return Panels(Tile(4, rhs.width, 1), lhs, rhs, fused=bool(settings["fma"]))

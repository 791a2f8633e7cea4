"""ACL's three strategies."""

from gemmref.core.blocks import Blocks
from gemmref.core.config import FLAG, Config, ConfigSpace, Parameter, Settings
from gemmref.core.device import DeviceInfo
from gemmref.core.dtypes import DType
from gemmref.subjects.panel import EXTRAS, H0, K0, N0, RHS_FLAGS, V0, Panels, PanelStrategy, rhs_blocks
from gemmref.subjects.reshape import lhs_conflict
from gemmref.subjects.subject import Tile


def _tile(settings: Settings) -> Tile:
    return Tile(settings["m0"], settings["n0"], settings["k0"])


class Native(PanelStrategy):
    """Reads both operands in place."""

    name = "native"
    checks_every_activation = True  # for all the strategies, since they share the epilogue
    space = ConfigSpace((Parameter("m0", range(1, 9)), N0, K0, *EXTRAS))

    def panels(self, settings: Settings, dtype: DType) -> Panels:
        return Panels(_tile(settings))

    def timed_config(self, device: DeviceInfo, dtype: DType) -> Config:
        return (8, 16, 4) if device.has_fast_cores else (4, 4, 4)


class ReshapedRhsOnly(PanelStrategy):
    """Reshapes B, which pays when B is constant."""

    name = "reshaped_rhs_only"
    space = ConfigSpace((Parameter("m0", range(1, 9)), N0, K0, H0, *RHS_FLAGS, *EXTRAS))

    def panels(self, settings: Settings, dtype: DType) -> Panels:
        return Panels(_tile(settings), rhs=rhs_blocks(settings))

    def timed_config(self, device: DeviceInfo, dtype: DType) -> Config:
        return (8, 16, 4, 1, 0, 0) if device.has_fast_cores else (4, 4, 4, 16, 1, 0)


class Reshaped(PanelStrategy):
    """Reshapes both operands, and transposes the blocks of exactly one."""

    name = "reshaped"
    space = ConfigSpace(
        (Parameter("m0", range(2, 9)), N0, K0, V0, H0, Parameter("interleave_lhs", FLAG), *RHS_FLAGS, *EXTRAS),
        lambda settings: lhs_conflict(settings["m0"], not settings["transpose_rhs"]),
    )

    def panels(self, settings: Settings, dtype: DType) -> Panels:
        rhs = rhs_blocks(settings)
        lhs = Blocks(
            settings["m0"], settings["k0"], settings["v0"], bool(settings["interleave_lhs"]), not rhs.transpose
        )
        return Panels(_tile(settings), lhs, rhs)

    def timed_config(self, device: DeviceInfo, dtype: DType) -> Config:
        return (8, 16, 4, 1, 1, 0, 0, 0) if device.has_fast_cores else (8, 4, 4, 4, 16, 1, 1, 0)

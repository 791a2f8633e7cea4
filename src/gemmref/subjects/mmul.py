"""GEMM on a matrix unit, for f16 and bf16 with f32 sums (kernels/mmul.cl)."""

from enum import IntEnum

import msgspec

from gemmref.core.config import Config, ConfigSpace, Parameter, Settings
from gemmref.core.device import DeviceInfo
from gemmref.core.dtypes import Arithmetic, DType
from gemmref.core.problem import Problem
from gemmref.opencl.runtime import Patch
from gemmref.opencl.source import Defines
from gemmref.opencl.workspace import Workspace
from gemmref.subjects.reshape import SIDES, Reshaping, Side, aligned_layout, plan_alignment, reshaped_bytes
from gemmref.subjects.split_k import GROUPS_PER_UNIT, SplitStrategy
from gemmref.subjects.subject import Tile

_BLOCK_K = 64
# NVIDIA's program binary is PTX text. matrix_unit_nvidia.cl says why it is edited.
_RETARGET = ((".target sm_90", ".target sm_90a"), ("//sm_90a ", ""))


class Instruction(IntEnum):
    PORTABLE = 0
    MMA_SYNC = 1
    WGMMA = 2


def _items(settings: Settings) -> int:
    return 32 * (settings["block_m"] // settings["warp_m"]) * (settings["block_n"] // settings["warp_n"])


def _conflict(settings: Settings) -> str | None:
    if settings["block_m"] % settings["warp_m"] or settings["block_n"] % settings["warp_n"]:
        return "warp_m and warp_n must divide block_m and block_n"
    items, sums = _items(settings), settings["warp_m"] * settings["warp_n"] // 32
    if sums > 128 or items * (sums + 48) > 2**16 or items * 8 % settings["block_n"] or items * 8 % settings["block_m"]:
        return "the sums would not fit the registers, or the work-items do not divide into the tiles' rows"
    if (settings["block_m"] + settings["block_n"]) * 8 > 24 * items:
        return "a work-item would copy more than 24 chunks of each stage"
    whole_slabs = settings["warp_m"] == 16 and settings["block_m"] % 64 == 0 and settings["warp_n"] % 64 == 0
    if settings["instruction"] == Instruction.WGMMA and not (whole_slabs and settings["stages"] >= 3):
        return "wgmma needs warp_m 16, block_m and warp_n in multiples of 64, and at least 3 stages"
    return None


class Mmul(SplitStrategy):
    name = "mmul"
    sources = ("mmul.cl", "reshape.cl")
    dtypes = (DType.F16, DType.BF16)
    run = 8
    space = ConfigSpace(
        (
            Parameter("block_m", (16, 32, 64, 128, 256)),
            Parameter("block_n", (64, 128, 256)),
            Parameter("warp_m", (16, 32, 64)),
            Parameter("warp_n", (16, 32, 64, 128, 256)),
            Parameter("stages", (2, 3, 4, 5, 6, 8)),
            Parameter("instruction", (0, 1, 2), searched=(1, 2)),
            GROUPS_PER_UNIT,
        ),
        _conflict,
    )

    def block(self, settings: Settings) -> Tile:
        return Tile(settings["block_m"], settings["block_n"], _BLOCK_K)

    def items(self, settings: Settings) -> int:
        return _items(settings)

    def local_bytes(self, settings: Settings, sum_bytes: int) -> int:
        m, n, k = self.block(settings)
        return max(settings["stages"] * (m + n) * k * 2, m * (n + self.run) * sum_bytes) + 1024

    def code_variant(self, config: Config) -> int:
        return self.space.settings(config)["instruction"]

    def arithmetic(self, device: DeviceInfo, problem: Problem, config: Config) -> Arithmetic:
        usual = super().arithmetic(device, problem, config)
        in_hardware = self.space.settings(config)["instruction"] != Instruction.PORTABLE
        return msgspec.structs.replace(usual, truncates=True) if in_hardware else usual

    def obstacle(self, device: DeviceInfo, problem: Problem, config: Config) -> str | None:
        settings = self.space.settings(config)
        if settings["instruction"] == Instruction.MMA_SYNC and device.compute_capability < 80:
            return "mma.sync needs an NVIDIA GPU of compute capability 8.0 or later"
        if settings["instruction"] == Instruction.WGMMA and device.compute_capability != 90:
            return "wgmma needs an NVIDIA GPU of compute capability 9.0"
        if "a" in problem.transposed and settings["block_m"] < 64:
            return "a transposed A needs block_m of at least 64"
        return super().obstacle(device, problem, config)

    def defines(self, device: DeviceInfo, problem: Problem, settings: Settings) -> Defines:
        defines = {**super().defines(device, problem, settings), "A_ALIGNED": 1, "B_ALIGNED": 1}  # or are copied
        if settings["instruction"] == Instruction.WGMMA:
            count = settings["warp_n"] // 2
            sums = ",".join(f"%{index}" for index in range(count))
            defines["WGMMA_OPERANDS"] = f'"{{{sums}}}, %{count}, %{count + 1}, 1, 1, 1, %{count + 2}, %{count + 3}"'
            defines["WGMMA_SUMS(sums)"] = ",".join(
                f'"+f"(sums[0][{index // 4}][{index % 4}])' for index in range(count)
            )
        return defines

    def patch(self, settings: Settings) -> Patch:
        return _RETARGET if settings["instruction"] == Instruction.WGMMA else ()

    def _unaligned(self, problem: Problem) -> list[Side]:
        return [side for side in SIDES if not problem.layout(side).is_aligned(self.run)]

    def replacements(self, workspace: Workspace, problem: Problem) -> dict[str, Reshaping]:
        return {side: plan_alignment(workspace, problem, side, self.run) for side in self._unaligned(problem)}

    def scratch_bytes(self, device: DeviceInfo, problem: Problem, config: Config) -> list[int]:
        copies = (aligned_layout(problem.layout(side), self.run) for side in self._unaligned(problem))
        return [*super().scratch_bytes(device, problem, config), *(reshaped_bytes(x, problem.dtype) for x in copies)]

    def timed_config(self, device: DeviceInfo, dtype: DType) -> Config | None:
        if device.compute_capability < 80:
            return None
        if device.compute_capability == 90:
            return (128, 128, 16, 128, 4, Instruction.WGMMA.value, 1)
        return (64, 64, 32, 32, 2, Instruction.MMA_SYNC.value, 2)

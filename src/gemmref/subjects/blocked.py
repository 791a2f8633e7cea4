"""Cache-blocked GEMM for CPUs (kernels/blocked.cl)."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pyopencl as cl

from gemmref.core.config import FLAG, Config, ConfigSpace, Parameter, Settings
from gemmref.core.device import DeviceInfo
from gemmref.core.dtypes import FLOATS, WEIGHTS, DType
from gemmref.core.problem import Problem, Shape, ceil_div, round_up
from gemmref.opencl.launch import Launch
from gemmref.opencl.source import Defines
from gemmref.opencl.workspace import Workspace
from gemmref.subjects.split_k import Grid, SplitStrategy, split_evenly, sum_bytes
from gemmref.subjects.strategy import Strategy
from gemmref.subjects.subject import Tile

_MAX_DEPTH = 512
_MOST_ON_ONE_LANE = 2**20  # multiply-adds
# What it costs to move an element, in multiply-adds: a core does about 32 of those, or copies about 3, in a cycle.
_PACKING_COST, _ADDING_COST, _LAUNCH_COST = 12, 40, 2_000_000
_WAKING_COST = 600_000  # of a runtime's other threads


class _Cut(NamedTuple):
    rows: int
    columns: int  # of the widest work-group
    grid: Grid


@lru_cache(maxsize=1024)
def _cut(shape: Shape, cores: int, m0: int, n0: int, slab_columns: int) -> _Cut:
    """The division of M, N and K among work-groups under which the busiest core has least to do."""
    m, n, k, batch = (max(size, 1) for size in shape)
    panels = ceil_div(n, n0)
    least_across = ceil_div(panels, ceil_div(slab_columns, n0))
    counts = [count for count in range(1, cores + 1) if cores % count == 0 or count.bit_count() == 1]

    def candidate(down: int, across: int, splits: int) -> _Cut:
        rows, columns = round_up(ceil_div(m, down), m0), ceil_div(panels, across) * n0
        across = min(across, ceil_div(shape.n, n0))
        return _Cut(rows, columns, split_evenly(ceil_div(shape.m, rows), across, k, splits, 64))

    def cost(cut: _Cut) -> float:
        rows, _, (down, across, splits, depth) = cut
        groups = down * across * splits * batch
        rounds = max(ceil_div(groups, cores), 1)
        columns = ceil_div(panels * rounds, max(across, 1)) * n0 / rounds  # on average, for the busiest core
        group = min(depth, k) * (rows * columns + _PACKING_COST * (rows + columns))
        adding = _LAUNCH_COST + _ADDING_COST * splits * m * n * batch / cores if splits > 1 else 0
        return rounds * group + adding + _WAKING_COST * (groups > 1)

    options = (
        candidate(down, round_up(least_across, across), splits)
        for down in counts
        for across in counts
        for splits in counts
        if splits == 1 or down * across * splits <= cores
    )
    return min(options, key=cost)


class Blocked(SplitStrategy):
    name = "blocked"
    sources = ("blocked.cl",)
    dtypes = (*FLOATS, *WEIGHTS)
    run = 16
    space = ConfigSpace(
        (
            Parameter("m0", range(1, 15), searched=(1, 2, 3, 4, 5, 6, 7, 8, 12, 14)),
            Parameter("n0", (16, 32, 48, 64, 80, 96, 128, 256)),
            Parameter("slab_k", range(1, _MAX_DEPTH + 1), searched=(8, 16, 32, 64, 128, 192, 256, 384, 512)),
            Parameter("slab_n", range(16, 8193), searched=(128, 192, 256, 384, 512, 768, 1024, 2048, 4096)),
            Parameter("pack_a", FLAG),
            Parameter("pack_b", FLAG),
        ),
        lambda settings: (
            "m0 * n0 must be at most 448, to fit the registers" if settings["m0"] * settings["n0"] > 448 else None
        ),
    )

    def suits(self, dtype: DType, config: Config) -> bool:
        return dtype not in WEIGHTS or self.space.settings(config)["slab_k"] % self.run == 0

    def block(self, settings: Settings) -> Tile:
        return Tile(settings["m0"], settings["n0"], self.run)

    def items(self, settings: Settings) -> int:
        return 1

    def local_bytes(self, settings: Settings, problem: Problem) -> int:
        slab = settings["slab_k"] * round_up(settings["slab_n"], settings["n0"])
        return sum_bytes(problem) * (slab + settings["m0"] * (_MAX_DEPTH + self.run))

    def defines(self, device: DeviceInfo, problem: Problem, settings: Settings) -> Defines:
        hints = {"PREFETCH": 1, "MASKED_EDGES": 1} if device.kind == "cpu" and device.is_pocl else {}
        fixed = {name.upper(): settings[name] for name in ("m0", "n0", "pack_a", "pack_b")}
        return {**fixed, "MAX_DEPTH": _MAX_DEPTH, "A_ALIGNED": 0, "B_ALIGNED": 0, **hints}

    def _cut(self, device: DeviceInfo, shape: Shape, settings: Settings) -> _Cut:
        return _cut(shape, device.compute_units, settings["m0"], settings["n0"], settings["slab_n"])

    def grid(self, device: DeviceInfo, problem: Problem, settings: Settings) -> Grid:
        return self._cut(device, problem.shape, settings).grid

    def obstacle(self, device: DeviceInfo, problem: Problem, config: Config) -> str | None:
        rows, columns, grid = self._cut(device, problem.shape, self.space.settings(config))
        has_watchdog = not device.has_fast_cores and device.kind != "simulator"
        if has_watchdog and rows * columns * grid.depth > _MOST_ON_ONE_LANE:
            return "blocked is for CPUs: here one work-item would run for so long that the driver might end it"
        return super().obstacle(device, problem, config)

    def cost(self, device: DeviceInfo, problem: Problem, config: Config) -> float:
        return Strategy.cost(self, device, problem, config)  # its work-groups are cut to fit the cores

    def keeps_partials(self, device: DeviceInfo, problem: Problem, settings: Settings) -> bool:
        return problem.shape.k > settings["slab_k"] or super().keeps_partials(device, problem, settings)

    def last_split_can_add(self, device: DeviceInfo) -> bool:
        return False

    def preparation(self, workspace: Workspace, problem: Problem, settings: Settings) -> tuple[list[Launch], list[Any]]:
        rows, columns, grid = self._cut(workspace.device, problem.shape, settings)
        depth = max(min(grid.depth, problem.shape.k), 1)
        even = round_up(ceil_div(depth, ceil_div(depth, settings["slab_k"])), self.run)  # no short last stretch
        stretch = min(even, settings["slab_k"])
        slab = cl.LocalMemory(columns * stretch * sum_bytes(problem))
        return [], [np.array([rows, grid.across, stretch, 0], np.int32).tobytes(), slab]

    def timed_config(self, device: DeviceInfo, dtype: DType) -> Config | None:
        """Six rows of sums that fill three quarters of the registers, and a slab that fills half the local memory."""
        if not device.has_fast_cores:
            return None
        size = dtype.usual_accumulator.numpy.itemsize
        n0 = 256 // size if device.vector_width >= 16 else 16
        elements = min(device.local_memory // 2, (512 if device.vector_width >= 16 else 256) << 10) // size
        slab_k = min(256, elements // n0)
        return (6 if size * n0 != 128 else 3, n0, slab_k, elements // slab_k, 1, 1)

"""The strategies that give each work-group a block of the result and a split of K (kernels/split_k.cl)."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gemmref.core.config import Config, Parameter, Settings
from gemmref.core.device import DeviceInfo
from gemmref.core.paths import KERNELS
from gemmref.core.problem import Problem, Shape, ceil_div, round_up
from gemmref.opencl.launch import KernelLaunch, Launch
from gemmref.opencl.runtime import Patch
from gemmref.opencl.source import Defines
from gemmref.opencl.workspace import Workspace
from gemmref.subjects.arguments import pack_gemm, type_defines
from gemmref.subjects.reshape import SIDES, Reshaping, Side, plain_form
from gemmref.subjects.strategy import Strategy, group_obstacle
from gemmref.subjects.subject import Tile

# K is split until there are this many work-groups for each compute unit; 0 never splits it. Unlike a number of
# splits, this carries over from a tuned shape to its neighbours.
GROUPS_PER_UNIT = Parameter("groups_per_unit", range(257), searched=(0, 1, 2, 3, 4, 6, 8))
_PACKED = {8: "uint2", 16: "uint4", 32: "uint8"}


class Grid(NamedTuple):
    tiles: int  # blocks in one batch's result
    splits: int
    depth: int  # products in a split


class SplitStrategy(Strategy):
    run: int  # the kernel's RUN

    @abstractmethod
    def block(self, settings: Settings) -> Tile: ...

    @abstractmethod
    def items(self, settings: Settings) -> int:
        """In a work-group."""

    @abstractmethod
    def local_bytes(self, settings: Settings, sum_bytes: int) -> int: ...

    def defines(self, device: DeviceInfo, problem: Problem, settings: Settings) -> Defines:
        values: dict[str, int | str] = {
            name.upper(): settings[name] for name in settings if name != GROUPS_PER_UNIT.name
        }
        a, b = (self._has_aligned_runs(problem, side, settings) for side in SIDES)
        if device.kind == "cpu":  # it gains nothing by the mixed variants, each of which is a program to compile
            a = b = a and b
        packed = _PACKED[self.run * problem.dtype.numpy.itemsize]
        return values | {"PACKED": packed, "A_ALIGNED": int(a), "B_ALIGNED": int(b)}

    def _has_aligned_runs(self, problem: Problem, side: Side, settings: Settings) -> bool:
        layout, block = problem.layout(side), self.block(settings)
        lines_in_runs = (layout.columns | (block.m if side == "a" else block.n)) % self.run == 0
        return layout.is_aligned(self.run) and bool(plain_form(problem, side).along_k or lines_in_runs)

    def patch(self, settings: Settings) -> Patch:
        return ()

    def replacements(self, workspace: Workspace, problem: Problem) -> dict[str, Reshaping]:
        """The operands that must be put in another form first."""
        return {}

    def more_arguments(self, device: DeviceInfo, problem: Problem, settings: Settings) -> Sequence[Any]:
        return ()

    def grid(self, device: DeviceInfo, shape: Shape, settings: Settings) -> Grid:
        block = self.block(settings)
        tiles = ceil_div(shape.m, block.m) * ceil_div(shape.n, block.n)
        splits = settings[GROUPS_PER_UNIT.name] * device.compute_units // max(tiles * shape.batch, 1)
        return split_evenly(tiles, shape.k, splits, block.k)

    def keeps_partials(self, device: DeviceInfo, shape: Shape, settings: Settings) -> bool:
        return self.grid(device, shape, settings).splits > 1

    def tile(self, config: Config) -> Tile:
        return self.block(self.space.settings(config))

    def waste(self, device: DeviceInfo, shape: Shape, config: Config) -> float:
        """Ragged blocks count whole, and so does a last round of work-groups that leaves compute units idle."""
        settings = self.space.settings(config)
        block, (tiles, splits, depth) = self.block(settings), self.grid(device, shape, settings)
        return (
            2 * round_up(tiles * splits * shape.batch, device.compute_units) * block.m * block.n * depth / shape.flops
        )

    def obstacle(self, device: DeviceInfo, problem: Problem, config: Config) -> str | None:
        settings = self.space.settings(config)
        return group_obstacle(device, self.items(settings), self.local_bytes(settings, sum_bytes(problem)))

    def scratch_bytes(self, device: DeviceInfo, problem: Problem, config: Config) -> list[int]:
        return [self._partials_bytes(device, problem, self.space.settings(config))]

    def _partials_bytes(self, device: DeviceInfo, problem: Problem, settings: Settings) -> int:
        m, n, _, batch = shape = problem.shape
        copies = self.grid(device, shape, settings).splits * self.keeps_partials(device, shape, settings)
        return copies * batch * m * round_up(n, self.run) * sum_bytes(problem)

    def plan(self, workspace: Workspace, problem: Problem, config: Config) -> list[Launch]:
        device, settings = workspace.device, self.space.settings(config)
        source, (m, n, _, batch) = KERNELS / self.sources[0], problem.shape
        grid, items = self.grid(device, problem.shape, settings), self.items(settings)
        orientations = {"A_ALONG_K": plain_form(problem, "a").along_k, "B_ALONG_K": plain_form(problem, "b").along_k}
        defines = {**type_defines(problem), **orientations, **self.defines(device, problem, settings)}
        nbytes = self._partials_bytes(device, problem, settings)
        partials = workspace.scratch(nbytes) if nbytes else None
        replaced = self.replacements(workspace, problem)
        gemm = pack_gemm(problem, **{side: each.layout for side, each in replaced.items()})
        names = (part.name for side in SIDES for part in problem.parts(side))
        factors = [replaced[name].buffer if name in replaced else name for name in names]
        arguments = (
            gemm,
            np.int32(grid.depth),
            *factors,
            "c",
            "d",
            partials,
            *self.more_arguments(device, problem, settings),
        )
        multiply = workspace.kernel(source, "multiply", defines, patch=self.patch(settings))
        launches = [each.launch for each in replaced.values()]
        launches.append(
            KernelLaunch("multiply", multiply, arguments, (grid.tiles * items, grid.splits, batch), (items, 1, 1))
        )
        if grid.splits > 1:
            add = workspace.kernel(source, "add_splits", defines, patch=self.patch(settings))
            runs = m * ceil_div(n, self.run)
            # Where the result is too small to fill a GPU, work-items share out the splits too.
            slices = (
                1 if device.kind == "cpu" or grid.splits < 8 or runs * batch > 2**15 else 4 if grid.splits < 32 else 16
            )
            arguments = (gemm, np.int32(grid.splits), partials, "c", "d")
            group = workspace.fitting_group(add, (256 // slices, slices, 1))
            launches.append(KernelLaunch.covering("add", add, arguments, (runs, group[1], batch), group))
        return launches


def sum_bytes(problem: Problem) -> int:
    return problem.dtype.usual_accumulator.numpy.itemsize


def split_evenly(tiles: int, k: int, splits: int, step: int) -> Grid:
    """At most `splits`, each a multiple of `step` deep."""
    depth = round_up(ceil_div(max(k, 1), max(splits, 1)), step)
    return Grid(tiles, ceil_div(max(k, 1), depth), depth)

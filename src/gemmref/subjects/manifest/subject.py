"""A kernel with a manifest, as a subject."""

import hashlib
import itertools
import math
import re
from pathlib import Path
from typing import Any

import msgspec
import pyopencl as cl

from gemmref.core.c_source import without_comments
from gemmref.core.config import Config
from gemmref.core.device import DeviceInfo
from gemmref.core.dtypes import Arithmetic, DType
from gemmref.core.errors import UsageError
from gemmref.core.problem import Problem, Shape, ceil_div
from gemmref.core.result import CheckFailed
from gemmref.opencl.launch import KernelLaunch, Launch
from gemmref.opencl.runtime import Recipe, Runtime
from gemmref.opencl.source import with_defines
from gemmref.opencl.workspace import Workspace
from gemmref.subjects.checkable import Tier
from gemmref.subjects.manifest.arguments import FLOAT_TYPES, Buffer, LocalMemory, Number, read_argument
from gemmref.subjects.manifest.expressions import Expression, Values
from gemmref.subjects.manifest.fitting import Fitter
from gemmref.subjects.manifest.names import NUMBERS, SCALARS, placement_names, values_of
from gemmref.subjects.manifest.program import Program
from gemmref.subjects.manifest.schema import as_list, read_manifest
from gemmref.subjects.manifest.signature import Signature
from gemmref.subjects.manifest.tuning import Axes
from gemmref.subjects.strategy import group_obstacle
from gemmref.subjects.subject import Subject, Tile, features_of

_SAMPLE = Shape(64, 64, 64)
_MAX_CONFIGS = 100_000  # that the full tier lists
_LEAST_TILE, _MOST_TILE = 16, 256
_MANY_TILES = 2**8 * 9 * 5 * 7  # a multiple of every likely tile
_PROBLEM_NAME, _QUALIFIED = re.compile(rf"\b({'|'.join(NUMBERS)})\b"), r"problem_\1"  # a kernel's n may be M


class ManifestSubject(Subject):
    def __init__(self, path: Path) -> None:
        self._path, manifest = path, read_manifest(path)
        self._manifest, self._program = manifest, Program(manifest, path)
        self.name, self.dtypes = manifest.name, (manifest.storage,)
        self.digest = hashlib.sha256(msgspec.json.encode([manifest, self._program.text])).hexdigest()[:16]
        self.features = frozenset(features_of(Problem(_SAMPLE, transposed=manifest.transposed)))
        self._read_expressions()
        self._kernels: dict[tuple[Runtime, Config], cl.Kernel] = {}
        self._try_expressions()

    def _read_expressions(self) -> None:
        manifest, path = self._manifest, self._path
        self.in_place = "d" not in (str(term).strip() for term in manifest.args)
        known = [name for name in NUMBERS if not self.in_place or name not in placement_names("d")]
        known += [*self._program.numbers, *self._program.axes]
        self._arguments = [read_argument(term, f"{path}: args", known, manifest.sums) for term in manifest.args]
        self._global = [Expression(term, f"{path}: global", known) for term in manifest.global_size]
        self._local = [Expression(term, f"{path}: local", known) for term in manifest.local or ()]
        requires = [Expression(text, f"{path}: requires", known) for text in as_list(manifest.requires)]
        self._conditions = [part for condition in requires for part in condition.conjuncts()]
        passed = [argument.expression for argument in self._arguments if isinstance(argument, Number)]
        taken = {name for each in (*passed, *self._global) for name in each.names}
        taken |= {argument.written for argument in self._arguments if isinstance(argument, Buffer)}
        self._check_taken(taken)
        self._fitter = Fitter(manifest, taken, self._conditions)
        self._axes = Axes(self._program.axes, self._program.numbers, self._conditions)
        self.space = self._axes.space
        self.varies_group_size = not self._local or any(name in NUMBERS for size in self._local for name in size.names)
        self.not_varied = [name for name in NUMBERS if name not in (*self._fitter.varied, *placement_names("d"))]

    def _error(self, cause: str) -> UsageError:
        return UsageError(f"{self._path}: {cause}")

    def _check_taken(self, taken: set[str]) -> None:
        manifest = self._manifest
        needs_c = self.in_place or "beta" in taken or bool(manifest.beta)
        if missing := [name for name in "ab" + "c" * needs_c if name not in taken]:
            raise self._error(f"args lacks the buffer {missing[0]!r}")
        if both := [name for name in SCALARS if name in taken and getattr(manifest, name) is not None]:
            raise self._error(f"{both[0]} is in args, so it cannot also have a fixed value")
        if self._local and len(self._local) != len(self._global):
            raise self._error(f"global has {len(self._global)} axes, but local has {len(self._local)}")

    def _try_expressions(self) -> None:
        """So that a wrong one is reported before any device work."""
        for config in self.configs("quick"):
            if problem := self.admit(Problem(_SAMPLE, self.dtypes[0]), config):
                values = self._values(problem, config)
                self._ranges(values)
                self._local_bytes(values)
                return
        conditions = " and ".join(condition.text for condition in self._conditions) or "the types in args"
        raise self._error(f"requires: found no sizes and defines that satisfy {conditions}")

    def configs(self, tier: Tier) -> list[Config]:
        if tier == "quick":
            return self._axes.covering_configs()
        if self.space.size > _MAX_CONFIGS:
            raise self._error(f"the defines give {self.space.size} configs; the full tier takes {_MAX_CONFIGS} at most")
        return self._axes.every_config()

    def arithmetic(self, device: DeviceInfo, problem: Problem, config: Config) -> Arithmetic:
        manifest, usual = self._manifest, device.arithmetic(self._manifest.sums)
        return Arithmetic(
            manifest.sums,
            scalar=self._scalar_type(),
            truncates=manifest.rounding == "truncate" or usual.truncates,
            stored_product=manifest.stored_product,
            deterministic=manifest.deterministic,
            flushes_subnormals=self._program.flushes_subnormals or usual.flushes_subnormals,
        )

    def _scalar_type(self) -> DType:
        """The narrowest type that alpha or beta passes through."""
        scalars = [x for x in self._arguments if isinstance(x, Number) and set(SCALARS) & set(x.expression.names)]
        types = [self._manifest.sums, *(FLOAT_TYPES[scalar.type] for scalar in scalars)]
        return min(types, key=lambda dtype: dtype.float_format.precision)

    def _defines(self, config: Config) -> dict[str, int | float]:
        return self._program.numbers | self.space.settings(config)

    def _values(self, problem: Problem, config: Config) -> dict[str, Any]:
        rounded = {name: float(self._scalar_type().numpy.type(getattr(problem, name))) for name in SCALARS}
        return values_of(problem) | rounded | self._defines(config)

    def _ranges(self, values: Values) -> tuple[tuple[int, ...], tuple[int, ...]]:
        items = tuple(size.whole(values, least=0) for size in self._global)
        return items, tuple(size.whole(values, least=int(all(items))) for size in self._local)

    def _local_bytes(self, values: Values) -> int:
        return sum(x.expression.whole(values, least=0) for x in self._arguments if isinstance(x, LocalMemory))

    def admit(self, problem: Problem, config: Config) -> Problem | None:
        if features_of(problem) - self.features or not (fitted := self._fitter.fit(problem, self._defines(config))):
            return None
        values = values_of(fitted) | self._defines(config)
        return fitted if all(x.fits(values) for x in self._arguments if isinstance(x, Number)) else None

    def refusal(self, problem: Problem, config: Config) -> str:
        values = values_of(problem) | self._defines(config)
        if broken := next((condition for condition in self._conditions if not condition.holds(values)), None):
            return f"{self.name} requires {broken.text}"
        return super().refusal(problem, config)

    def obstacle(self, device: DeviceInfo, problem: Problem, config: Config) -> str | None:
        values = self._values(problem, config)
        group = self._ranges(values)[1]
        if any(size > most for size, most in zip(group, device.max_work_items, strict=False)):
            return "the work-group is larger than the device allows"
        return group_obstacle(device, math.prod(group), self._local_bytes(values))

    def tile(self, config: Config) -> Tile:
        """What one work-group covers, read off the range. K's step does not show there, so the defines stand in."""
        if self._manifest.tile:
            return Tile(*self._manifest.tile)
        defines = self._defines(config)
        smallest = self._fitter.fit(Problem(Shape(1, 1, 1)), defines) or Problem(Shape(1, 1, 1))
        m, n = (self._group_extent(axis, config) for axis in "mn")
        steps = [int(value) for name, value in defines.items() if "K" in name.replace("BLOCK", "") and 0 < value <= 128]
        sizes = zip((m, n, max(steps, default=min(m, n, 32))), smallest.shape, strict=False)
        return Tile(*(min(max(size, least, _LEAST_TILE), _MOST_TILE) for size, least in sizes))

    def source(self, config: Config) -> str:
        """With statements in front that say what the kernel's parameters and its range stand for."""
        listed = re.search(rf"\b{re.escape(self._manifest.kernel)}\s*\(([^)]*)\)", without_comments(self._program.text))
        names = re.findall(r"(\w+)\s*(?:,|$)", listed[1]) if listed else []
        pairs = zip(names, self._arguments, strict=False)
        meanings = {name: argument.expression.text for name, argument in pairs if isinstance(argument, Number)}
        for axis, (items, group) in enumerate(itertools.zip_longest(self._global, self._local)):
            meanings[f"global_size_{axis}"] = items.text
            if group:
                meanings |= {f"local_size_{axis}": group.text, f"num_groups_{axis}": f"({items.text}) / ({group.text})"}
        statements = "".join(f"{name} = {_PROBLEM_NAME.sub(_QUALIFIED, text)};\n" for name, text in meanings.items())
        return with_defines(statements + self._program.text, self._program.defines | self.space.settings(config))

    def _group_extent(self, axis: str, config: Config) -> int:
        def groups(size: int) -> list[int]:
            shape = Shape(_MOST_TILE, _MOST_TILE, _MOST_TILE)._replace(**{axis: size})
            items, group = self._ranges(self._values(Problem(shape), config))
            return list(map(ceil_div, items, [max(size, 1) for size in group] or [1, 1, 1]))

        added = max(more - fewer for fewer, more in zip(groups(_MANY_TILES), groups(2 * _MANY_TILES), strict=True))
        return round(_MANY_TILES / added) if added > 0 else 1

    def plan(self, workspace: Workspace, problem: Problem, config: Config) -> list[Launch]:
        key = (workspace.runtime, config)
        if key not in self._kernels:
            self._kernels[key] = self._build(*key)
        values = self._values(problem, config)
        items, group = self._ranges(values)
        arguments = [argument.value(values) for argument in self._arguments]
        return [KernelLaunch("multiply", self._kernels[key], arguments, items, group or None)]

    def _build(self, runtime: Runtime, config: Config) -> cl.Kernel:
        name, defines = self._manifest.kernel, self._program.defines | self.space.settings(config)
        recipe = Recipe(with_defines(self._program.text, defines), tuple(self._program.options))
        try:
            names = runtime.program(recipe).kernel_names.split(";")
        except CheckFailed as failure:
            if "invalid build option" in str(failure).lower().replace("_", " "):
                raise self._error(f"options: {failure}") from None
            raise
        if name not in names:
            raise self._error(f"{self._manifest.source} has no kernel {name!r}; it has: {', '.join(names) or 'none'}")
        kernel = runtime.kernel(recipe, name)
        if cause := Signature(runtime, kernel, recipe).disagreement(self._arguments, self.dtypes[0]):
            raise self._error(cause)
        return kernel

"""ACL's 2018 pipeline as GLES compute shaders. The strategies keep the names and the configs of their OpenCL twins."""

import hashlib
import itertools
import math
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import msgspec
from numpy.typing import ArrayLike

from gemmref.core.config import Config, Settings
from gemmref.core.device import GLES, DeviceInfo
from gemmref.core.dtypes import Arithmetic, DType
from gemmref.core.paths import KERNELS
from gemmref.core.problem import OPERANDS, Layout, Problem, ceil_div
from gemmref.device.backend import Stage
from gemmref.gles.devices import FMA_EXTENSION
from gemmref.gles.dispatch import Binding, Dispatch
from gemmref.gles.workspace import Workspace
from gemmref.opencl.source import load_source
from gemmref.selection import gles
from gemmref.subjects.auto import Auto
from gemmref.subjects.legacy import InterleavedTransposed, NotReshaped
from gemmref.subjects.reshape import SIDES, Side
from gemmref.subjects.strategy import Strategy
from gemmref.subjects.subject import Feature, Tile

_GROUP = (16, 4, 1)
# For a range that is one wide. Neighbouring rows then run in lockstep, so a race for a word that they share shows too.
_COLUMN_GROUP = (1, 64, 1)
_QUAD = 4  # elements


class _Matrix(NamedTuple):
    """The `Matrix` of kernels/gles/problem.glsl."""

    offset: int
    row_step: int
    column_step: int
    batch_step: int

    @classmethod
    def of(cls, layout: Layout, turned: bool = False) -> "_Matrix":
        steps = (1, layout.ld) if layout.transposed != turned else (layout.ld, 1)
        return cls(layout.offset, *steps, layout.stride)


def _uniforms(problem: Problem, **replaced: _Matrix) -> dict[str, ArrayLike]:
    matrices = {str(operand): _Matrix.of(problem.layout(operand)) for operand in OPERANDS} | replaced
    places = {f"{name}.{field}": x for name, matrix in matrices.items() for field, x in matrix._asdict().items()}
    return {**places, **problem.shape._asdict(), "alpha": problem.alpha, "beta": problem.beta}


class _Pass(NamedTuple):
    """One shader over its whole range."""

    stage: Stage
    shader: str
    defines: Mapping[str, int]
    bindings: Sequence[Binding]
    uniforms: Mapping[str, ArrayLike]
    invocations: tuple[int, int, int]

    def dispatches(self, workspace: Workspace, dtype: DType) -> list[Dispatch]:
        """As many as the device's limit on work-groups makes it take."""
        group = _COLUMN_GROUP if self.invocations[0] == 1 else _GROUP
        shared = {"HALF": int(dtype is DType.F16), "FMA": 0, "GROUP_X": group[0], "GROUP_ITEMS": math.prod(group)}
        program = workspace.program(load_source(KERNELS / "gles" / self.shader), {**shared, **self.defines})
        axes = [
            [(first * size, min(most, groups - first)) for first in range(0, groups, most)]
            for groups, size, most in zip(
                map(ceil_div, self.invocations, group), group, workspace.device.max_groups, strict=True
            )
        ]
        parts = (zip(*part, strict=True) for part in itertools.product(*axes))
        return [
            Dispatch(self.stage, program, self.bindings, {**self.uniforms, "origin": origin}, groups)
            for origin, groups in parts
        ]


class ShaderPipeline(Strategy):
    """A multiply that stores `alpha * A @ B`, and then, unless beta is 0, a shader that adds `beta * C`."""

    backend = GLES
    dtypes = (DType.F32, DType.F16)
    features = frozenset({Feature.TRANSPOSED, Feature.BIAS})

    @abstractmethod
    def _product(self, workspace: Workspace, problem: Problem, settings: Settings) -> list[_Pass]: ...

    def tile(self, config: Config) -> Tile:
        return Tile(4, 16, 4)

    def arithmetic(self, device: DeviceInfo, problem: Problem, config: Config) -> Arithmetic:
        return msgspec.structs.replace(super().arithmetic(device, problem, config), stored_product=True)

    def obstacle(self, device: DeviceInfo, problem: Problem, config: Config) -> str | None:
        if self.space.settings(config)["fma"] and FMA_EXTENSION not in device.extensions:
            return f"fma() needs {FMA_EXTENSION}"
        return None

    def plan(self, workspace: Any, problem: Problem, config: Config) -> list[Any]:
        passes, (m, n, _, batch) = self._product(workspace, problem, self.space.settings(config)), problem.shape
        if problem.beta != 0:
            invocations = (ceil_div(n, _QUAD), m, batch)
            passes.append(_Pass("add", "matrix_addition.comp", {}, ["d", "c"], _uniforms(problem), invocations))
        return [dispatch for each in passes for dispatch in each.dispatches(workspace, problem.dtype)]


class NotReshapedShaders(ShaderPipeline):
    name, space = NotReshaped.name, NotReshaped.space
    sources = ("gles/not_reshaped.comp", "gles/matrix_addition.comp")

    def _product(self, workspace: Workspace, problem: Problem, settings: Settings) -> list[_Pass]:
        (m, n, _, batch), defines = problem.shape, {"M0": settings["m0"], "FMA": settings["fma"]}
        invocations = (ceil_div(n, _QUAD), ceil_div(m, settings["m0"]), batch)
        return [_Pass("multiply", "not_reshaped.comp", defines, ["d", "a", "b"], _uniforms(problem), invocations)]


class _Panels(NamedTuple):
    """An operand as kernels/gles/panel.glsl lays it out."""

    problem: Problem
    side: Side
    width: int  # in quads

    @property
    def lines(self) -> int:
        return self.problem.shape.m if self.side == "a" else self.problem.shape.n

    @property
    def quads_across(self) -> int:
        return ceil_div(self.lines, _QUAD * self.width) * self.width

    @property
    def nbytes(self) -> int:
        quads = self.problem.layout(self.side).batch * self.quads_across * self.problem.shape.k
        return quads * _QUAD * self.problem.dtype.numpy.itemsize

    @property
    def matrix(self) -> _Matrix:
        k, is_shared = self.problem.shape.k, self.side in self.problem.shared
        return _Matrix(0, k * self.width, 1, 0 if is_shared else k * self.quads_across)

    def reshape(self, target: Binding) -> _Pass:
        source, is_lhs = self.problem.layout(self.side), self.side == "a"
        uniforms = _uniforms(self.problem, b=_Matrix.of(source, turned=is_lhs), d=self.matrix) | {"n": self.lines}
        stage: Stage = "reshape_lhs" if is_lhs else "reshape_rhs"
        invocations = (self.quads_across, self.problem.shape.k, source.batch)
        return _Pass(stage, "reshape.comp", {"WIDTH": self.width}, [target, self.side], uniforms, invocations)


def _quads_in_a_row(dtype: DType) -> int:
    """An invocation takes 16 bytes of a row."""
    return 16 // dtype.numpy.itemsize // _QUAD


class InterleavedTransposedShaders(ShaderPipeline):
    name, space = InterleavedTransposed.name, InterleavedTransposed.space
    sources = ("gles/interleaved_transposed.comp", "gles/reshape.comp", "gles/matrix_addition.comp")

    def _panels(self, problem: Problem, settings: Settings) -> list[_Panels]:
        widths = (settings["mult_interleave"], settings["mult_transpose"] * _quads_in_a_row(problem.dtype))
        return [_Panels(problem, side, width) for side, width in zip(SIDES, widths, strict=True)]

    def scratch_bytes(self, device: DeviceInfo, problem: Problem, config: Config) -> list[int]:
        return [panels.nbytes for panels in self._panels(problem, self.space.settings(config))]

    def _product(self, workspace: Workspace, problem: Problem, settings: Settings) -> list[_Pass]:
        (lhs, rhs), quads = self._panels(problem, settings), _quads_in_a_row(problem.dtype)
        (m, n, _, batch), a, b = problem.shape, workspace.scratch(lhs.nbytes), workspace.scratch(rhs.nbytes)
        defines = {"QUADS": quads, "LHS_WIDTH": lhs.width, "RHS_WIDTH": rhs.width, "FMA": settings["fma"]}
        uniforms = _uniforms(problem, a=lhs.matrix, b=rhs.matrix)
        invocations = (ceil_div(n, _QUAD * quads), ceil_div(m, _QUAD), batch)
        multiply = _Pass("multiply", "interleaved_transposed.comp", defines, ["d", a, b], uniforms, invocations)
        return [rhs.reshape(b), lhs.reshape(a), multiply]


_PIPELINES = (NotReshapedShaders, InterleavedTransposedShaders)


class AutoShaders(Auto):
    backend, dtypes, features = GLES, ShaderPipeline.dtypes, ShaderPipeline.features

    def __init__(self) -> None:
        super().__init__()
        self._pipelines: dict[str, Strategy] = {kind.name: kind() for kind in _PIPELINES}
        self.digest = hashlib.sha256("".join(x.digest for x in self._pipelines.values()).encode()).hexdigest()[:16]

    def _choice(self, device: DeviceInfo, problem: Problem) -> tuple[Strategy, Config]:
        choice = gles.choose(problem.shape)
        return self._pipelines[choice.strategy], choice.config


SHADER_SUBJECTS = (*_PIPELINES, AutoShaders)

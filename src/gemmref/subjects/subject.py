"""What gemmref needs to know of anything that it tests."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from enum import StrEnum
from typing import Literal, NamedTuple

from gemmref.core.config import Config, ConfigSpace
from gemmref.core.device import DeviceInfo
from gemmref.core.dtypes import Arithmetic, DType
from gemmref.core.problem import NO_ACTIVATION, NO_PLANES, OPERANDS, Problem
from gemmref.opencl.launch import Launch
from gemmref.opencl.workspace import Workspace

Tier = Literal["quick", "full"]


class Feature(StrEnum):
    """What a problem can ask for beyond sizes, alpha, beta, offsets, leading dimensions and batch strides."""

    TRANSPOSED = "transposed A or B"
    COLUMN_MAJOR = "a column-major result"
    BIAS = "a broadcast bias"
    ACTIVATION = "activations"
    PLANES = "3D planes"


def features_of(problem: Problem) -> set[Feature]:
    asked = {
        Feature.TRANSPOSED: bool(problem.transposed.replace("c", "")),
        Feature.COLUMN_MAJOR: "c" in problem.transposed,
        Feature.BIAS: problem.bias,
        Feature.ACTIVATION: problem.activation != NO_ACTIVATION,
        Feature.PLANES: problem.planes != NO_PLANES,
    }
    return {feature for feature, is_asked in asked.items() if is_asked}


class Tile(NamedTuple):
    """The sizes at whose multiples a kernel's edge handling changes."""

    m: int = 16
    n: int = 16
    k: int = 16


class Subject(ABC):
    """Only `name` and `plan` are needed. The defaults describe a plain f32 GEMM with a separate result."""

    name: str
    dtypes: Sequence[DType] = (DType.F32,)
    space = ConfigSpace()
    features: frozenset[Feature] = frozenset()
    in_place = False  # the result replaces C, and the buffers "c" and "d" are one
    spec = ""  # how the device process finds it again; the catalog sets it
    digest = ""  # changes with its source

    @abstractmethod
    def plan(self, workspace: Workspace, problem: Problem, config: Config) -> list[Launch]:
        """The launches that compute the problem, in order. They may be run many times, on changing data."""

    def configs(self, tier: Tier) -> list[Config]:
        """The configs to validate."""
        return [self.space.config(**{p.name: p.candidates[0] for p in self.space.parameters})]

    def timed_config(self, device: DeviceInfo, dtype: DType) -> Config | None:
        """The config to benchmark unless the user names some; None where its speed is of no interest."""
        return self.configs("quick")[0]

    def path(self, config: Config) -> int:
        """Configs on different paths run different code, and the first on each gets the whole oracle."""
        return 0

    def suits(self, dtype: DType, config: Config) -> bool:
        """Whether the config has a meaning for the type, on any device."""
        return True

    def arithmetic(self, device: DeviceInfo, problem: Problem, config: Config) -> Arithmetic:
        return Arithmetic(problem.dtype.usual_accumulator, flushes_subnormals=not device.subnormals)

    def tile(self, config: Config) -> Tile:
        return Tile()

    def chosen(self, device: DeviceInfo, problem: Problem) -> str:
        """For a subject that picks its own strategy or config: which."""
        return ""

    def scratch_bytes(self, device: DeviceInfo, problem: Problem, config: Config) -> list[int]:
        return []

    def obstacle(self, device: DeviceInfo, problem: Problem, config: Config) -> str | None:
        """A limit of its own that rules this out. Name no sizes, so that reasons can be counted."""
        return None

    def admit(self, problem: Problem, config: Config) -> Problem | None:
        """The nearest problem that it takes, if there is one. Every planned case passes through here."""
        if features_of(problem) - self.features:
            return None
        return problem.but(d=None, shared=problem.shared.replace("c", "")) if self.in_place else problem

    def unsupported(self, device: DeviceInfo, problem: Problem, config: Config) -> str | None:
        """Why this cannot run, known before anything is built or allocated."""
        if problem.dtype not in self.dtypes:
            return f"{self.name} has no {problem.dtype} kernel"
        if problem.dtype is DType.F64 and "cl_khr_fp64" not in device.extensions:
            return "the device lacks cl_khr_fp64"
        if self.admit(problem, config) != problem:
            lacking = sorted(features_of(problem) - self.features)
            return f"{self.name} does not take {lacking[0] if lacking else 'these sizes, scalars or strides'}"
        return self.obstacle(device, problem, config) or self._too_large(device, problem, config)

    def _too_large(self, device: DeviceInfo, problem: Problem, config: Config) -> str | None:
        buffers = [problem.nbytes(operand) for operand in OPERANDS if operand != "c" or not self.in_place]
        buffers += self.scratch_bytes(device, problem, config)
        if max(buffers) > device.max_allocation:
            return "a buffer is larger than the device can allocate"
        if sum(buffers) > device.global_memory:
            return "the buffers do not fit the device's memory"
        return None

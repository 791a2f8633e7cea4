"""`auto`: the strategy and config that suit a problem, from tuned tables or else from defaults."""

import hashlib
from collections.abc import Iterator
from functools import lru_cache

from gemmref.core.config import Config, config_label
from gemmref.core.device import DeviceInfo
from gemmref.core.dtypes import Arithmetic, DType
from gemmref.core.problem import Problem, ceil_div, round_up
from gemmref.opencl.launch import Launch
from gemmref.opencl.workspace import Workspace
from gemmref.selection.choice import Choice
from gemmref.selection.nearest import tuned_choices
from gemmref.selection.strategies import BY_NAME, strategy
from gemmref.subjects.strategy import Strategy
from gemmref.subjects.subject import Subject

_WORTH_SPLITTING = 512  # a shorter K is summed before a second launch has started


def _runs(device: DeviceInfo, problem: Problem, choice: Choice) -> bool:
    subject = strategy(choice.strategy)
    usual_sums = subject.arithmetic(device, problem, choice.config).accumulator is problem.dtype.usual_accumulator
    return usual_sums and subject.unsupported(device, problem, choice.config) is None


def _cpu_defaults(usual: Config, problem: Problem) -> Iterator[Choice]:
    m, n, _, _ = problem.shape
    m0, n0, slab_k, slab_n, _, _ = usual
    converts = int(problem.dtype is not problem.dtype.usual_accumulator)  # packing A then does it once, by vectors
    if m == 1:
        yield Choice("blocked", (1, n0, 32, min(slab_k * slab_n // 32, 1024), 1, 0), "a CPU, and B is used once")
    if n <= 2 * n0:
        columns = min(round_up(max(n, 1), 16), n0)
        yield Choice("blocked", (m0, columns, slab_k, slab_n, converts, 1), "a CPU, and A is used too little to pack")
    yield Choice("blocked", usual, "a CPU")


def _defaults(device: DeviceInfo, problem: Problem) -> Iterator[Choice]:
    m, n, k, batch = problem.shape
    if blocked := strategy("blocked").timed_config(device, problem.dtype):
        yield from _cpu_defaults(blocked, problem)
    if m <= 8:
        yield Choice("skinny", (1 if m <= 1 else 4, 8, 32, 4), "few rows: memory bandwidth is the limit")
    if n <= 4:
        yield Choice("skinny", (4, 1, 64, 4), "few columns: memory bandwidth is the limit")
    if mmul := strategy("mmul").timed_config(device, problem.dtype):
        yield Choice("mmul", mmul, "the device has a matrix unit for this type")
    if min(m, n) >= 128 and ceil_div(m, 128) * ceil_div(n, 128) * batch >= 2 * device.compute_units:
        yield Choice("tiled", (128, 128, 8, 8, 8, 1, 0), "enough large blocks to fill the device")
    groups_per_unit = 2 if k >= _WORTH_SPLITTING else 0
    yield Choice("tiled", (64, 64, 16, 8, 4, 1, groups_per_unit), "too few large blocks to fill the device")
    yield Choice("tiled", (32, 32, 8, 4, 4, 1, groups_per_unit), "the device has little local memory")


_LAST_RESORT = Choice("native", (4, 4, 4), "it takes every type, and needs no local or scratch memory")


def default_choice(device: DeviceInfo, problem: Problem) -> Choice:
    return next((choice for choice in _defaults(device, problem) if _runs(device, problem, choice)), _LAST_RESORT)


@lru_cache(maxsize=4096)
def choose(device: DeviceInfo, problem: Problem) -> Choice:
    tuned = (choice for choice in tuned_choices(device, problem) if _runs(device, problem, choice))
    return next(tuned, None) or default_choice(device, problem)


class Auto(Subject):
    name = "auto"
    dtypes = tuple(DType)
    features = Strategy.features

    def __init__(self) -> None:
        self.digest = hashlib.sha256("".join(strategy(name).digest for name in BY_NAME).encode()).hexdigest()[:16]

    def _pick(self, device: DeviceInfo, problem: Problem) -> tuple[Strategy, Config]:
        choice = choose(device, problem)
        return strategy(choice.strategy), choice.config

    def chosen(self, device: DeviceInfo, problem: Problem) -> str:
        subject, config = self._pick(device, problem)
        return f"{subject.name}/{config_label(config)}"

    def arithmetic(self, device: DeviceInfo, problem: Problem, config: Config) -> Arithmetic:
        subject, config = self._pick(device, problem)
        return subject.arithmetic(device, problem, config)

    def unsupported(self, device: DeviceInfo, problem: Problem, config: Config) -> str | None:
        subject, config = self._pick(device, problem)
        return subject.unsupported(device, problem, config)

    def plan(self, workspace: Workspace, problem: Problem, config: Config) -> list[Launch]:
        subject, config = self._pick(workspace.device, problem)
        return subject.plan(workspace, problem, config)

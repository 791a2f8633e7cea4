"""`auto`: the strategy and config that suit a problem, from tuned tables or else from defaults."""

import math
from collections.abc import Iterator
from functools import lru_cache

from gemmref.core.config import Config, config_label
from gemmref.core.device import DeviceInfo
from gemmref.core.dtypes import Arithmetic, DType
from gemmref.core.problem import Problem, Shape, ceil_div
from gemmref.opencl.launch import Launch
from gemmref.opencl.workspace import Workspace
from gemmref.selection.choice import Choice
from gemmref.selection.strategies import BY_NAME, strategy
from gemmref.selection.tuned import TunedEntry, distance, entries_for
from gemmref.subjects.strategy import Strategy
from gemmref.subjects.subject import Subject

_NEAR = 4.0  # octaves within which a tuned shape is a better guide than the defaults
_WASTE_WEIGHT = 4.0  # twice the wasted work counts as this many octaves


def _runs(device: DeviceInfo, problem: Problem, choice: Choice) -> bool:
    return strategy(choice.strategy).unsupported(device, problem, choice.config) is None


def _misfit(device: DeviceInfo, entry: TunedEntry, shape: Shape) -> float:
    """The distance, and more where the config's blocks fit this shape worse than the one it was tuned for."""
    subject = strategy(entry.subject)
    config = subject.space.checked(entry.config)
    extra_waste = subject.waste(device, shape, config) / subject.waste(device, entry.shape, config)
    return distance(entry.shape, shape) + _WASTE_WEIGHT * max(math.log2(extra_waste), 0)


def _tuned(device: DeviceInfo, problem: Problem) -> Iterator[Choice]:
    shape = problem.shape
    # bf16 runs the same instructions as f16.
    types = (DType.F16, DType.BF16) if problem.dtype in (DType.F16, DType.BF16) else (problem.dtype,)
    entries = [entry for entry in entries_for(device) if entry.dtype in types and entry.subject in BY_NAME]
    near = [entry for entry in entries if distance(entry.shape, shape) <= _NEAR] if min(shape) else []
    misfits = {entry: _misfit(device, entry, shape) for entry in near}
    for entry in sorted(near, key=lambda entry: (misfits[entry], entry.shape != shape, entry.dtype != problem.dtype)):
        if misfits[entry] <= _NEAR:
            why = f"tuned on this device for {entry.dtype} {entry.shape}, the nearest shape"
            yield Choice(entry.subject, strategy(entry.subject).space.checked(entry.config), why)


def _defaults(device: DeviceInfo, problem: Problem) -> Iterator[Choice]:
    m, n, _, batch = problem.shape
    if blocked := strategy("blocked").timed_config(device, problem.dtype):
        _, n0, slab_k, slab_n, _, _ = blocked
        if m <= 4:
            yield Choice(
                "blocked",
                (1 if m <= 1 else 4, n0, 16, min(slab_k * slab_n // 16, 4096), 1, 0),
                "a CPU, and B is used once",
            )
        yield Choice("blocked", blocked, "a CPU")
    if m <= 8:
        yield Choice("skinny", (1 if m <= 1 else 4, 8, 32, 4), "few rows: memory bandwidth is the limit")
    if n <= 4:
        yield Choice("skinny", (4, 1, 64, 4), "few columns: memory bandwidth is the limit")
    if mmul := strategy("mmul").timed_config(device, problem.dtype):
        yield Choice("mmul", mmul, "the device has a matrix unit for this type")
    if min(m, n) >= 128 and ceil_div(m, 128) * ceil_div(n, 128) * batch >= 2 * device.compute_units:
        yield Choice("tiled", (128, 128, 8, 8, 8, 1, 0), "enough large blocks to fill the device")
    yield Choice("tiled", (64, 64, 16, 8, 4, 1, 2), "too few large blocks to fill the device")


_LAST_RESORT = Choice("native", (4, 4, 4), "it takes every type, and needs no local or scratch memory")


def default_choice(device: DeviceInfo, problem: Problem) -> Choice:
    return next((choice for choice in _defaults(device, problem) if _runs(device, problem, choice)), _LAST_RESORT)


@lru_cache(maxsize=4096)
def choose(device: DeviceInfo, problem: Problem) -> Choice:
    tuned = (choice for choice in _tuned(device, problem) if _runs(device, problem, choice))
    return next(tuned, None) or default_choice(device, problem)


class Auto(Subject):
    name = "auto"
    dtypes = tuple(DType)
    features = Strategy.features

    def __init__(self) -> None:
        self.digest = "".join(strategy(name).digest[:4] for name in ("tiled", "skinny", "mmul", "blocked", "native"))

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

"""The cases that a subject must pass. `check`, the suite and `tune` all get them from `oracle_cases`."""

import itertools
from collections.abc import Callable, Hashable, Iterator, Sequence
from enum import IntEnum, auto
from typing import NamedTuple

from gemmref.core.case import DEFAULT_SEED, Case, Inputs, Mode
from gemmref.core.config import Config, config_label
from gemmref.core.device import OPENCL, DeviceInfo
from gemmref.core.dtypes import DType
from gemmref.core.errors import UsageError
from gemmref.core.problem import PADDED, Function, Problem, Shape
from gemmref.planning.builds import within_builds
from gemmref.planning.cases import fit
from gemmref.planning.layers import FixedLayers
from gemmref.planning.reshapes import reshape_cases
from gemmref.planning.search import SearchedLayers
from gemmref.planning.template import SUMMABLE, Template
from gemmref.subjects.checkable import Checkable, Tier
from gemmref.subjects.reshape import Reshape
from gemmref.subjects.subject import Feature, Subject

SANITIZER = "sanitizer"
_SHARE = 8
_MOST_BUILDS = {"quick": 72, "full": 400}


class Depth(IntEnum):
    """Built-in strategies share most of their code, so the suite checks only some of their programs in full."""

    SCREEN = auto()  # three cases that most wrong configs fail
    FURTHER_CONFIG = auto()  # every edge case, and an eighth of the cheap layers
    FURTHER_TYPE = auto()  # the cheap layers, of which it shares out some
    FIRST_CONFIG = auto()  # every layer
    THOROUGH = auto()  # every layer, with nothing taken on trust: for `check`, `tune` and users' kernels


class Scope(NamedTuple):
    depth: Depth = Depth.THOROUGH
    tier: Tier = "quick"
    seed: int = DEFAULT_SEED
    rank: int = 0  # of the config, so that configs take different eighths


# The share of a thorough search that each depth makes.
_EFFORT = {Depth.FURTHER_CONFIG: 0.008, Depth.FURTHER_TYPE: 0.008, Depth.FIRST_CONFIG: 0.12, Depth.THOROUGH: 1.0}
_COSTLY = ("paths", "shapes", "long axes", "combinations", "operands", "activations")

_SHARED_OUT = {
    Depth.FURTHER_CONFIG: ("scaled error", "scalars", "probes", "memory", "guard pages", "repeat", "data", SANITIZER),
    Depth.FURTHER_TYPE: ("guard pages", "data"),
}


def _sizes(case: Case) -> Hashable:
    return case.problem.shape


# What each layer varies. It does not apply to a subject that takes only one value of that.
_TOPICS: dict[str, Callable[[Case], Hashable]] = {
    **dict.fromkeys(("edges", "shapes", "combinations", "paths", "sampled"), _sizes),
    "scalars": lambda case: (case.problem.alpha, case.problem.beta, 0 in case.problem.shape),
    "memory": lambda case: (case.problem.a, case.problem.b, case.problem.c, case.problem.d, case.problem.shared),
    "long axes": lambda case: tuple(size * (size > 2048) for size in case.problem.shape),
}


class Layers(dict[str, list[Case]]):
    """Cases by layer, cheap and telling layers first."""

    unbuilt = 0  # the cases that were left out, since each would have needed a build of its own


def oracle_cases(checkable: Checkable, config: Config, dtype: DType, device: DeviceInfo, scope: Scope) -> Layers:
    """No case comes twice, and a layer that does not apply is empty."""
    if isinstance(checkable, Reshape):
        cases = list(reshape_cases(checkable, config, dtype, ()))
        sanitized = [case for case in cases if case.mode is Mode.SANITIZED]
        return Layers({"layouts": [case for case in cases if case not in sanitized], SANITIZER: sanitized})
    assert isinstance(checkable, Subject)
    subject, (fixed, searched) = checkable, _layers(checkable, config, dtype, device, scope)
    if scope.depth is Depth.SCREEN:
        ragged, whole = Problem(fixed.ragged, dtype), Problem(fixed.whole, dtype)
        screen = [Template(ragged.but(**SUMMABLE, **PADDED)), Template(ragged, Inputs.RANDOM), Template(whole)]
        return Layers(screen=fit(subject, config, screen))
    templates = {
        "edges": fixed.edges,
        "scaled error": fixed.scaled_error,
        "scalars": fixed.scalars,
        "probes": fixed.probes,
        "memory": fixed.memory,
        "guard pages": searched.guard_pages,
        "repeat": fixed.repeat,
        "data": searched.data,
        "paths": searched.paths,
        "shapes": fixed.shapes,
        "long axes": fixed.long_axes,
        "combinations": searched.combinations,
        "sampled": searched.sampled,
        "operands": fixed.operands,
        "activations": lambda: (each for f in _activations(subject, scope) for each in fixed.activation(f)),
        SANITIZER: fixed.sanitizer,
    }
    layers = {}
    for name, make in templates.items():
        if name in _COSTLY and scope.depth < Depth.FIRST_CONFIG:
            continue
        layers[name] = fit(subject, config, make())
        if name in _SHARED_OUT.get(scope.depth, ()):
            layers[name] = layers[name][0 if name == SANITIZER else scope.rank % _SHARE :: _SHARE]
    if scope.depth >= Depth.FIRST_CONFIG:
        layers[SANITIZER] += fit(subject, config, searched.sanitizer())
    if not layers[SANITIZER] and (taken := list(itertools.chain(*layers.values()))):
        layers[SANITIZER] = [min(taken, key=lambda case: case.problem.shape.flops or 2**64).but(mode=Mode.SANITIZED)]
    if subject.backend != OPENCL:
        layers[SANITIZER] = []
    layers = _tidy(layers, fit(subject, config, [Template(Problem(fixed.whole, dtype))]))
    most, on_device = _MOST_BUILDS[scope.tier], {name: x for name, x in layers.items() if name != SANITIZER}
    kept = Layers(
        within_builds(subject, on_device, most) | within_builds(subject, {SANITIZER: layers[SANITIZER]}, most // 2)
    )
    kept.unbuilt = sum(map(len, layers.values())) - sum(map(len, kept.values()))
    return kept


def further_cases(subject: Subject, config: Config, dtype: DType, device: DeviceInfo, scope: Scope) -> Iterator[Case]:
    """An endless search past `oracle_cases`, for as long as it finds problems that the subject takes."""
    searched = _layers(subject, config, dtype, device, scope)[1]
    for turn in itertools.count(1):
        if not (cases := fit(subject, config, searched.further(turn))):
            return
        yield from (case for case in cases if subject.backend == OPENCL or case.mode is not Mode.SANITIZED)


def _layers(
    subject: Subject, config: Config, dtype: DType, device: DeviceInfo, scope: Scope
) -> tuple[FixedLayers, SearchedLayers]:
    tile, arithmetic = subject.tile(config), subject.arithmetic(device, Problem(Shape(1, 1, 1), dtype), config)
    effort = _EFFORT.get(scope.depth, 0) * (4 if scope.tier == "full" else 1)
    source = subject.source(config) if scope.depth >= Depth.FIRST_CONFIG else ""
    return (
        FixedLayers(tile, dtype, arithmetic, scope.tier, thorough=scope.depth is Depth.THOROUGH),
        SearchedLayers(tile, dtype, source, effort, f"{scope.seed}/{subject.name}/{config}/{dtype}"),
    )


def _activations(subject: Subject, scope: Scope) -> list[Function]:
    """Each is a program to compile."""
    if Feature.ACTIVATION not in subject.features:
        return []
    every = scope.tier == "full" or scope.depth is Depth.THOROUGH or subject.checks_every_activation
    return list(Function)[1:] if every else [Function.LU_BOUNDED_RELU]


def _tidy(layers: dict[str, list[Case]], plain: list[Case]) -> dict[str, list[Case]]:
    """Cases that lost their layer's topic on the way to the subject still run, as `basics`."""
    seen: set[Case] = set()
    tidy: dict[str, list[Case]] = {"basics": []}
    for name, cases in layers.items():
        topic = _TOPICS.get(name)
        applies = not topic or set(map(topic, cases)) - set(map(topic, plain))
        new = [case for case in dict.fromkeys(cases) if case not in seen]
        seen.update(new)
        tidy[name] = new if applies else []
        tidy["basics"] += [] if applies else new
    return {name: cases for name, cases in tidy.items() if cases or name != "basics"}


def programs_of(
    checkable: Checkable, tier: Tier, configs: Sequence[Config], dtypes: Sequence[DType]
) -> list[tuple[Config, DType]]:
    """The pairs that go together. Empty arguments stand for all; what was named and would be left out is refused."""
    name, candidates = checkable.name, configs or checkable.configs(tier)
    for dtype in (dtype for dtype in dtypes if dtype not in checkable.dtypes):
        raise UsageError(f"{name} has no {dtype} kernel; choose from {', '.join(checkable.dtypes)}")
    pairs = [(c, d) for d in dtypes or checkable.dtypes for c in candidates if checkable.suits(d, c)]
    for config in set(configs) - {config for config, _ in pairs}:
        raise UsageError(f"the {name} config {config_label(config)} is for no selected type")
    for dtype in set(dtypes) - {dtype for _, dtype in pairs}:
        raise UsageError(f"no selected {name} config is for {dtype}")
    return list(dict.fromkeys(pairs))

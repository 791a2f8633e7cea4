"""Which cases a run validates and times."""

import itertools
from collections.abc import Iterator

import msgspec

from gemmref.core.case import Case, Entry, Inputs, Mode
from gemmref.core.config import Config
from gemmref.core.device import DeviceInfo
from gemmref.core.dtypes import DType
from gemmref.core.problem import Function, Problem, Shape
from gemmref.datasets.shipped import WORKLOADS, shipped_shapes
from gemmref.planning.cases import Planner, with_integer_settings
from gemmref.planning.reshapes import reshape_cases
from gemmref.selection.auto import Auto
from gemmref.selection.catalog import DEFAULT_SUBJECTS, load_subject
from gemmref.selection.mali_g76 import validation_points
from gemmref.selection.tuned import entries_for
from gemmref.subjects.reshape import Reshape
from gemmref.subjects.strategy import Strategy
from gemmref.subjects.subject import Feature, Subject, Tier

_USUAL_TYPES = (DType.F32, DType.F16)
_COSTLY_LAYERS = ("shapes", "long axes")
_SHARE = 8  # a config that does not lead takes every edge case, and this share of the other layers
_QUICK_FLOPS = 2**30  # on a CPU, for a tuned shape


class Selection(msgspec.Struct, frozen=True):
    """What the user asked for. Empty fields stand for the shipped choices."""

    tier: Tier = "quick"
    subjects: list[str] = []  # specs
    dtypes: list[DType] = []
    shapes: list[Shape] = []
    configs: dict[str, list[Config]] = {}  # by the subject's name


def plan_run(selection: Selection, device: DeviceInfo) -> list[Entry]:
    """Cases that share a program are adjacent, and timed ones come last."""
    programs: dict[tuple[bool, str], dict[Entry, None]] = {}
    for spec in selection.subjects or DEFAULT_SUBJECTS:
        plan = _SubjectPlan(load_subject(spec), selection, device)
        for case in itertools.chain(plan.validations(), plan.benchmarks()):
            timed = case.mode is Mode.TIMED
            programs.setdefault((timed, "" if timed else case.program), {})[Entry(spec, case)] = None
    return [entry for key in sorted(programs, key=lambda key: key[0]) for entry in programs[key]]


def workload_shapes() -> list[Shape]:
    return list(dict.fromkeys(shape for name in (*WORKLOADS, "speed") for shape in shipped_shapes(name)))


class _SubjectPlan:
    def __init__(self, subject: Subject, selection: Selection, device: DeviceInfo) -> None:
        self.subject, self.selection, self.device, self.tier = subject, selection, device, selection.tier
        self.own_configs = selection.configs.get(subject.name)
        self.configs = list(dict.fromkeys(self.own_configs or subject.configs(self.tier)))
        self.built_in = isinstance(subject, Strategy | Auto)
        self.dtypes = [dtype for dtype in subject.dtypes if dtype in selection.dtypes or not selection.dtypes]
        # Users' shapes and configs, and timings, are for the usual types unless others are named.
        usual = [dtype for dtype in self.dtypes if dtype in _USUAL_TYPES]
        self.main_dtypes = usual if usual and not selection.dtypes else self.dtypes

    def _planner(self, config: Config, dtype: DType) -> Planner:
        return Planner(self.subject, config, dtype, self.device, self.tier, every_residue=not self.built_in)

    def _programs(self) -> Iterator[tuple[int, Config, DType]]:
        """Each with its config's rank. Compiling is the main cost, so the quick tier does not cross all with all."""
        narrowed = bool(self.own_configs or self.selection.shapes)
        crossed = narrowed or self.selection.dtypes or self.tier == "full" or not self.built_in
        for rank, config in enumerate(self.configs):
            dtypes = [d for d in (self.main_dtypes if narrowed else self.dtypes) if self.subject.suits(d, config)]
            for dtype in dtypes if crossed or rank == 0 else dtypes[: 2 if rank % 4 == 2 else 1]:
                yield rank, config, dtype

    def validations(self) -> Iterator[Case]:
        for rank, config, dtype in self._programs():
            if isinstance(self.subject, Reshape):
                yield from reshape_cases(self.subject, config, dtype, self.selection.shapes)
            elif self.selection.shapes:
                yield from self._planner(config, dtype).on_shapes(self.selection.shapes)
            else:
                yield from self._layers(rank, config, dtype)
        if not (self.selection.shapes or self.own_configs or isinstance(self.subject, Reshape)):
            yield from self._tables()
            if self.tier == "full":
                for config, dtype in self._timed_programs():
                    yield from self._planner(config, dtype).on_shapes(workload_shapes())

    def _layers(self, rank: int, config: Config, dtype: DType) -> Iterator[Case]:
        planner = self._planner(config, dtype)
        # The first config leads, and so does the first to use each of a strategy's hardware paths.
        leads = (
            rank == 0
            or not self.built_in
            or self.subject.path(config) not in map(self.subject.path, self.configs[:rank])
        )
        is_main = dtype == self.dtypes[0] or not self.built_in or (self.tier == "full" and dtype in _USUAL_TYPES)
        for name, layer in planner.layers.by_name().items():
            if name in _COSTLY_LAYERS and not (leads and is_main):
                continue
            cases = planner.fit(layer())
            yield from (
                cases if leads or name == "edges" else cases[0 if name == "sanitizer" else rank % _SHARE :: _SHARE]
            )
        if leads and is_main:
            yield from planner.fit(planner.layers.operands())
            for function in self._activations():
                yield from planner.fit(planner.layers.activation(function))

    def _activations(self) -> list[Function]:
        """Each is a program. The epilogue is shared, so in the quick tier only one strategy takes all."""
        if Feature.ACTIVATION not in self.subject.features:
            return []
        every = self.tier == "full" or self.subject.name == "native" or not self.built_in
        return list(Function)[1:] if every else [Function.LU_BOUNDED_RELU]

    def _tables(self) -> Iterator[Case]:
        """Every row of the heuristic and tuned tables that names this subject."""
        name = self.subject.name
        for strategy, config, shape in validation_points():
            if strategy == name and DType.F32 in self.dtypes:
                yield from self._planner(config, DType.F32).on_shapes([shape])
        for entry in entries_for(self.device):
            if entry.subject == name and entry.dtype in self.dtypes:
                planner = self._planner(self.subject.space.checked(entry.config), entry.dtype)
                yield from planner.on_shapes([planner.layers.whole, planner.layers.ragged])
                if self.tier == "full" or self.device.kind != "cpu" or entry.shape.flops <= _QUICK_FLOPS:
                    yield planner.at_shape(Problem(entry.shape, entry.dtype), Inputs.EXACT)

    def _timed_programs(self) -> Iterator[tuple[Config, DType]]:
        for dtype in self.main_dtypes:
            default = self.subject.timed_config(self.device, dtype)
            if default is None and self.selection.subjects:  # asked for by name
                default = self.configs[0]
            for config in self.configs if self.own_configs else [] if default is None else [default]:
                if self.subject.suits(dtype, config):
                    yield config, dtype

    def benchmarks(self) -> Iterator[Case]:
        if isinstance(self.subject, Reshape):  # they are timed as stages of their strategies
            return
        shapes = self.selection.shapes or (workload_shapes() if self.tier == "full" else shipped_shapes("quick"))
        brief = self.tier == "quick" and not (self.selection.subjects or self.selection.dtypes or self.own_configs)
        for config, dtype in self._timed_programs():
            if brief and dtype != self.main_dtypes[0] and not isinstance(self.subject, Auto):
                continue
            for shape in shapes:
                problem = with_integer_settings(Problem(shape, dtype))
                if not (self.selection.shapes or self.built_in):  # shipped shapes may move to suit a user's kernel
                    problem = self.subject.admit(problem, config) or problem
                yield self._planner(config, dtype).at_shape(problem, Inputs.RANDOM).but(mode=Mode.TIMED)

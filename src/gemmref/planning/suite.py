"""Which cases a run validates and times."""

from collections.abc import Iterable, Iterator
from enum import StrEnum

import msgspec

from gemmref.core.case import DEFAULT_SEED, Case, Inputs, Job, Mode
from gemmref.core.config import Config
from gemmref.core.device import DeviceInfo
from gemmref.core.dtypes import WEIGHTS, DType
from gemmref.core.problem import Problem
from gemmref.core.row import Row
from gemmref.datasets.shipped import WORKLOADS, shipped_rows
from gemmref.planning.cases import at_row, on_rows, with_integer_settings
from gemmref.planning.layers import whole_and_ragged
from gemmref.planning.oracle import Depth, Scope, oracle_cases
from gemmref.planning.reshapes import reshape_cases
from gemmref.selection.mali_g76 import validation_points
from gemmref.selection.tuned import entries_for, own_tables
from gemmref.subjects.catalog import DEFAULT_SUBJECTS, load_checkable, on_backend
from gemmref.subjects.checkable import Checkable, Tier
from gemmref.subjects.reshape import Reshape
from gemmref.subjects.subject import Subject

_USUAL_TYPES = (DType.F32, DType.F16)
_QUICK_FLOPS = 2**30  # on a CPU, for a tuned shape


class Part(StrEnum):
    """Each has a test of its own."""

    DATASETS = "datasets"
    ORACLE = "oracle"
    RESHAPES = "reshapes"
    SANITIZER = "sanitizer"
    BENCHMARKS = "benchmarks"


class Selection(msgspec.Struct, frozen=True):
    """What the user asked for. Empty fields stand for the shipped choices."""

    tier: Tier = "quick"
    subjects: list[str] = []  # specs
    dtypes: list[DType] = []
    rows: list[Row] = []
    configs: dict[str, list[Config]] = {}  # by the subject's name
    seed: int = DEFAULT_SEED
    sanitizes: bool = True
    other_rows: str = ""  # which of the user's rows `dtypes` left out
    validates: bool = True

    @property
    def checkables(self) -> list[Checkable]:
        return [load_checkable(spec) for spec in self.subjects or DEFAULT_SUBJECTS]


def plan_run(selection: Selection, device: DeviceInfo) -> dict[Job, Part]:
    jobs: dict[Job, Part] = {}
    for checkable in filter(None, (on_backend(each, device.backend) for each in selection.checkables)):
        plan = _ReshapePlan if isinstance(checkable, Reshape) else _GemmPlan
        for part, cases in plan(checkable, selection, device).parts():  # type: ignore[arg-type]
            for case in cases:
                if case.mode is not Mode.SANITIZED or selection.sanitizes:
                    jobs.setdefault(Job(checkable.spec, case), Part.SANITIZER if case.mode is Mode.SANITIZED else part)
    return jobs


def workload_rows() -> list[Row]:
    return list(dict.fromkeys(row for name in (*WORKLOADS, "speed") for row in shipped_rows(name)))


class _Plan:
    def __init__(self, checkable: Checkable, selection: Selection, device: DeviceInfo) -> None:
        self._checkable, self.selection, self.device, self.tier = checkable, selection, device, selection.tier
        self.own_configs = selection.configs.get(checkable.name)
        self.configs = list(dict.fromkeys(self.own_configs or checkable.configs(self.tier)))
        self.dtypes = [dtype for dtype in checkable.dtypes if dtype in selection.dtypes or not selection.dtypes]
        # Users' shapes and configs, and timings, are for the usual types unless others are named.
        usual = [dtype for dtype in self.dtypes if dtype in _USUAL_TYPES]
        self._default_dtypes = usual if usual and not selection.dtypes else self.dtypes
        self.main_dtypes = [d for d in self.dtypes if self.rows_in(d)] if selection.rows else self._default_dtypes

    def rows_in(self, dtype: DType, any_type: bool = False) -> list[Row]:
        """The user's rows of this type, and those without one if it is a default type or `any_type` will do."""
        wanted = (dtype, None) if any_type or dtype in self._default_dtypes else (dtype,)
        return [row for row in self.selection.rows if row.dtype in wanted]

    def _is_first_of_its_kind(self, rank: int) -> bool:
        variants = list(map(self._checkable.code_variant, self.configs[: rank + 1]))
        return variants.index(variants[-1]) == rank

    def programs(self) -> Iterator[tuple[int, Config, DType]]:
        """Each with its config's rank. Compiling is the main cost, so the quick tier does not cross all with all."""
        built_in = self._checkable.built_in
        narrowed = built_in and bool(self.own_configs or self.selection.rows)
        crossed = narrowed or self.selection.dtypes or self.tier == "full" or not built_in
        for rank, config in enumerate(self.configs):
            dtypes = [d for d in (self.main_dtypes if narrowed else self.dtypes) if self._checkable.suits(d, config)]
            for dtype in dtypes if crossed or self._is_first_of_its_kind(rank) else dtypes[: 2 if rank % 4 == 2 else 1]:
                yield rank, config, dtype


class _ReshapePlan(_Plan):
    """Reshapes are timed as stages of their strategies."""

    def __init__(self, reshape: Reshape, selection: Selection, device: DeviceInfo) -> None:
        super().__init__(reshape, selection, device)
        self.reshape = reshape

    def parts(self) -> Iterator[tuple[Part, Iterable[Case]]]:
        for _, config, dtype in self.programs():
            yield Part.RESHAPES, reshape_cases(self.reshape, config, dtype, [row.shape for row in self.rows_in(dtype)])


class _GemmPlan(_Plan):
    def __init__(self, subject: Subject, selection: Selection, device: DeviceInfo) -> None:
        super().__init__(subject, selection, device)
        self.subject = subject

    def parts(self) -> Iterator[tuple[Part, Iterable[Case]]]:
        subject, rows = self.subject, self.selection.rows
        for rank, config, dtype in self.programs():
            yield Part.DATASETS, on_rows(subject, config, dtype, self.rows_in(dtype, not subject.built_in))
            if self.selection.validates and not (rows and subject.built_in):  # a user's kernel always gets the oracle
                scope = Scope(self._depth(rank, dtype), self.tier, self.selection.seed, rank)
                for cases in oracle_cases(subject, config, dtype, self.device, scope).values():
                    yield Part.ORACLE, cases
        if not (rows or self.own_configs):
            yield from self._tables()
            for config, dtype in self._timed_programs() if self.tier == "full" else ():
                yield Part.DATASETS, on_rows(subject, config, dtype, self._shipped(workload_rows()))
        if self.selection.subjects:  # one that was named reports the rows of a type that it lacks
            foreign = (row for row in rows if row.dtype and row.dtype not in subject.dtypes)
            yield Part.DATASETS, [Case(subject.name, self.configs[0], row.problem) for row in foreign]
        yield Part.BENCHMARKS, self._benchmarks()

    def _depth(self, rank: int, dtype: DType) -> Depth:
        if not self.subject.built_in:
            return Depth.THOROUGH
        if not self._is_first_of_its_kind(rank):
            return Depth.FURTHER_CONFIG
        is_main = dtype == self.dtypes[0] or (self.tier == "full" and dtype in _USUAL_TYPES)
        return Depth.FIRST_CONFIG if is_main else Depth.FURTHER_TYPE

    def _tables(self) -> Iterator[tuple[Part, Iterable[Case]]]:
        """What the heuristic and tuned tables name. Of a program's shipped shapes, the quick tier takes the least."""
        subject = self.subject
        for strategy, config, shape in validation_points():
            if strategy == subject.name and DType.F32 in self.dtypes:
                yield Part.DATASETS, on_rows(subject, config, DType.F32, [Row.of(shape)])
        own = {entry.problem for table in own_tables().values() for entry in table.entries}
        programs: dict[tuple[Config, DType, str], list[Problem]] = {}
        for entry in entries_for(self.device):
            if entry.subject == subject.name and entry.dtype in self.dtypes:
                key = (subject.space.checked(entry.config), entry.dtype, entry.problem.transposed)
                programs.setdefault(key, []).append(entry.problem)
        for (config, dtype, _), problems in programs.items():
            least = min(problems, key=lambda problem: problem.shape.elements)
            small = [least.but(shape=x).encoded({}) for x in whole_and_ragged(subject.tile(config))]
            yield Part.DATASETS, on_rows(subject, config, dtype, map(Row, small))
            for problem in problems:
                affordable = self.device.kind != "cpu" or problem.shape.flops <= _QUICK_FLOPS
                if self.tier == "full" or (affordable and (problem == least or problem in own)):
                    yield Part.ORACLE, [at_row(subject, config, Row(problem), Inputs.EXACT)]

    def _timed_programs(self) -> Iterator[tuple[Config, DType]]:
        for dtype in self.dtypes if self.subject.times_every_type and not self.selection.rows else self.main_dtypes:
            default = self.subject.timed_config(self.device, dtype)
            if default is None and self.selection.subjects:  # asked for by name
                default = self.configs[0]
            for config in self.configs if self.own_configs else [] if default is None else [default]:
                if self.subject.suits(dtype, config):
                    yield config, dtype

    def _shipped(self, rows: list[Row]) -> list[Row]:
        """A user's kernel gets their sizes in its own layout."""
        return rows if self.subject.built_in else [Row.of(row.shape) for row in rows]

    def _benchmarks(self) -> Iterator[Case]:
        subject, selection = self.subject, self.selection
        brief = self.tier == "quick" and not (selection.subjects or selection.dtypes or self.own_configs)
        for config, dtype in self._timed_programs():
            quick = shipped_rows("weights" if dtype in WEIGHTS else "small" if self.device.is_emulated else "quick")
            if brief and dtype not in (*_USUAL_TYPES, *WEIGHTS):
                quick = quick[1:2]
            rows = self.rows_in(dtype) or self._shipped(workload_rows() if self.tier == "full" else quick)
            if brief and dtype != self._default_dtypes[0] and not subject.times_every_type:
                rows = [row for row in rows if row.dtype]
            for row in (row.in_type(dtype) for row in rows):
                if not (selection.rows or subject.built_in):  # shipped shapes may move to suit a user's kernel
                    row = Row(subject.admit(with_integer_settings(row.problem), config) or row.problem)
                yield at_row(subject, config, row, Inputs.RANDOM).but(mode=Mode.TIMED)

"""What is tuned, and the cases that stand for a candidate."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from gemmref.core.case import Entry, Inputs
from gemmref.core.config import Config
from gemmref.core.device import DeviceInfo
from gemmref.core.dtypes import DType
from gemmref.core.errors import UsageError
from gemmref.core.problem import PADDED, Problem, Shape
from gemmref.planning.cases import Planner, with_integer_settings
from gemmref.planning.layers import Draft
from gemmref.runner.runner import unsupported
from gemmref.selection import auto
from gemmref.selection.catalog import load_subject
from gemmref.selection.strategies import STRATEGIES
from gemmref.subjects.subject import Subject


class Candidate(NamedTuple):
    spec: str
    config: Config

    @property
    def subject(self) -> Subject:
        return load_subject(self.spec)

    def __str__(self) -> str:
        return f"{self.subject.name} {','.join(map(str, self.config)) or 'default'}"


@dataclass(frozen=True)
class Task:
    device: DeviceInfo
    dtype: DType
    shapes: Sequence[Shape]
    only: Subject | None = None  # None: every strategy
    constant_rhs: bool = False  # the RHS reshape does not count

    def __post_init__(self) -> None:
        if self.only and self.dtype not in self.only.dtypes:
            raise UsageError(f"{self.only.name} has no {self.dtype} kernel; it has {', '.join(self.only.dtypes)}")

    @property
    def subjects(self) -> list[Subject]:
        if self.only:
            return [self.only]
        strategies = (load_subject(kind.name) for kind in STRATEGIES)
        return [s for s in strategies if self.dtype in s.dtypes and s.timed_config(self.device, self.dtype) is not None]

    def usual(self, subject: Subject) -> Candidate:
        config = subject.timed_config(self.device, self.dtype)
        return Candidate(subject.spec, subject.configs("quick")[0] if config is None else config)

    def incumbents(self, shape: Shape) -> list[Candidate]:
        """What runs on the shape without this tuning: the default, then a tuned table's choice if that differs."""
        if self.only:
            return [self.usual(self.only)]
        choices = (choose(self.device, self._problem(shape)) for choose in (auto.default_choice, auto.choose))
        candidates = (Candidate(name, load_subject(name).space.checked(config)) for name, config, _ in choices)
        return list(dict.fromkeys(candidates))

    def _problem(self, shape: Shape) -> Problem:
        return with_integer_settings(Problem(shape, self.dtype))

    def _planner(self, candidate: Candidate) -> Planner:
        return Planner(candidate.subject, candidate.config, self.dtype, self.device, "quick")

    def entry(self, candidate: Candidate, shape: Shape, inputs: Inputs = Inputs.RANDOM) -> Entry:
        return Entry(candidate.spec, self._planner(candidate).at_shape(self._problem(shape), inputs))

    def obstacle(self, candidate: Candidate, shape: Shape) -> str | None:
        return unsupported(self.device, self.entry(candidate, shape))

    def searchable(self, candidate: Candidate, shape: Shape) -> bool:
        """A search never buys speed with narrower sums."""
        if self.obstacle(candidate, shape):
            return False
        sums = candidate.subject.arithmetic(self.device, self._problem(shape), candidate.config).accumulator
        return sums.numpy.itemsize >= self.dtype.usual_accumulator.numpy.itemsize

    def screening(self, candidate: Candidate) -> list[Entry]:
        """A few small cases that most wrong configs fail."""
        planner = self._planner(candidate)
        ragged, whole = (Problem(shape, self.dtype) for shape in (planner.layers.ragged, planner.layers.whole))
        drafts = [Draft(ragged.but(alpha=-0.5, beta=2.0, **PADDED)), Draft(ragged, Inputs.RANDOM), Draft(whole)]
        return [Entry(candidate.spec, case) for case in planner.fit(drafts)]

    def oracle(self, candidate: Candidate) -> dict[str, list[Entry]]:
        layers = self._planner(candidate).whole_oracle()
        return {name: [Entry(candidate.spec, case) for case in cases] for name, cases in layers.items()}

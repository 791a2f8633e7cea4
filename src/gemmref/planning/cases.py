"""Fits the layers' problems to one subject, config and type."""

from collections.abc import Iterable

from gemmref.core.case import Case, Inputs
from gemmref.core.config import Config
from gemmref.core.device import DeviceInfo
from gemmref.core.dtypes import DType
from gemmref.core.problem import NO_ACTIVATION, PADDED, Problem, Quantization, Shape
from gemmref.planning.layers import Draft, Layers
from gemmref.subjects.subject import Subject, Tier

_INTEGER_INPUTS = (Inputs.EXACT, Inputs.RANDOM, Inputs.POSITIVE)
_FRACTION_BITS = {DType.QS8: (3, 1, 6, 4), DType.QS16: (8, 1, 13, 5)}
_QUANTIZATIONS = (
    Quantization(-128, -127, 1_518_500_250, 8, 128),
    Quantization(-3, 5),
    Quantization(-120, -131, 254_601_600, 4, 102, 20, 230),
    Quantization(),
    Quantization(-128, -128, 1 << 21, -1, 130),
)
# What a long axis may cost once a kernel has rounded the other axes up to what it takes.
_AFFORDABLE_FLOPS, _AFFORDABLE_ELEMENTS = 2**32, 2**25


def with_integer_settings(problem: Problem, variant: int = 0) -> Problem:
    if problem.dtype.is_fixed_point:
        choices = _FRACTION_BITS[problem.dtype]
        return problem.but(fraction_bits=choices[variant % len(choices)])
    if problem.dtype is DType.QASYMM8:
        stage = _QUANTIZATIONS[variant % len(_QUANTIZATIONS)]
        return problem.but(alpha=1.0, beta=float(problem.beta != 0), quantization=stage)
    return problem


class Planner:
    def __init__(
        self,
        subject: Subject,
        config: Config,
        dtype: DType,
        device: DeviceInfo,
        tier: Tier,
        every_residue: bool = False,
    ) -> None:
        self.subject, self.config, self.dtype = subject, config, dtype
        arithmetic = subject.arithmetic(device, Problem(Shape(1, 1, 1), dtype), config)
        self.layers = Layers(subject.tile(config), dtype, arithmetic, tier, every_residue)

    def whole_oracle(self) -> dict[str, list[Case]]:
        """The cases of every layer, by its name. A layer is empty if the subject takes none of its problems."""
        return {name: self.fit(drafts()) for name, drafts in self.layers.by_name().items()}

    def on_shapes(self, shapes: Iterable[Shape]) -> list[Case]:
        """Each shape as it is: one that the subject does not take is reported as unsupported, not moved."""
        cases = []
        for shape in shapes:
            plain = with_integer_settings(Problem(shape, self.dtype))
            padded = with_integer_settings(plain.but(alpha=-0.5, beta=2.0, **PADDED))
            cases += [self.at_shape(padded, Inputs.EXACT), self.at_shape(plain, Inputs.RANDOM)]
        return cases

    def at_shape(self, problem: Problem, inputs: Inputs) -> Case:
        admitted = self.subject.admit(problem, self.config)
        return Case(self.subject.name, self.config, admitted.but(shape=problem.shape) if admitted else problem, inputs)

    def fit(self, drafts: Iterable[Draft]) -> list[Case]:
        cases = []
        for index, (problem, inputs, mode) in enumerate(drafts):
            if not self.dtype.is_float and (inputs not in _INTEGER_INPUTS or problem.activation != NO_ACTIVATION):
                continue
            if admitted := self._admit(with_integer_settings(problem, index)):
                cases.append(Case(self.subject.name, self.config, admitted, inputs, mode))
        return list(dict.fromkeys(cases))

    def _admit(self, problem: Problem) -> Problem | None:
        admitted = self.subject.admit(problem, self.config)
        shape = problem.shape
        if not admitted or admitted.shape == shape or max(shape) <= 2048:
            return admitted
        if admitted.shape.flops <= _AFFORDABLE_FLOPS and admitted.shape.elements <= _AFFORDABLE_ELEMENTS:
            return admitted
        longest = Shape._fields[shape.index(max(shape))]
        return self._admit(problem.but(shape=shape._replace(**{longest: max(shape) // 2})))

"""How `bench` and `ab` read their subjects and shapes."""

import argparse
from pathlib import Path
from typing import NamedTuple

from gemmref.core.case import Entry, Inputs, Mode
from gemmref.core.config import Config
from gemmref.core.device import DeviceInfo
from gemmref.core.dtypes import DType
from gemmref.core.errors import UsageError
from gemmref.core.paths import DATASETS
from gemmref.core.problem import Problem, Shape
from gemmref.datasets.shapes import parse_shape, read_shapes
from gemmref.datasets.shipped import shipped_shapes
from gemmref.planning.cases import Planner, with_integer_settings
from gemmref.selection.catalog import load_subject
from gemmref.subjects.reshape import Reshape
from gemmref.subjects.subject import Subject

SUBJECT_HELP = (
    "a strategy, clblast, a manifest or a Python subject, with an optional config as in tiled:64,64,16,8,4,1,2"
)


class Pick(NamedTuple):
    """A subject as the user wrote it."""

    label: str
    subject: Subject
    config: Config | None

    @classmethod
    def parse(cls, text: str) -> "Pick":
        spec, colon, values = text.rpartition(":")
        numbers = values.replace(".", ",").split(",")
        has_config = colon and all(number.strip().isdecimal() for number in numbers)
        subject = load_subject(spec if has_config else text)
        if isinstance(subject, Reshape):
            raise UsageError(f"{subject.name} is no GEMM; it is timed as a stage of the strategies that use it")
        return cls(text, subject, subject.space.checked(list(map(int, numbers))) if has_config else None)

    def entry(self, device: DeviceInfo, problem: Problem) -> Entry:
        subject = self.subject
        config = self.config or subject.timed_config(device, problem.dtype) or subject.configs("quick")[0]
        case = Planner(subject, config, problem.dtype, device, "quick").at_shape(problem, Inputs.RANDOM)
        return Entry(subject.spec, case.but(mode=Mode.TIMED))


def add_problem_options(parser: argparse.ArgumentParser, default_shapes: str) -> None:
    parser.add_argument(
        "--shapes",
        nargs="+",
        default=[default_shapes],
        metavar="SHAPES",
        help=f"M,N,K[,B], a shape file, or a shipped set such as speed, bert or resnet50 (default: {default_shapes})",
    )
    parser.add_argument("--dtype", help="default: the first subject's first type")


def _shapes(text: str) -> list[Shape]:
    if Path(text).is_file():
        return read_shapes(Path(text))
    if text in (path.stem for path in (DATASETS / "shapes").glob("*.csv")):
        return shipped_shapes(text)
    return [parse_shape(text)] if text[:1].isdecimal() and not text.endswith(".csv") else read_shapes(Path(text))


def read_problems(args: argparse.Namespace, first: Pick) -> list[Problem]:
    dtype = DType.parse(args.dtype) if args.dtype else first.subject.dtypes[0]
    return [with_integer_settings(Problem(shape, dtype)) for text in args.shapes for shape in _shapes(text)]

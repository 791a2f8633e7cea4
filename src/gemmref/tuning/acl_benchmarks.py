"""Reads the result files of ACL's gemm_tuner scripts."""

import re
import statistics
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import msgspec

from gemmref.core.errors import UsageError
from gemmref.core.files import read_text
from gemmref.datasets.shapes import parse_shape
from gemmref.subjects.catalog import load_subject
from gemmref.tuning.acl_results import ACL_NAMES, Benchmark, acl_config

_SUFFIXES = (".gemmtuner_benchmark", ".gemm_benchmark", ".mlgo_benchmark")  # by the script's age
_BINARY = re.compile(r"cl_gemm(?:lowp)?_(native|reshaped_rhs_only|reshaped)")
_ARGUMENTS = re.compile(r"--example_args=((?:[0-9]{1,18},){4}[0-9]{1,18}(?:,[0-9]{1,18})*)(?=,--|\s|$)")
_TYPE = re.compile(r"--type=(\w+)")
_MILLISECONDS = {"s": 1e3, "ms": 1.0, "us": 1e-3, "ns": 1e-6}


class _Measurement(msgspec.Struct):
    raw: Annotated[list[float], msgspec.Meta(min_length=1)]
    unit: str = "ms"


class _Test(msgspec.Struct):
    errors: list[Any] = []
    measurements: dict[str, _Measurement] = {}


class _File(msgspec.Struct):
    command: str = msgspec.field(name="CommandLine")
    tests: Annotated[dict[str, _Test], msgspec.Meta(min_length=1, max_length=1)]


class Folder(NamedTuple):
    benchmarks: list[Benchmark]
    failed: list[str]  # experiments that ACL reported as failed
    unreadable: list[str]


def read_benchmarks(folder: Path) -> Folder:
    if not folder.is_dir():
        raise UsageError(f"{folder} is not a folder")
    found = Folder([], [], [])
    for path in sorted(path for path in folder.rglob("*") if path.suffix in _SUFFIXES):
        try:
            file = msgspec.json.decode(read_text(path), type=_File, strict=False)
            ((name, test),) = file.tests.items()
            if test.errors or not test.measurements:
                found.failed.append(f"{path}: {test.errors[0] if test.errors else 'nothing was measured'}")
            else:
                found.benchmarks.append(_benchmark(file.command, name, test))
        except (msgspec.DecodeError, UsageError) as error:
            found.unreadable.append(f"{path}: {error}")
    if not found.benchmarks:
        causes = [*found.unreadable, *found.failed]
        raise UsageError(f"{folder} has no usable *{_SUFFIXES[0]} file" + (f"; {causes[0]}" if causes else ""))
    return found


def _benchmark(command: str, test_name: str, test: _Test) -> Benchmark:
    binary, arguments, dtype = _BINARY.search(test_name), _ARGUMENTS.search(command), _TYPE.search(command)
    if not binary:
        raise UsageError(f"the test {test_name!r} is none of ACL's GEMM examples")
    if not arguments:
        raise UsageError("CommandLine lacks --example_args=M,N,K,B,config")
    values, space = arguments[1].split(","), load_subject(binary[1]).space
    if len(values) - 4 > space.names.index("half_sums"):
        raise UsageError(f"--example_args has more values than a shape and a config of {binary[1]}")
    milliseconds = {True: 0.0, False: 0.0}  # by whether the kernel is a reshape
    for name, measurement in test.measurements.items():
        if name.startswith("OpenCLTimer/"):
            if measurement.unit not in _MILLISECONDS or not all(0 <= raw < 1e30 for raw in measurement.raw):
                raise UsageError(f"{name} must hold times in one of {', '.join(_MILLISECONDS)}")
            is_reshape = "reshape" in re.split("[/_ ]", name)
            milliseconds[is_reshape] += statistics.fmean(measurement.raw) * _MILLISECONDS[measurement.unit]
    if not milliseconds[False]:
        raise UsageError("it has no OpenCLTimer measurement of a multiply")
    return Benchmark(
        parse_shape(",".join(values[:4])),
        dtype[1].lower() if dtype else "",
        ACL_NAMES[binary[1]],
        acl_config([int(value) for value in values[4:]], space),
        milliseconds[True],
        milliseconds[False],
    )

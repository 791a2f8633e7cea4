"""Writes made-up nightly run records, to try `gemmref report` at scale. No figure in them is a measurement.

Three changes are planted. A third of the way in, a new driver slows f16 by 12%. Halfway, new source makes `reshaped`
a fifth faster. At three quarters, new source doubles the f32 error of `native`. Some runs fail, and some are partial.
"""

import argparse
import itertools
import random
from datetime import UTC, datetime, timedelta
from pathlib import Path

from gemmref.core.device import DeviceInfo
from gemmref.core.dtypes import DType
from gemmref.core.problem import Shape
from gemmref.core.record import FORMAT, DeviceRun, Run, Verdict, save_run
from gemmref.core.result import Ceilings, Check, Errors, Result, Samples, Status

SUBJECTS = {  # and the share of the roof that each reaches
    "native": 0.35,
    "reshaped": 0.8,
    "reshaped_rhs_only": 0.6,
    "auto": 0.85,
    "clblast": 0.4,
    "interleaved_transposed": 0.3,
    "not_reshaped": 0.15,
}
CEILINGS = Ceilings(gflops=50_000, gigabytes_per_second=2_500)


def shapes(count: int) -> list[Shape]:
    every = [Shape(*sizes) for sizes in itertools.product((1, 16, 49, 196, 784, 1024, 3136, 4096), *[_WIDTHS] * 2)]
    return random.Random(1).sample(every, count)


_WIDTHS = (64, 256, 512, 768, 1024, 2048, 4096)


def validation(index: int, rng: random.Random, worse: bool) -> Result:
    subject, dtype = list(SUBJECTS)[index % 7], list(DType)[index // 7 % 7]
    kind = "random" if index // 49 % 2 else "exact"
    case = f"{subject}/4.4.4/{dtype}/{1 + index // 49 % 64}x{1 + index // 3136}x23/{kind}/beta:2/padded"
    if subject == "clblast" and dtype not in (DType.F32, DType.F64):
        return Result(case, Status.UNSUPPORTED, message=f"CLBlast has no {dtype} GEMM on this device")
    if kind == "exact" or not dtype.is_float:
        return Result(case, Status.PASSED)
    rms = rng.uniform(0.15, 0.25) * (2 if worse and (subject, dtype) == ("native", DType.F32) else 1)
    errors = Errors(round(5 * rms, 4), round(rms, 4), 0.002, 1024, round(rms / 0.6, 4))
    return Result(case, Status.PASSED, errors=errors)


def benchmark(subject: str, dtype: DType, shape: Shape, factor: float, rng: random.Random) -> Result:
    moving = shape.elements * dtype.numpy.itemsize / CEILINGS.gigabytes_per_second
    call = (2e-6 + max(shape.flops / CEILINGS.gflops, moving) / SUBJECTS[subject] / 1e9) * factor
    call *= rng.lognormvariate(0, 0.01) * (1.3 if rng.random() < 0.01 else 1)  # noise, and now and then a busy host
    shares = {"reshape_rhs": 0.15, "multiply": 0.85} if subject.startswith("reshaped") else {"multiply": 1}
    times = [
        Samples(
            [round(seconds * rng.uniform(0.99, 1.01), 9) for _ in range(10)],
            {stage: round(seconds * share, 9) for stage, share in shares.items()},
        )
        for seconds in (call * rng.lognormvariate(0, 0.005) for _ in range(3))
    ]
    return Result(f"{subject}/4.4.4/{dtype}/{shape}/random/timed", Status.PASSED, times=times)


def night(index: int, nights: int, validations: int, shape_count: int) -> Run:
    rng = random.Random(index)
    new_driver, faster, worse = index >= nights // 3, index >= nights // 2, index >= 3 * nights // 4
    timed = [(subject, DType.F32) for subject in SUBJECTS] + [(subject, DType.F16) for subject in list(SUBJECTS)[:3]]
    device = DeviceRun(
        "Synthetic GPU",
        DeviceInfo("Synthetic GPU", "Example", platform="Example OpenCL", driver="2.0" if new_driver else "1.9"),
        "runner-1",
        ceilings=CEILINGS,
        validations=[validation(number, rng, worse) for number in range(validations)],
    )
    for shape, (subject, dtype) in itertools.product(shapes(shape_count), timed):
        factor = (1.12 if new_driver and dtype is DType.F16 else 1) * (0.8 if faster and subject == "reshaped" else 1)
        device.benchmarks.append(benchmark(subject, dtype, shape, factor, rng))
    verdict = Verdict.PASSED
    if index % 41 == 20 and validations:
        verdict = Verdict.FAILED
        device.validations[0] = device.validations[0].but(status=Status.FAILED, check=Check.HANG, message="no answer")
    elif index % 53 == 30:
        verdict = Verdict.PARTIAL
        device.unfinished = [result.case for result in device.validations[validations // 2 :] + device.benchmarks]
        device.validations, device.benchmarks = device.validations[: validations // 2], []
    return Run(
        format=FORMAT,
        started=(datetime(2026, 1, 1, 2, tzinfo=UTC) + timedelta(days=index)).isoformat(),
        seconds=240,
        verdict=verdict,
        label=f"build-{1000 + index}",
        version="synthetic",
        tier="quick",
        seed=0,
        sources={"native": "5d41402a" if worse else "7d793037", "reshaped": "9e107d9d" if faster else "e4d909c2"},
        devices=[device],
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="gets one folder for each night")
    parser.add_argument("--nights", type=int, default=365)
    parser.add_argument("--validations", type=int, default=10_000, help="in each run")
    parser.add_argument("--shapes", type=int, default=6, help="each has ten benchmarks; up to 392")
    args = parser.parse_args()
    for index in range(args.nights):
        run = night(index, args.nights, args.validations, args.shapes)
        save_run(run, args.folder / run.started[:10] / "run.json")


if __name__ == "__main__":
    main()

"""Runs right kernels through the seed-dependent cases of `gemmref check`, on many seeds. Exits 1 on any alarm."""

import argparse
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from gemmref.cli.options import add_device_options
from gemmref.core.case import Case, Inputs, Job, Mode
from gemmref.core.errors import UsageError
from gemmref.core.result import Status
from gemmref.core.values import whole_number
from gemmref.planning.oracle import Scope, oracle_cases
from gemmref.runner import lock
from gemmref.runner.diagnosis import explain
from gemmref.runner.discovery import find_device
from gemmref.runner.runner import Runner
from gemmref.runner.settings import RunSettings
from gemmref.subjects.catalog import load_subject


def specs(wanted: list[str], folder: Path) -> Iterator[str]:
    """A self-test kernel's name becomes a manifest in `folder`."""
    sys.path.append(str(Path(__file__).resolve().parent.parent / "tests" / "selftest"))
    from manifests import RIGHT, write_manifest

    for name in wanted or RIGHT:
        if name in RIGHT:
            yield str(write_manifest(Path(tempfile.mkdtemp(dir=folder)), name, RIGHT[name]))
        else:
            yield name


def is_wanted(case: Case) -> bool:
    """On plain small integers a right kernel is exact, whatever the seed."""
    return case.inputs is not Inputs.EXACT and case.mode is Mode.ONCE


def survey(runner: Runner, spec: str, seeds: range) -> bool:
    """Prints a row of the table. True if cases ran and none failed."""
    subject = load_subject(spec)
    passed, alarms, figures = 0, 0, []
    for seed in seeds:
        runner.settings = replace(runner.settings, seed=seed)
        layers = oracle_cases(subject, subject.configs("quick")[0], subject.dtypes[0], runner.device, Scope(seed=seed))
        for job in (Job(subject.spec, case) for cases in layers.values() for case in cases if is_wanted(case)):
            result = runner.validate(job)
            passed += result.status is Status.PASSED
            figures += [result.errors] if result.errors else []
            if result.status is Status.FAILED:
                alarms += 1
                print(explain(runner, job, result, shrink=False), file=sys.stderr)
    worst = (max((getattr(errors, name) for errors in figures), default=0) for name in ("max", "rms", "of_limit"))
    print(
        "| {} | {} | {} | {:.2f} | {:.2f} | {:.0%} |".format(subject.name, passed + alarms, alarms, *worst), flush=True
    )
    return passed > 0 and not alarms


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "subjects",
        nargs="*",
        metavar="KERNEL",
        help="a manifest, or one of the self-tests' right kernels (default: all of those)",
    )
    parser.add_argument("--seeds", type=whole_number, default=200, metavar="N", help="how many, from --seed on")
    add_device_options(parser)
    args = parser.parse_args()
    try:
        runner = Runner(find_device(args.device), RunSettings(args.seed, args.timeout, generic_groups=True))
        with tempfile.TemporaryDirectory() as folder, runner, lock.validating([runner.device]):
            print(f"{args.seeds} seeds on {runner.device}\n")
            print("| Kernel | Cases | Alarms | Largest z | Largest rms | Nearest to a limit |\n" + "|---" * 6 + "|")
            seeds = range(args.seed, args.seed + args.seeds)
            quiet = [survey(runner, spec, seeds) for spec in specs(args.subjects, Path(folder))]
            return int(not all(quiet))
    except UsageError as error:
        parser.error(str(error))


if __name__ == "__main__":
    sys.exit(main())

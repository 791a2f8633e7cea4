"""`gemmref case`: runs one case again, by its id."""

import argparse

from gemmref.cli.options import add_device_options, open_runner
from gemmref.core.case import Case, Entry, Mode
from gemmref.core.errors import UsageError
from gemmref.core.result import Result, Status
from gemmref.runner import lock
from gemmref.runner.diagnosis import explain
from gemmref.runner.stopwatch import measure
from gemmref.selection.catalog import load_subject
from gemmref.subjects.subject import Subject


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("id", metavar="ID", help="as a failure prints it, such as native/4.4.4/f32/37x51x23/exact")
    parser.add_argument("--kernel", metavar="FILE", help="the manifest or Python file, if the subject is not built in")
    add_device_options(parser)


def run(args: argparse.Namespace) -> int:
    case = Case.parse(args.id)
    subject = _find_subject(case.subject, args.kernel)
    try:
        entry = Entry(subject.spec, case.but(config=subject.space.checked(case.config)))
    except UsageError as error:
        raise UsageError(f"the config in {args.id!r} is not one of {subject.name}'s: {error}") from None
    with open_runner(args) as runner:
        timed = case.mode is Mode.TIMED
        with lock.timing(runner.device) if timed else lock.validating([runner.device]):
            result = measure(runner, [[entry]])[0][0] if timed else runner.validate(entry)
            if result.status is Status.FAILED:
                print(explain(runner, entry, result))
                print(f"FAILED: {result.case} on {runner.device}")
                return 1
    if result.status is not Status.PASSED:
        print(f"INCONCLUSIVE: {result.case} did not run on {runner.device}: {result.message}")
        return 3
    _print_figures(case, result)
    print(f"PASSED: {result.case} on {'Oclgrind' if case.mode is Mode.SANITIZED else runner.device}")
    return 0


def _find_subject(name: str, file: str | None) -> Subject:
    try:
        subject = load_subject(file or name)
    except UsageError as error:
        raise UsageError(f"{error}{' with --kernel' * (not file and 'unknown' in str(error))}") from None
    if subject.name != name:
        raise UsageError(f"the case is for {name!r}, but {file or name} is named {subject.name!r}")
    return subject


def _print_figures(case: Case, result: Result) -> None:
    if result.chosen:
        print(f"chose {result.chosen}")
    if errors := result.errors:
        print(f"z: max {errors.max:g}, rms {errors.rms:g}, mean {errors.mean:g} ({errors.of_limit:.0%} of the limit)")
    if result.times:
        print(f"{result.seconds * 1e6:.1f} us, {case.problem.shape.flops / result.seconds / 1e9:.4g} GFLOP/s")

"""`gemmref case`: runs a case again, by its id, or writes it out."""

import argparse
from pathlib import Path

from gemmref.cli.options import add_device_options, open_runner
from gemmref.core.case import Case, Job, Mode
from gemmref.core.errors import UsageError
from gemmref.core.record import Change, Verdict
from gemmref.core.result import Result, Status
from gemmref.gate.baseline import load_baseline
from gemmref.gate.gate import DeviceGate, Gate
from gemmref.runner import lock
from gemmref.runner.diagnosis import explain
from gemmref.runner.export import export
from gemmref.runner.runner import Runner
from gemmref.runner.stopwatch import measure
from gemmref.subjects.catalog import for_device, load_checkable
from gemmref.subjects.checkable import Checkable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("ids", nargs="+", metavar="ID", help="such as native/4.4.4/f32/37x51x23/exact; several run in one process")
    add("--kernel", action="append", default=[], metavar="FILE", help="the manifest or Python file of its subject")
    add("--export", type=Path, metavar="DIR", help="write a folder that repeats it without gemmref, and run nothing")
    add("--baseline", type=Path, metavar="RUNS", help="hold a timed case against this run, or folder of runs")
    add("--renamed", metavar="OLD_NAME", help="the baseline's name for this same device")
    add_device_options(parser)


def run(args: argparse.Namespace) -> int:
    jobs = [_read_job(text, args.kernel, args.device) for text in args.ids]
    subject, *others = (load_checkable(job.spec) for job in jobs)
    if any(other.backend != subject.backend for other in others):
        raise UsageError("these cases run on different kinds of device, so they cannot share a process")
    if args.baseline and any(job.case.mode is not Mode.TIMED for job in jobs):
        raise UsageError("--baseline is for cases whose id ends in /timed")
    with open_runner(args, subject) as runner:
        if args.export:
            export(runner, jobs, args.export)
            print(f"Wrote {args.export}. With numpy and pyopencl, `python {args.export / 'repro.py'}` runs it.")
            return 0
        gate = Gate(load_baseline(args.baseline), renamed=args.renamed) if args.baseline else None
        device_gate = gate.for_device(runner.device.model, runner.device) if gate else None
        for note in gate.left_out([device_gate]) if gate and device_gate else ():
            print(f"note: {note}")
        verdicts = {_run(runner, job, device_gate) for job in jobs}
    return next(each for each in (Verdict.FAILED, Verdict.INCONCLUSIVE, Verdict.PASSED) if each in verdicts).exit_code


def _run(runner: Runner, job: Job, gate: DeviceGate | None) -> Verdict:
    case, timed = job.case, job.case.mode is Mode.TIMED
    with lock.timing(runner.device) if timed else lock.validating([runner.device]):
        result = measure(runner, [[job]], gate.is_settled if gate else None)[0][0] if timed else runner.validate(job)
        if result.status is Status.FAILED:
            print(explain(runner, job, result))
    if not result.ran:
        print(f"INCONCLUSIVE: {case.id} did not run on {runner.device}: {result.message}")
        return Verdict.INCONCLUSIVE
    verdict = Verdict.PASSED if result.status is Status.PASSED else Verdict.FAILED
    _print_figures(case, result)
    if gate and result.times:
        print((finding := gate.speed(result)).message)
        if finding.change not in (Change.SAME, Change.FASTER):
            verdict = Verdict.FAILED if finding.change.fails else Verdict.INCONCLUSIVE
    print(f"{verdict.upper()}: {case.id} on {'Oclgrind' if case.mode is Mode.SANITIZED else runner.device}")
    return verdict


def _read_job(text: str, files: list[str], device: str | None) -> Job:
    case = Case.parse(text)
    subject = for_device(_find_subject(case.subject, files), device)
    try:
        return Job(subject.spec, case.but(config=subject.space.checked(case.config)))
    except UsageError as error:
        raise UsageError(f"the config in {text!r} is not one of {subject.name}'s: {error}") from None


def _find_subject(name: str, files: list[str]) -> Checkable:
    given = {subject.name: subject for subject in map(load_checkable, files)}
    try:
        return given.get(name) or load_checkable(name)
    except UsageError as error:
        if given:
            raise UsageError(f"the case is for {name!r}, but {files[0]} is named {next(iter(given))!r}") from None
        raise UsageError(f"{error}{' with --kernel' * ('unknown' in str(error))}") from None


def _print_figures(case: Case, result: Result) -> None:
    if result.chosen:
        print(f"chose {result.chosen}")
    if errors := result.errors:
        print(f"z: max {errors.max:g}, rms {errors.rms:g}, mean {errors.mean:g} ({errors.of_limit:.0%} of the limit)")
    if result.times:
        rate, clock = case.problem.shape.flops / result.seconds / 1e9, result.times[0].clock
        print(f"{result.seconds * 1e6:.1f} us by the {clock}'s clock, {rate:.4g} GFLOP/s")

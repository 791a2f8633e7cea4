"""`gemmref ab OLD NEW`: two kernels, taking turns in the same processes."""

import argparse

from gemmref.cli.contestants import SUBJECT_HELP, Pick, add_problem_options, read_problems
from gemmref.cli.options import add_device_options, open_runner
from gemmref.core.errors import UsageError
from gemmref.core.record import Change
from gemmref.core.result import Status
from gemmref.core.values import positive_number
from gemmref.gate.speed import compare_paired, default_tolerance
from gemmref.runner import lock
from gemmref.runner.diagnosis import explain
from gemmref.runner.runner import unsupported
from gemmref.runner.stopwatch import measure


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("old", metavar="OLD", help=SUBJECT_HELP)
    parser.add_argument("new", metavar="NEW", help="likewise")
    add_problem_options(parser, "quick")
    parser.add_argument("--percent", type=positive_number, help="the least change that counts (default: the gate's)")
    add_device_options(parser)


def run(args: argparse.Namespace) -> int:
    picks = Pick.parse(args.old), Pick.parse(args.new)
    problems = read_problems(args, picks[0])
    with open_runner(args) as runner:
        device = runner.device
        pairs = [[pick.entry(device, problem) for pick in picks] for problem in problems]
        for entry in (entry for pair in pairs for entry in pair):
            if reason := unsupported(device, entry):
                raise UsageError(f"{entry.case.id} cannot run: {reason}")
        tolerance = default_tolerance(device)
        tolerance = tolerance._replace(percent=args.percent or tolerance.percent)
        print(f"{args.new} against {args.old}, on {device}")
        with lock.timing(device):
            measured = measure(runner, pairs)
        changes, wrong = set(), False
        for problem, pair, results in zip(problems, pairs, measured, strict=True):
            failures = [(entry, r) for entry, r in zip(pair, results, strict=True) if r.status is not Status.PASSED]
            for entry, result in failures:
                wrong = True
                print(explain(runner, entry, result, shrink=False))
            if not failures:
                finding = compare_paired(results[0], results[1], tolerance, len(pairs))
                changes.add(finding.change)
                print(f"{problem.shape!s:<20} {finding.message}")
    return 1 if wrong or Change.SLOWER in changes else 3 if Change.INCONCLUSIVE in changes else 0

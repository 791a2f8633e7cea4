"""`gemmref bench`: subjects and peers side by side."""

import argparse
import os
import statistics

from gemmref.cli.contestants import SUBJECT_HELP, Pick, add_problem_options, read_problems
from gemmref.cli.options import add_device_options, open_runner
from gemmref.core.case import Entry
from gemmref.core.device import DeviceInfo
from gemmref.core.errors import UsageError
from gemmref.core.problem import Problem
from gemmref.core.result import CheckFailed
from gemmref.core.values import positive_number
from gemmref.runner import lock
from gemmref.runner.peers import PEERS, peer_obstacle
from gemmref.runner.process import DeviceProcess
from gemmref.runner.race import Standing, race
from gemmref.runner.runner import unsupported

# OpenBLAS keeps its threads awake between back-to-back calls, as by default, but not into another's turn.
_BLAS_SPIN = {"OPENBLAS_THREAD_TIMEOUT": "23"}
_IMPORT_SECONDS = 120  # for torch


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "subjects",
        nargs="*",
        metavar="SUBJECT",
        help=f"{SUBJECT_HELP}; after the first, also numpy or cublas (default: auto). One alone gets the peers at hand",
    )
    add_problem_options(parser, "speed")
    parser.add_argument("--constant-rhs", action="store_true", help="reshape B beforehand, as for constant weights")
    parser.add_argument(
        "--seconds", type=positive_number, default=0.3, help="for each contestant and shape (default: 0.3)"
    )
    add_device_options(parser)


def _peers_at_hand(device: DeviceInfo, problem: Problem) -> list[Pick | str]:
    peers: list[Pick | str] = []
    try:
        clblast = Pick.parse("clblast")
        if reason := unsupported(device, clblast.entry(device, problem)):
            raise UsageError(reason)
        peers.append(clblast)
    except UsageError as error:
        print(f"without clblast: {error}")
    name = "numpy" if device.kind == "cpu" else "cublas"
    if reason := peer_obstacle(name, device, problem.dtype):
        print(f"without {name}: {reason}")
        return peers
    return [*peers, name]


def _entrant(pick: Pick | str, device: DeviceInfo, problem: Problem) -> Entry | str:
    entrant = pick if isinstance(pick, str) else pick.entry(device, problem)
    reason = peer_obstacle(entrant, device, problem.dtype) if isinstance(entrant, str) else unsupported(device, entrant)
    if reason:
        raise UsageError(f"{_label(pick)} cannot run {problem.dtype} {problem.shape}: {reason}")
    return entrant


def _label(pick: Pick | str) -> str:
    return pick if isinstance(pick, str) else pick.label


def _print_row(title: str, cells: list[str], widths: list[int], note: str = "") -> None:
    print(f"{title:<20}", *(f"{cell:>{width}}" for cell, width in zip(cells, widths, strict=True)), note, sep="  ")


def run(args: argparse.Namespace) -> int:
    runner, (name, *others) = open_runner(args), args.subjects or ["auto"]
    device, first = runner.device, Pick.parse(name)
    problems = read_problems(args, first)
    picks = [
        first,
        *([text if text in PEERS else Pick.parse(text) for text in others] or _peers_at_hand(device, problems[0])),
    ]
    heats = [[_entrant(pick, device, problem) for pick in picks] for problem in problems]
    print(f"{problems[0].dtype} on {device}. Microseconds a call; a ratio above 1 means that {first.label} is faster.")
    if "numpy" in picks and (forced := os.environ.get("OPENBLAS_CORETYPE")):
        print(f"OPENBLAS_CORETYPE is {forced}, so numpy may not run its fastest kernel.")
    titles = [first.label, "GFLOP/s", *(title for pick in picks[1:] for title in (_label(pick), "ratio"))]
    widths = [max(len(title), 9) for title in titles]
    _print_row("shape", titles, widths)
    rows = []
    with lock.timing(device), DeviceProcess(device, runner.settings.environment(alone=True) | _BLAS_SPIN) as process:
        for problem, entrants in zip(problems, heats, strict=True):
            timeout = len(picks) * (runner.settings.timeout_for(problem.shape, 20) + 2 * args.seconds)
            timeout += _IMPORT_SECONDS * ("cublas" in picks)
            try:
                row = process.call(timeout, race, problem, entrants, args.seed, args.seconds, args.constant_rhs)
            except CheckFailed as failure:
                row = [Standing(None, str(failure))] * len(picks)
            rows.append([standing.seconds for standing in row])
            _print_standings(problem, picks, row, widths)
    means = ["", ""]
    for column in range(1, len(picks)):
        ratios = [other / own for own, other in ((row[0], row[column]) for row in rows) if own and other]
        means += ["", f"{statistics.geometric_mean(ratios):.2f}" if ratios else ""]
    if len(picks) > 1:
        _print_row("geometric mean", means, widths)
    return 0 if all(map(all, rows)) else 1


def _print_standings(problem: Problem, picks: list[Pick | str], row: list[Standing], widths: list[int]) -> None:
    own = row[0].seconds
    cells = [f"{own * 1e6:.1f}", f"{problem.shape.flops / own / 1e9:.0f}"] if own else ["failed", ""]
    for seconds, _ in row[1:]:
        cells += [f"{seconds * 1e6:.1f}", f"{seconds / own:.2f}" if own else ""] if seconds else ["failed", ""]
    _print_row(str(problem.shape), cells, widths, row[0].note if own else "")
    for pick, (seconds, note) in zip(picks, row, strict=True):
        if not seconds:
            print(f"  {_label(pick)} failed: {note}")

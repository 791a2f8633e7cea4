"""Measures the share of mechanical mutants of right kernels that `gemmref check` catches.

The kernels are in mutated/, with equivalent.csv: the survivors that were read and found to be right for all inputs,
with no stray access or race. Exits 1 if under 98% of the others are caught, and 2 if a right kernel fails.
"""

import argparse
import csv
import hashlib
import io
import json
import shutil
import sys
import tempfile
import traceback
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor, as_completed
from contextlib import redirect_stderr, redirect_stdout
from itertools import chain, zip_longest
from pathlib import Path
from typing import NamedTuple

from mutations import Mutant, mutate

from gemmref.cli.main import main as gemmref

FOLDER = Path(__file__).with_name("mutated")
SOURCES = {path.stem: path.read_text() for path in sorted(FOLDER.glob("*.cl"))}
TARGET = 0.98
CLASSES = ("not building", "equivalent", "caught", "missed")
INTERRUPTED = 130


class Outcome(NamedTuple):
    code: int | None  # None if gemmref itself raised
    built: bool
    message: str


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def draw(mutants: list[Mutant], seed: int, count: int | None) -> list[Mutant]:
    """Takes from the kernels in turn, so that a larger sample begins with the smaller one."""
    shuffled = sorted(mutants, key=lambda mutant: digest(f"{seed} {mutant.name}"))
    by_kernel = ([mutant for mutant in shuffled if mutant.kernel == kernel] for kernel in SOURCES)
    return list(filter(None, chain.from_iterable(zip_longest(*by_kernel))))[:count]


def check(kernel: str, source: str) -> Outcome:
    output = io.StringIO()
    with tempfile.TemporaryDirectory() as folder, redirect_stdout(output), redirect_stderr(output):
        manifest = shutil.copy(FOLDER / f"{kernel}.toml", folder)
        Path(folder, f"{kernel}.cl").write_text(source)
        try:
            code = gemmref(["check", manifest, "--timeout", "5"])
        except Exception:
            return Outcome(None, True, traceback.format_exc())
    if code == INTERRUPTED:
        raise KeyboardInterrupt
    lines = output.getvalue().splitlines()
    built = not any(line.startswith("build check failed") for line in lines)
    return Outcome(code, built, next((line for line in lines if " check failed" in line), "".join(lines[-1:])))


def read_log(log: Path | None) -> dict[tuple[str, str], Outcome]:
    """Outcomes by name and digest of the source, so that those of a kernel since edited are not reused."""
    records = map(json.loads, log.read_text().splitlines() if log and log.exists() else ())
    return {(record.pop("name"), record.pop("source")): Outcome(**record) for record in records}


def run(mutants: list[Mutant], jobs: int) -> Iterator[tuple[Mutant, Outcome]]:
    pool = ProcessPoolExecutor(jobs)
    try:
        kernels = sorted({mutant.kernel for mutant in mutants})
        for kernel, outcome in zip(kernels, pool.map(check, kernels, map(SOURCES.get, kernels)), strict=True):
            if outcome.code != 0:
                print(f"{kernel} must pass before its mutants mean anything: {outcome.message}", file=sys.stderr)
                sys.exit(2)
        futures = {pool.submit(check, mutant.kernel, mutant.source): mutant for mutant in mutants}
        yield from ((futures[future], future.result()) for future in as_completed(futures))
    finally:
        pool.shutdown(cancel_futures=True)


def measure(mutants: list[Mutant], jobs: int, log: Path | None) -> dict[Mutant, Outcome]:
    known = read_log(log)
    outcomes = {mutant: known[key] for mutant in mutants if (key := (mutant.name, digest(mutant.source))) in known}
    for mutant, outcome in run([mutant for mutant in mutants if mutant not in outcomes], jobs):
        outcomes[mutant] = outcome
        print(f"{len(outcomes)}/{len(mutants)} {mutant.name}: {outcome.message}", file=sys.stderr)
        if log:
            with log.open("a") as file:
                print(json.dumps({"name": mutant.name, "source": digest(mutant.source)} | outcome._asdict()), file=file)
    return {mutant: outcomes[mutant] for mutant in mutants}


def classify(outcome: Outcome, listed: bool) -> str:
    if not outcome.built:
        return "not building"
    if outcome.code == 1:
        return "caught"
    return "equivalent" if listed else "missed"


def share_caught(counts: Counter[str]) -> float | None:
    wrong = counts["caught"] + counts["missed"]
    return counts["caught"] / wrong if wrong else None


def show(heading: str, mutant: Mutant, outcome: Outcome) -> None:
    print(f"{heading}: {mutant.name}" + f" (exit {outcome.code}: {outcome.message})" * (outcome.code != 0))
    for sign, source in (("-", SOURCES[mutant.kernel]), ("+", mutant.source)):
        print(f"  {sign} {source.splitlines()[mutant.line - 1].strip()}")


def report(outcomes: dict[Mutant, Outcome], equivalent: set[str]) -> float | None:
    """Prints the survivors and the table, and returns the share caught."""
    rows = {kernel: Counter[str]() for kernel in SOURCES}
    for mutant, outcome in outcomes.items():
        kind = classify(outcome, mutant.name in equivalent)
        rows[mutant.kernel][kind] += 1
        if kind == "missed":
            show("Survived", mutant, outcome)
        elif kind == "caught" and mutant.name in equivalent:
            show("CAUGHT, THOUGH LISTED AS EQUIVALENT", mutant, outcome)
    rows["total"] = sum(rows.values(), Counter())
    print("\n| Kernel | Drawn |", *(f"{kind.capitalize()} |" for kind in CLASSES), "Share caught |")
    print("|---|" + "---:|" * (len(CLASSES) + 2))
    for kernel, counts in rows.items():
        share = share_caught(counts)
        cells = (kernel, counts.total(), *(counts[kind] for kind in CLASSES), "-" if share is None else f"{share:.1%}")
        print("|", *(f"{cell} |" for cell in cells))
    return share_caught(rows["total"])


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0, help="of the sample (default: 0)")
    parser.add_argument("--count", type=positive, help="mutants to draw (default: all)")
    parser.add_argument("--only", action="extend", nargs="+", metavar="NAME", help="these, in place of a sample")
    parser.add_argument("--jobs", type=positive, default=2, help="checks at a time (default: 2)")
    parser.add_argument("--log", type=Path, help="a JSON-lines file to append to; mutants in it are not run again")
    args = parser.parse_args()

    mutants = {mutant.name: mutant for kernel, source in SOURCES.items() for mutant in mutate(kernel, source)}
    with (FOLDER / "equivalent.csv").open(newline="") as file:
        equivalent = {row["name"] for row in csv.DictReader(file)}
    if unknown := equivalent.union(args.only or ()) - mutants.keys():
        parser.error(f"--only or equivalent.csv names no mutant: {', '.join(sorted(unknown))}")
    if args.only:
        chosen = [mutants[name] for name in dict.fromkeys(args.only)]
    else:
        chosen = draw(list(mutants.values()), args.seed, args.count)
    if args.log:
        args.log.parent.mkdir(parents=True, exist_ok=True)
    print(f"{len(chosen)} of {len(mutants)} possible mutants")
    share = report(measure(chosen, args.jobs, args.log), equivalent)
    return int(share is not None and share < TARGET)


if __name__ == "__main__":
    sys.exit(main())

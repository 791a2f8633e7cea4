"""Draw one run, or the trends over many, as one HTML page."""

import argparse
import sys
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from gemmref.core.errors import UsageError
from gemmref.core.record import Verdict, load_run, record_path
from gemmref.report.history import read_nights
from gemmref.report.page import write_report
from gemmref.report.render import counted
from gemmref.report.trends import headline, write_trends


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "runs", type=Path, nargs="+", metavar="RUN", help="a run.json, its folder, or a folder of those"
    )
    parser.add_argument(
        "-o", "--output", type=Path, metavar="FILE", help="default: report.html for one run, trends.html for several"
    )


def run(args: argparse.Namespace) -> int:
    records = _records(args.runs)
    output = args.output or Path("report.html" if len(records) == 1 else "trends.html")
    _check_output(output, records)
    if len(records) == 1:
        record = load_run(records[0])
        write_report(record, output)
        print(f"{output}: one run, {record.verdict}")
        return 0
    nights = read_nights(records)
    for copy in sorted(set(records) - {night.path for night in nights}):
        print(f"gemmref: left out {copy}, which is a copy of another run", file=sys.stderr)
    trends = write_trends(nights, output)
    states = Counter(trend.state for trend in trends)
    summary = ", ".join(f"{count:,} {state}" for state, count in sorted(states.items()))
    not_passed = sum(night.verdict is not Verdict.PASSED for night in nights)
    runs = f"{counted(len(nights), 'run')}, {not_passed:,} not passed"
    print(f"{output}: {headline(trends)} over {runs}; trends: {summary or 'none'}")
    return 0


def _records(names: Iterable[Path]) -> list[Path]:
    """Each record once, however often and by whatever name it is given."""
    records: dict[Path, Path] = {}
    for name in names:
        try:
            for record in _records_under(name):
                records.setdefault(record.resolve(strict=True), record)
        except OSError as error:
            raise UsageError(f"cannot read {error.filename}: {error.strerror}") from None
    return list(records.values())


def _records_under(name: Path) -> list[Path]:
    if not name.is_dir() or record_path(name).exists():
        return [record_path(name)]
    inner = [record_path(folder) for folder in sorted(name.iterdir()) if folder.is_dir()]
    if not any(record.exists() for record in inner):
        raise UsageError(f"there is no run.json in {name}, nor in the folders directly inside it")
    for record in inner:
        if not record.exists():
            print(f"gemmref: left out {record.parent}, which has no run.json", file=sys.stderr)
    return [record for record in inner if record.exists()]


def _check_output(output: Path, records: Iterable[Path]) -> None:
    if output.is_dir():
        raise UsageError(f"{output} is a folder; name the page, such as {output / 'report.html'}")
    if output.suffix.lower() == ".json" or (output.exists() and any(map(output.samefile, records))):
        raise UsageError(f"the page would replace a record at {output}; give -o a name that ends in .html")

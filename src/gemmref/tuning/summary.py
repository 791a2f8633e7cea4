"""What a tuning run found, as text and as a page."""

import statistics
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import jinja2

from gemmref.core.files import write_atomically
from gemmref.core.problem import Shape
from gemmref.tuning.finals import Standings
from gemmref.tuning.journal import Journal
from gemmref.tuning.task import Task

_FAILURES_PRINTED = 3


class Row(NamedTuple):
    shape: str
    winner: str
    microseconds: str = ""
    gflops: str = ""
    gain: str = ""


class Summary:
    def __init__(self, task: Task, journal: Journal, outcome: Standings, shapes: list[Shape]) -> None:
        self.task, self.outcome, self._journal = task, outcome, journal
        self.rows = {shape: self._row(shape) for shape in shapes}
        self.failures = journal.failures

    def _row(self, shape: Shape) -> Row:
        winner = self.outcome.winners.get(shape)
        if not winner:
            reason = self.task.obstacle(self.task.usual(self.task.subjects[0]), shape)
            return Row(str(shape), f"none: {reason or 'no config both ran on it and was right'}")
        figures = (f"{winner.seconds * 1e6:.1f}", f"{shape.flops / winner.seconds / 1e9:.1f}")
        return Row(str(shape), str(winner.candidate), *figures, f"{winner.gain:.2f}x" if winner.gain else "-")

    @property
    def notes(self) -> list[str]:
        winners, single, journal = self.outcome.winners.values(), self.outcome.single, self._journal
        notes = []
        if gains := [winner.gain for winner in winners if winner.gain]:
            notes.append(f"Gain over the default: {statistics.geometric_mean(gains):.2f}x (geometric mean).")
        if single:
            notes.append(f"Best single config: {single.candidate}, at {single.slowdown:.2f}x each shape's best time.")
        elif winners:
            notes.append("Best single config: none was found that is right and was timed on every shape.")
        causes = Counter(failure.partition(":")[0] for failure in self.failures.values())
        rejected = f" ({', '.join(f'{cause}: {count}' for cause, count in causes.most_common())})" if causes else ""
        tried, timings = len(journal.records("screen")), len(journal.records("time", "sweep"))
        notes.append(f"Configs tried: {tried}. Rejected: {causes.total()}{rejected}. Timings: {timings}.")
        chosen = {winner.candidate for winner in winners}
        checks = [record for record in journal.records("oracle") if record.candidate in chosen]
        notes.append(f"Cases that the winners passed: {sum(record.passed for record in checks)}.")
        unchecked = Counter(record.unchecked for record in checks if record.unchecked)
        return notes + [f"Not sanitized, {count} of {len(chosen)} winners: {why}." for why, count in unchecked.items()]

    def text(self) -> str:
        rows = [Row("shape", "winner", "us", "GFLOP/s", "gain"), *self.rows.values()]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = [
            "  ".join(f"{cell:{side}{width}}" for cell, side, width in zip(row, "<<>>>", widths, strict=True)).rstrip()
            for row in rows
        ]
        first = list(self.failures.items())[:_FAILURES_PRINTED]
        rejected = [f"Rejected {candidate}: {' '.join(cause.split())[:200]}" for candidate, cause in first]
        return "\n".join([*lines, "", *self.notes, *rejected])

    def write_page(self, path: Path) -> None:
        templates = jinja2.Environment(
            loader=jinja2.PackageLoader(__package__, "."), autoescape=True, undefined=jinja2.StrictUndefined
        )
        largest = max([1.0, *(winner.gain or 0 for winner in self.outcome.winners.values())])
        page = templates.get_template("page.html").render(summary=self, task=self.task, largest_gain=largest)
        write_atomically(path, page.encode(errors="backslashreplace"))

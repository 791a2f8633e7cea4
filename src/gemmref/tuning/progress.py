"""A status line on stderr: rewritten on a terminal, and printed now and then into a log."""

import sys
import time
from datetime import timedelta


class Progress:
    def __init__(self) -> None:
        self._terminal = sys.stderr.isatty()
        self._due = 0.0

    def show(self, status: str, seconds_left: float) -> None:
        if time.monotonic() >= self._due:
            self._due = time.monotonic() + (0.25 if self._terminal else 10)
            self._print(f"{status}; about {timedelta(seconds=round(max(seconds_left, 0)))} left", end="\r")

    def count(self, what: str, done: int, total: int, started: float) -> None:
        """`done` is at least 1, and all of it was done since `started`."""
        self.show(f"{what}: {done} of {total}", (time.monotonic() - started) * (total - done) / done)

    def say(self, message: str) -> None:
        self._print(message, end="\n")

    def _print(self, text: str, end: str) -> None:
        print(f"\x1b[K{text}{end}" if self._terminal else f"{text}\n", end="", file=sys.stderr, flush=True)

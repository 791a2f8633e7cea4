"""Hands xdist's workers whole programs, so that each is compiled once, and then all benchmarks to one worker."""

from typing import Any

from xdist.scheduler import LoadScheduling

from gemmref.core.case import Mode
from gemmref.plugin.node_ids import key_of, split_test_id


def _group(node_id: str) -> object:
    if not (key := key_of(node_id)):
        return node_id
    return Mode.TIMED if key.mode is Mode.TIMED else (split_test_id(node_id)[1], key.program)


class ProgramScheduling(LoadScheduling):  # type: ignore[misc]
    """xdist's own `loadgroup` takes time quadratic in the number of tests, and runs a crashed test again."""

    def _send_tests(self, node: Any, num: int) -> None:
        # A worker starts a test only once it knows the next, so it must hold two.
        while self.pending:
            group = _group(self.collection[self.pending[0]])
            others = (count for count, index in enumerate(self.pending) if _group(self.collection[index]) != group)
            super()._send_tests(node, next(others, len(self.pending)))
            if len(self.node2pending[node]) >= 2:
                return

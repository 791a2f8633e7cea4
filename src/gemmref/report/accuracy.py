"""How near each subject and type came to its error limit."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from gemmref.core.dtypes import DType
from gemmref.core.result import Errors, Result, Status


@dataclass
class ErrorSummary:
    """The cases of one subject and type that ran."""

    cases: int = 0
    failed: int = 0
    worst: Errors | None = None
    worst_case: str = ""


class ErrorTable(NamedTuple):
    subjects: list[str]
    dtypes: list[str]
    pools: dict[tuple[str, str], ErrorSummary]


def error_table(validations: Iterable[Result]) -> ErrorTable:
    pools: dict[tuple[str, str], ErrorSummary] = defaultdict(ErrorSummary)
    for result in validations:
        if not result.ran:
            continue
        pool = pools[result.key.subject, result.key.dtype]
        pool.cases += 1
        pool.failed += result.status is Status.FAILED
        if result.errors and (not pool.worst or result.errors.of_limit > pool.worst.of_limit):
            pool.worst, pool.worst_case = result.errors, result.case
    dtypes = {dtype for _, dtype in pools}
    return ErrorTable(sorted({subject for subject, _ in pools}), [d for d in DType if d in dtypes], dict(pools))

"""How near each subject and type came to its error limit."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from gemmref.core.dtypes import DType
from gemmref.core.errors import UsageError
from gemmref.core.result import Errors, Result, Status


@dataclass
class Pool:
    """The cases of one subject and type that ran."""

    cases: int = 0
    failed: int = 0
    worst: Errors | None = None
    worst_case: str = ""


class ErrorTable(NamedTuple):
    subjects: list[str]
    dtypes: list[str]
    pools: dict[tuple[str, str], Pool]


def subject_and_type(case: str) -> tuple[str, str]:
    """Much quicker than `Case.parse`, which counts over the millions of ids in a year of runs."""
    try:
        subject, _, dtype, _ = case.split("/", 3)
    except ValueError:
        raise UsageError(f"{case!r} is not a case id") from None
    return subject, dtype


def error_table(validations: Iterable[Result]) -> ErrorTable:
    pools: dict[tuple[str, str], Pool] = defaultdict(Pool)
    for result in validations:
        if result.status not in (Status.PASSED, Status.FAILED):
            continue
        pool = pools[subject_and_type(result.case)]
        pool.cases += 1
        pool.failed += result.status is Status.FAILED
        if result.errors and (not pool.worst or result.errors.of_limit > pool.worst.of_limit):
            pool.worst, pool.worst_case = result.errors, result.case
    dtypes = {dtype for _, dtype in pools}
    return ErrorTable(sorted({subject for subject, _ in pools}), [d for d in DType if d in dtypes], dict(pools))

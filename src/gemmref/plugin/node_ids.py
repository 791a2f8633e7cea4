"""The case and the device that a test's id names."""

import re

from gemmref.core.case import CaseKey

_PLANNED = re.compile(r"\[([^/]+/[^/]+/\w+/\d+(?:x\d+){2,3}/[^@]+?)(?:@(.*))?\]$")


def split_test_id(node_id: str) -> tuple[str, str]:
    """The case id, and the device's name where the run has several. Both are empty for a user's own test."""
    found = _PLANNED.search(node_id)
    return (found[1], found[2] or "") if found else ("", "")


def key_of(node_id: str) -> CaseKey | None:
    case = split_test_id(node_id)[0]
    return CaseKey.of(case) if case else None

"""Finds a subject by its name, its manifest or its Python file."""

from functools import cache
from pathlib import Path

from gemmref.core.errors import UsageError
from gemmref.subjects.acl import Native, Reshaped, ReshapedRhsOnly
from gemmref.subjects.legacy import InterleavedTransposed, NotReshaped
from gemmref.subjects.reshape import ReshapeLhs, ReshapeRhs
from gemmref.subjects.strategy import Strategy
from gemmref.subjects.subject import Subject

STRATEGIES: tuple[type[Strategy], ...] = (Native, ReshapedRhsOnly, Reshaped, NotReshaped, InterleavedTransposed)
RESHAPES = (ReshapeLhs, ReshapeRhs)
_BUILT_IN: dict[str, type[Subject]] = {kind.name: kind for kind in (*STRATEGIES, *RESHAPES)}
# What a plain run tests.
DEFAULT_SUBJECTS = tuple(_BUILT_IN)


@cache
def load_subject(spec: str) -> Subject:
    """`spec` is a built-in name, or the path of a manifest or of a Python file that defines SUBJECT."""
    name, path = spec.strip().lower(), Path(spec)
    if name in _BUILT_IN:
        subject = _BUILT_IN[name]()
        subject.spec = name
        return subject
    raise UsageError(f"unknown strategy {spec!r}; choose from {', '.join(_BUILT_IN)}, or give a manifest")

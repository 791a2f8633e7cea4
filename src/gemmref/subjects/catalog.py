"""Finds what is to be checked by its name, its manifest or its Python file."""

import re
from collections.abc import Callable
from functools import cache
from pathlib import Path

from gemmref.core.errors import UsageError
from gemmref.subjects.auto import Auto
from gemmref.subjects.checkable import Checkable
from gemmref.subjects.clblast import CLBlast
from gemmref.subjects.function import Cublas, Numpy
from gemmref.subjects.manifest.subject import ManifestSubject
from gemmref.subjects.python_file import load_python_subject
from gemmref.subjects.reshape import ReshapeLhs, ReshapeRhs
from gemmref.subjects.strategies import STRATEGIES
from gemmref.subjects.subject import Subject

_KINDS: tuple[type[Checkable], ...] = (*STRATEGIES, Auto, ReshapeLhs, ReshapeRhs, CLBlast, Numpy, Cublas)
_NAMED: dict[str, Callable[[], Checkable]] = {kind.name: kind for kind in _KINDS}
KNOWN_NAMES = tuple(_NAMED)
DEFAULT_SUBJECTS = tuple(kind.name for kind in _KINDS if kind.built_in)  # what a plain run tests


@cache
def load_checkable(spec: str) -> Checkable:
    """`spec` is a name that gemmref knows, or the path of a manifest or of a Python file that defines SUBJECT."""
    name, path = spec.strip().lower(), Path(spec)
    if name in _NAMED:
        checkable = _NAMED[name]()
        checkable.spec = name
        return checkable
    if load := {".toml": ManifestSubject, ".py": load_python_subject}.get(path.suffix.lower()):
        return _load_file(load, path.absolute())
    raise UsageError(
        f"unknown strategy {spec!r}; choose from {', '.join(_NAMED)}, or give a manifest (.toml) or a Python file (.py)"
    )


def load_subject(spec: str) -> Subject:
    subject = load_checkable(spec)
    if not isinstance(subject, Subject):
        raise UsageError(f"{subject.name} is no GEMM, so it cannot be tuned or timed but as a stage of a strategy")
    return subject


@cache
def _load_file(load: Callable[[Path], Subject], path: Path) -> Subject:
    subject = load(path)
    if not re.fullmatch(r"\w[\w.+-]{0,99}", subject.name):
        raise UsageError(
            f"{path}: the name {subject.name!r} goes into case ids, so it must be up to 100 letters, digits, "
            "_ . + and -, and start with a letter or a digit"
        )
    if subject.name.lower() in _NAMED:
        raise UsageError(f"{path}: the name {subject.name!r} belongs to a built-in subject; choose another")
    subject.spec = str(path)
    return subject

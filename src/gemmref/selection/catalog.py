"""Finds a subject by its name, its manifest or its Python file."""

import re
from functools import cache
from pathlib import Path

from gemmref.core.errors import UsageError
from gemmref.selection.auto import Auto
from gemmref.selection.strategies import STRATEGIES
from gemmref.subjects.clblast import CLBlast
from gemmref.subjects.manifest.subject import ManifestSubject
from gemmref.subjects.python_file import load_python_subject
from gemmref.subjects.reshape import ReshapeLhs, ReshapeRhs
from gemmref.subjects.subject import Subject

RESHAPES = (ReshapeLhs, ReshapeRhs)
_KINDS: tuple[type[Subject], ...] = (*STRATEGIES, Auto, *RESHAPES)
_BUILT_IN = {kind.name: kind for kind in _KINDS}
# What a plain run tests.
DEFAULT_SUBJECTS = tuple(_BUILT_IN)
_NAMED: dict[str, type[Subject]] = {**_BUILT_IN, CLBlast.name: CLBlast}


@cache
def load_subject(spec: str) -> Subject:
    """`spec` is a built-in name, or the path of a manifest or of a Python file that defines SUBJECT."""
    name, path = spec.strip().lower(), Path(spec)
    if name in _NAMED:
        subject = _NAMED[name]()
        subject.spec = name
        return subject
    if path.suffix.lower() in (".toml", ".py"):
        return _load_file(path.absolute())
    raise UsageError(
        f"unknown strategy {spec!r}; choose from {', '.join(_NAMED)}, or give a manifest (.toml) or a Python file (.py)"
    )


@cache
def _load_file(path: Path) -> Subject:
    subject = load_python_subject(path) if path.suffix.lower() == ".py" else ManifestSubject(path)
    if not re.fullmatch(r"\w[\w.+-]{0,99}", subject.name):
        raise UsageError(
            f"{path}: the name {subject.name!r} goes into case ids, so it must be up to 100 letters, digits, "
            "_ . + and -, and start with a letter or a digit"
        )
    if subject.name.lower() in _NAMED:
        raise UsageError(f"{path}: the name {subject.name!r} belongs to a built-in subject; choose another")
    subject.spec = str(path)
    return subject


def may_vary_groups(subject: Subject) -> bool:
    """Whether each shape can bring a new size of work-group, as when the driver is left to choose it."""
    return not subject.fixes_group_size if isinstance(subject, ManifestSubject) else subject.spec.endswith(".py")

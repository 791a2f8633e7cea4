"""Loads the subject that a user's Python file defines."""

import hashlib
import importlib.util
import re
import sys
import traceback
from pathlib import Path

from gemmref.core.errors import UsageError
from gemmref.core.files import read_text
from gemmref.opencl.source import load_source
from gemmref.subjects.subject import Subject


def as_statements(python: str) -> str:
    """Near enough to C for the oracle to find its numbers and conditions."""
    return re.sub(r"#.*|\belif\b|$", ";", python.replace("//", "/"), flags=re.MULTILINE)


def load_python_subject(path: Path) -> Subject:
    """Unless the subject sets its own digest and text, they cover the file and the .cl files beside it."""
    text = read_text(path)
    name = "gemmref_subject_" + hashlib.sha256(bytes(path)).hexdigest()[:16]
    spec = importlib.util.spec_from_file_location(name, path)
    if not spec or not spec.loader:
        raise UsageError(f"{path} is not a Python file")
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    sys.path.append(str(path.parent))  # so that it can import its neighbours
    try:
        spec.loader.exec_module(module)
        subject = getattr(module, "SUBJECT", None)
        if isinstance(subject, type) and issubclass(subject, Subject):
            subject = subject()
    except (Exception, SystemExit) as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
        place = f"{path}, line {lines[-1]}" if lines else path
        raise UsageError(f"{place}: {type(error).__name__}: {error}") from None
    if not isinstance(subject, Subject) or not isinstance(getattr(subject, "name", None), str):
        raise UsageError(f"{path} must set SUBJECT to a gemmref.subjects.subject.Subject that has a name")
    kernels = "".join(map(load_source, sorted(path.parent.glob("*.cl"))))
    subject.digest = subject.digest or hashlib.sha256((text + kernels).encode()).hexdigest()[:16]
    subject.text = subject.text or kernels + as_statements(text)
    return subject

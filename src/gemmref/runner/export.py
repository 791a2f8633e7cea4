"""Writes cases out as a folder that runs without gemmref."""

import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

from gemmref.core.case import Job, Mode
from gemmref.core.errors import UsageError
from gemmref.core.result import CaseStopped
from gemmref.runner import sanitizer
from gemmref.runner.capacity import unsupported
from gemmref.runner.runner import Runner
from gemmref.worker.export import write_cases


def export(runner: Runner, jobs: Sequence[Job], folder: Path) -> None:
    """The folder appears whole or not at all."""
    device, settings = runner.device, runner.settings
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UsageError(f"{folder} exists and is not an empty folder; give another to --export")
    for job in jobs:
        if reason := unsupported(device, job):
            raise UsageError(f"{job.case.id} cannot run on {device}: {reason}")
    timeout = sum(settings.timeout_for(job.case.problem.shape) for job in jobs)
    is_sanitized = any(job.case.mode is Mode.SANITIZED for job in jobs)
    oclgrind = {**sanitizer.VARIABLES, "OCLGRIND_BUILD_OPTIONS": sanitizer.UNOPTIMISED} if is_sanitized else None
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            draft = Path(scratch).resolve() / "case"
            runner.process.call(10 * timeout, write_cases, jobs, settings.seed, draft, timeout, oclgrind)
            shutil.copytree(draft, folder, dirs_exist_ok=True, copy_function=shutil.move)
    except CaseStopped as stopped:
        raise UsageError(f"the case cannot be exported: {stopped}") from None
    except OSError as error:
        raise UsageError(f"cannot write {folder}: {error.strerror}") from None

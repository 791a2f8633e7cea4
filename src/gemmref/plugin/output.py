"""The folder that a run writes to."""

import tempfile
from datetime import UTC, datetime
from pathlib import Path

import pytest

from gemmref.core.errors import UsageError
from gemmref.core.record import Verdict, load_run

_OTHER_FILES = ("report.html", "benchmark.json", "junit.xml")


def choose_folder(config: pytest.Config) -> Path:
    wanted: Path | None = config.option.gemm_out
    parent = wanted or config.invocation_params.dir / "artifacts"
    try:
        parent.mkdir(parents=True, exist_ok=True)
        if wanted:
            return wanted.resolve()
        folder = Path(tempfile.mkdtemp(prefix=f"{datetime.now(UTC):%Y%m%d-%H%M%S}-", dir=parent))
        folder.chmod(parent.stat().st_mode)
    except OSError as error:
        raise UsageError(f"cannot make the output folder in {parent}: {error.strerror}") from None
    return folder


def _holds_no_results(record: Path) -> bool:
    """As after a mistyped filter."""
    try:
        run = load_run(record)
    except UsageError:
        return False
    return run.verdict is Verdict.FAILED and not any(each.validations or each.benchmarks for each in run.devices)


def claim_folder(config: pytest.Config, folder: Path) -> None:
    """Nothing is overwritten: any earlier record may be someone's baseline."""
    record = folder / "run.json"
    try:
        if _holds_no_results(record):
            record.unlink()
        elif taken := next((name for name in _OTHER_FILES if (folder / name).exists()), None):
            raise UsageError(f"{folder} already holds {taken}, as of an earlier run; give another --gemm-out")
        record.touch(exist_ok=False)
    except FileExistsError:
        raise UsageError(f"{folder} already holds a run, which may be a baseline; give another --gemm-out") from None
    except OSError as error:
        raise UsageError(f"cannot write to {folder}: {error.strerror}") from None
    if hasattr(config.option, "xmlpath"):
        config.option.xmlpath = config.option.xmlpath or str(folder / "junit.xml")

"""The folder that a run writes to."""

import tempfile
from datetime import UTC, datetime
from pathlib import Path

import pytest

from gemmref.core.errors import UsageError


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


def claim_folder(config: pytest.Config, folder: Path) -> None:
    """Any earlier record may be someone's baseline, so none is overwritten."""
    try:
        (folder / "run.json").touch(exist_ok=False)
    except FileExistsError:
        raise UsageError(f"{folder} already holds a run, which may be a baseline; give another --gemm-out") from None
    except OSError as error:
        raise UsageError(f"cannot write to {folder}: {error.strerror}") from None
    config.option.xmlpath = config.option.xmlpath or str(folder / "junit.xml")

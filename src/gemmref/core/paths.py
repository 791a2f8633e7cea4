"""Where the shipped kernels, datasets and tests lie."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent.parent
# A wheel carries them inside the package; a checkout has them at its root.
SUITE = _PACKAGE / "suite" if (_PACKAGE / "suite").is_dir() else _PACKAGE.parent.parent
KERNELS = SUITE / "kernels"
DATASETS = SUITE / "datasets"

"""The shapes and configs that come with gemmref."""

from pathlib import Path
from typing import Literal

from gemmref.core.config import Config, ConfigSpace
from gemmref.core.errors import UsageError
from gemmref.core.paths import DATASETS
from gemmref.core.problem import Shape
from gemmref.datasets.configs import read_configs
from gemmref.datasets.shapes import read_shapes

WORKLOADS = ("alexnet", "googlenet", "resnet50", "mobilenet", "bert", "llm_prefill", "llm_decode")


def shipped_shapes(name: str) -> list[Shape]:
    files = {path.stem: path for path in (DATASETS / "shapes").glob("*.csv")}
    if name not in files:
        raise UsageError(f"no shipped shapes are called {name!r}; choose from {', '.join(sorted(files))}")
    return read_shapes(files[name])


def shipped_configs(strategy: str, space: ConfigSpace, tier: Literal["quick", "full"]) -> list[Config]:
    configs = read_configs(DATASETS / "configs" / f"{strategy}.csv", space)
    more = DATASETS / "configs" / f"{strategy}.full.csv"
    return configs + read_configs(more, space) if tier == "full" and more.exists() else configs


def find_shapes(file_or_name: Path) -> list[Shape]:
    """A file, or else a shipped set."""
    is_name = len(file_or_name.parts) == 1 and not file_or_name.suffix and not file_or_name.is_file()
    return shipped_shapes(file_or_name.name) if is_name else read_shapes(file_or_name)

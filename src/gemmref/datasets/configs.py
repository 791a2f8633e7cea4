"""Config files: one config of a strategy in each row."""

from pathlib import Path

from gemmref.core.config import Config, ConfigSpace
from gemmref.datasets.table import read_table


def read_configs(path: Path, space: ConfigSpace) -> list[Config]:
    return read_table(path, space)


def format_config(config: Config, space: ConfigSpace) -> str:
    """The row that ACL reads. half_sums is not one of its columns, so it shows only where it is set."""
    return ",".join(str(value) for name, value in space.settings(config).items() if value or name != "half_sums")

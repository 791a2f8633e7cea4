"""Config files: one config of a strategy in each row."""

from pathlib import Path

from gemmref.core.config import Config, ConfigSpace
from gemmref.datasets.table import read_table


def read_configs(path: Path, space: ConfigSpace) -> list[Config]:
    return read_table(path, space)


def format_config(config: Config, space: ConfigSpace) -> str:
    """The row that ACL reads. The columns from half_sums on are not ACL's, so they show only where they are set."""
    acl_columns = space.names.index("half_sums") if "half_sums" in space.names else len(space.names)
    return ",".join(map(str, list(space.settings(config).values())[: max(acl_columns, len(config))]))

"""Puts the winners into a tuned table."""

from collections.abc import Mapping
from pathlib import Path

from gemmref.core.errors import UsageError
from gemmref.core.problem import Shape
from gemmref.selection.tuned import FORMAT, TunedEntry, TunedTable, load_table, save_table
from gemmref.tuning.finals import Winner
from gemmref.tuning.task import Task


def entries_to_merge(path: Path, task: Task) -> list[TunedEntry]:
    """Those of the table at `path`, which need not exist yet."""
    if not path.exists():
        return []
    table = load_table(path)
    if table.device != task.device.identity:
        raise UsageError(f"{path} is the table of {table.device!r}, not of {task.device.identity!r}")
    return table.entries


def write_table(path: Path, task: Task, winners: Mapping[Shape, Winner], merge: bool) -> None:
    """With `merge`, entries for other shapes and types are kept."""
    entries = {(entry.shape, entry.dtype): entry for entry in (entries_to_merge(path, task) if merge else [])}
    for shape, winner in winners.items():
        entries[shape, task.dtype] = TunedEntry(shape, task.dtype, *winner.candidate, float(f"{winner.seconds:.4g}"))
    save_table(TunedTable(FORMAT, task.device.identity, task.device.driver, list(entries.values())), path)

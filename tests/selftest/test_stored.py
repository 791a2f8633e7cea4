"""Files of every released format version open whole. stored/N/ holds those of version N, and never changes."""

import json
from pathlib import Path

import msgspec
import pytest

from gemmref.core.device import DeviceInfo
from gemmref.core.dtypes import DType
from gemmref.core.record import load_run
from gemmref.selection.tuned import load_table
from gemmref.tuning.journal import Journal
from gemmref.tuning.task import Task

STORED = Path(__file__).parent / "stored"


def holds(read, stored):
    """Later versions add fields."""
    if isinstance(stored, dict):
        return all(holds(read[name], value) for name, value in stored.items())
    if isinstance(stored, list):
        return len(read) == len(stored) and all(map(holds, read, stored))
    return read == stored


@pytest.mark.parametrize(
    ("path", "load"),
    [
        (path, load)
        for name, load in (("run", load_run), ("tuned", load_table))
        for path in STORED.glob(f"*/{name}.json")
    ],
)
def test_nothing_is_lost_in_reading(path, load):
    read = msgspec.json.encode(load(path), order="deterministic")
    assert holds(json.loads(read), json.loads(path.read_text()))


def test_an_earlier_journal_opens_and_keeps_its_lines(tmp_path):
    stored = (STORED / "1" / "journal.jsonl").read_bytes()
    (tmp_path / "journal.jsonl").write_bytes(stored)
    with Journal(tmp_path / "journal.jsonl", Task(DeviceInfo("A GPU"), DType.F32, []), seed=0) as journal:
        assert journal.foreign == sum(b'"step":"clock"' not in line for line in stored.splitlines()[1:]) > 0
    assert (tmp_path / "journal.jsonl").read_bytes() == stored

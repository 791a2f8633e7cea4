"""Files of every released format version open whole. stored/N/ holds those of version N, and never changes."""

import json
from pathlib import Path

import msgspec
import pytest

from gemmref.core.record import load_run
from gemmref.selection.tuned import load_table

VERSIONS = sorted((Path(__file__).parent / "stored").iterdir())


@pytest.mark.parametrize("folder", VERSIONS, ids=lambda folder: folder.name)
@pytest.mark.parametrize(("name", "load"), [("run.json", load_run), ("tuned.json", load_table)])
def test_nothing_is_lost_in_reading(folder, name, load):
    read = msgspec.json.encode(load(folder / name), order="deterministic")
    assert json.loads(read) == json.loads((folder / name).read_text())

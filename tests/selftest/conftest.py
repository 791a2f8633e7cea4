import pytest

from gemmref.cli.main import main
from gemmref.planning import oracle


@pytest.fixture(autouse=True)
def own_locks(tmp_path_factory, monkeypatch):
    """So that self-tests running side by side do not wait for one another."""
    monkeypatch.setenv("GEMMREF_LOCK_DIR", str(tmp_path_factory.getbasetemp()))


@pytest.fixture
def short_search(monkeypatch):
    """For tests of other things than the oracle's search. Its fixed layers stay whole."""
    monkeypatch.setitem(oracle._EFFORT, oracle.Depth.THOROUGH, 0.05)


@pytest.fixture
def gemmref(capsys):
    """Runs a command, and gives its exit code and all that it printed."""

    def run(*arguments):
        code = main(list(map(str, arguments)))
        return code, "".join(capsys.readouterr())

    return run

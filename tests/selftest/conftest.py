import pytest

from gemmref.cli.main import main


@pytest.fixture(autouse=True)
def own_locks(tmp_path_factory, monkeypatch):
    """So that self-tests running side by side do not wait for one another."""
    monkeypatch.setenv("GEMMREF_LOCK_DIR", str(tmp_path_factory.getbasetemp()))


@pytest.fixture
def gemmref(capsys):
    """Runs a command, and gives its exit code and all that it printed."""

    def run(*arguments):
        code = main(list(map(str, arguments)))
        return code, "".join(capsys.readouterr())

    return run

"""`gemmref run`: the suite, from wherever the package is installed."""

from collections.abc import Sequence

import pytest

from gemmref.core.paths import SUITE
from gemmref.core.record import Verdict
from gemmref.plugin.arguments import attach_values

_EXIT_CODES = {
    pytest.ExitCode.OK: 0,
    pytest.ExitCode.INTERRUPTED: 130,
    pytest.ExitCode.USAGE_ERROR: 2,
    pytest.ExitCode.NO_TESTS_COLLECTED: 2,
}


class _Listener:
    verdict: Verdict | None = None
    failed = met_bad_input = False

    def pytest_unconfigure(self, config: pytest.Config) -> None:
        if recorder := config.pluginmanager.get_plugin("gemmref-recorder"):
            self.verdict, self.met_bad_input = recorder.run.verdict, recorder.met_bad_input

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        self.failed = bool(session.shouldfail or session.shouldstop)


def run(arguments: Sequence[str]) -> int:
    listener = _Listener()
    # With the suite's own root, test ids are those of a checkout. That folder may be read-only, hence no cache.
    setup = [
        "-c",
        str(SUITE / "pytest.ini"),
        "--rootdir",
        str(SUITE),
        "--noconftest",
        "-p",
        "gemmref.plugin",
        "-p",
        "no:cacheprovider",
    ]
    code = pytest.ExitCode(pytest.main([*setup, *attach_values(arguments)], plugins=[listener]))
    if listener.met_bad_input:
        return 2
    if listener.verdict is Verdict.INCONCLUSIVE:
        return 3
    # xdist reports a run that stopped at its first failure as interrupted.
    return 1 if listener.failed and code is pytest.ExitCode.INTERRUPTED else _EXIT_CODES.get(code, 1)

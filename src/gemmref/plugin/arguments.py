"""Lets `pytest --gemm-shapes FILE` work for a file anywhere. It does nothing in a run without such an option.

pytest picks its root folder before it knows the suite's options, takes such a FILE for a test path, and then misses
the suite's conftest.py. So this module is the package's one pytest entry point, and starts over with
`--gemm-shapes=FILE`.
"""

from collections.abc import Sequence

import pytest

# Those of the suite's options whose value can be taken for a path. Other projects' options are left alone.
_WITH_VALUES = {
    f"--gemm-{name}" for name in ("shapes", "configs", "kernel", "strategy", "baseline", "gate", "out", "label")
}


def attach_values(arguments: Sequence[str]) -> list[str]:
    attached: list[str] = []
    for argument in map(str, arguments):
        awaits_value = attached and attached[-1] in _WITH_VALUES
        if awaits_value and not argument.startswith("--"):
            attached[-1] += f"={argument}"
        else:
            attached.append(argument)
    return attached


def _must_start_over(config: pytest.Config) -> bool:
    return len(attach_values(config.invocation_params.args)) != len(config.invocation_params.args)


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config, args: list[str]) -> None:
    if _must_start_over(early_config):
        args[:] = ["--noconftest"]
        early_config.known_args_namespace.noconftest = True


@pytest.hookimpl(tryfirst=True)
def pytest_cmdline_main(config: pytest.Config) -> int | None:
    if not _must_start_over(config):
        return None
    return pytest.main(attach_values(config.invocation_params.args), list(config.invocation_params.plugins or ()))

"""Gives the suite's tests their planned cases, and sends each test's results along with its report."""

import gc
from collections.abc import Callable, Generator
from typing import Any

import msgspec
import pytest

from gemmref.core.case import Job, Mode
from gemmref.core.errors import UsageError
from gemmref.core.row import Row
from gemmref.fixtures import BAD_INPUT, RESULTS, SESSION, Target
from gemmref.fixtures.markers import RowShape
from gemmref.planning.suite import Part
from gemmref.plugin.session import SuiteSession

_LONG_GROUP = 256  # cases: a strategy's first config has more, and `auto` builds many programs for them
# What a test marked `gemm_plan` can take of each case.
_PARAMETERS: dict[str, Callable[[Job], Any]] = {
    "gemm_case": lambda job: job,
    "gemm_subject": lambda job: job.spec,
    "gemm_config": lambda job: job.case.config,
    "gemm_dtype": lambda job: job.case.problem.dtype,
    "gemm_shape": lambda job: RowShape.of(Row.whole(job.case.problem)),
    "alpha": lambda job: job.case.problem.alpha,
    "beta": lambda job: job.case.problem.beta,
}


def suite_session(config: pytest.Config) -> SuiteSession:
    session = config.stash[SESSION]
    assert isinstance(session, SuiteSession)
    return session


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers", f"gemm_plan(PART, inputs=): the run's planned cases of one part: {', '.join(Part)}"
    )


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if not (mark := metafunc.definition.get_closest_marker("gemm_plan")):
        return
    session, part, inputs = suite_session(metafunc.config), Part(*mark.args), mark.kwargs.get("inputs")
    try:
        planned = [(each, each.job) for each, its_part in session.plan.items() if its_part is part and each.job]
    except UsageError as error:  # on a gateway, which finds its own devices
        raise pytest.Collector.CollectError(f"{BAD_INPUT}{error}") from None
    names = [name for name in _PARAMETERS if name in metafunc.fixturenames]
    rows = [
        (each, *(_PARAMETERS[name](job) for name in names))
        for each, job in planned
        if inputs in (None, job.case.inputs)
    ]
    metafunc.parametrize(["gemm_target", *names], rows, ids=[session.test_id(row[0]) for row in rows])


def _target_of(item: pytest.Item) -> Target | None:
    target = item.callspec.params.get("gemm_target") if hasattr(item, "callspec") else None
    return target if isinstance(target, Target) and target.job else None


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    """Users' own tests, then each program's cases together, and last the benchmarks.

    Long groups come first, so that no worker is left with one while the others wait. The rest keep their order, in
    which neighbours share builds.
    """
    own, timed, programs = [], {}, dict[object, list[pytest.Item]]()
    for item in items:
        if (target := _target_of(item)) and target.job:
            case = target.job.case
            if case.mode is Mode.TIMED:
                timed[item] = target
            else:
                programs.setdefault((target.device, case.program, case.mode is Mode.SANITIZED), []).append(item)
        elif not item.get_closest_marker("gemm_plan"):  # else it is pytest's placeholder for a part without cases
            own.append(item)
    groups = sorted(programs.values(), key=lambda group: len(group) < _LONG_GROUP)
    items[:] = [*own, *(item for group in groups for item in group), *timed]
    suite_session(config).to_time = list(timed.values())
    gc.freeze()  # or every full collection would walk through all the tests


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    is_planned = _target_of(item) is not None
    if is_planned and report.failed and report.longreprtext.startswith(BAD_INPUT):
        item.session.shouldfail = report.longreprtext  # as with a manifest that disagrees with its kernel
    if report.when != "call" or RESULTS not in item.stash:
        return report
    session, results = suite_session(item.config), item.stash[RESULTS]
    del item.stash[RESULTS]
    if not (is_planned or report.failed):  # a user's test may expect a kernel to fail
        results = [each for each in results if each.ok]
    vars(report)["gemm_cases"] = msgspec.json.encode([session.report(each) for each in results]).decode()
    if report.failed and (wrong := [each for each in results if not each.ok]):
        if all(excuses := [session.excuse(each.device, each.record) for each in wrong]):
            report.outcome, report.wasxfail = "skipped", excuses[0]
        elif is_planned:
            report.longrepr = wrong[0].explanation  # the test's own traceback would add nothing
    return report

"""The suite's fixtures. Each `*_case` fixture is parametrized with its part of the planned cases."""

from collections.abc import Callable, Generator

import msgspec
import pytest

from gemmref.core.case import Mode
from gemmref.core.errors import UsageError
from gemmref.core.result import Status
from gemmref.plugin.workbench import Assignment, Outcome, Workbench
from gemmref.selection.catalog import RESHAPES

WORKBENCH = pytest.StashKey[Workbench]()
BAD_INPUT = "bad input: "
_OUTCOME = pytest.StashKey[Outcome]()
_RESHAPE_NAMES = {kind.name for kind in RESHAPES}
_CASE_FIXTURES = ("gemm_case", "reshape_case", "sanitized_case", "timed_case")

Submit = Callable[[Assignment], Outcome]


def _fixture_of(assignment: Assignment) -> str:
    case = assignment.entry.case
    if case.mode in (Mode.TIMED, Mode.SANITIZED):
        return f"{case.mode}_case"
    return "reshape_case" if case.subject in _RESHAPE_NAMES else "gemm_case"


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    workbench = metafunc.config.stash[WORKBENCH]
    for fixture in set(_CASE_FIXTURES) & set(metafunc.fixturenames):
        try:
            assignments = [each for each in workbench.assignments if _fixture_of(each) == fixture]
        except UsageError as error:  # on a gateway, which finds its own devices
            raise pytest.Collector.CollectError(f"{BAD_INPUT}{error}") from None
        metafunc.parametrize(fixture, assignments, indirect=True, ids=list(map(workbench.test_id, assignments)))


def assignment_of(item: pytest.Item) -> Assignment | None:
    parameters = item.callspec.params.values() if hasattr(item, "callspec") else ()
    return next((value for value in parameters if isinstance(value, Assignment)), None)


def _case_fixture(name: str, description: str) -> object:
    def fixture(request: pytest.FixtureRequest) -> Assignment:
        assignment: Assignment = request.param
        return assignment

    fixture.__doc__ = description
    return pytest.fixture(fixture, name=name)


gemm_case = _case_fixture("gemm_case", "A subject, config, problem and kind of inputs, on one device.")
reshape_case = _case_fixture("reshape_case", "A reshape kernel's config and operand, on one device.")
sanitized_case = _case_fixture("sanitized_case", "A small case to run under Oclgrind.")
timed_case = _case_fixture("timed_case", "A case to time, on one device.")


def _submitter(item: pytest.Item, work: Submit) -> Submit:
    def submit(assignment: Assignment) -> Outcome:
        __tracebackhide__ = True
        try:
            outcome = item.stash[_OUTCOME] = work(assignment)
        except UsageError as error:  # such as a manifest that disagrees with its kernel: no other case will do better
            item.session.shouldfail = str(error)
            raise pytest.fail.Exception(f"{BAD_INPUT}{error}", pytrace=False) from None
        if outcome.result.status in (Status.UNSUPPORTED, Status.UNCHECKED):
            pytest.skip(outcome.result.message.partition("\n")[0])
        if outcome.excuse:
            pytest.xfail(outcome.excuse)
        return outcome

    return submit


@pytest.fixture
def validate(request: pytest.FixtureRequest) -> Submit:
    """Runs a case in the device process and judges it. Skips it, with the reason, where it is unsupported."""
    return _submitter(request.node, request.config.stash[WORKBENCH].validate)


@pytest.fixture
def measure(request: pytest.FixtureRequest) -> Submit:
    """Checks a case and times it in several fresh processes, with the device to itself."""
    return _submitter(request.node, request.config.stash[WORKBENCH].time)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    if report.when == "call" and (outcome := item.stash.get(_OUTCOME, None)):
        del item.stash[_OUTCOME]
        vars(report)["gemm_outcome"] = msgspec.json.encode(outcome).decode()
        if report.failed and outcome.explanation:
            report.longrepr = outcome.explanation  # the test's own traceback would add nothing
    return report

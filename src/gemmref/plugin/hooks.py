"""Sets the suite up. Every process gets a workbench; the one that the user started also gets the recorder."""

import signal
import tempfile
import threading
from collections.abc import Generator
from typing import Any

import msgspec
import pytest

from gemmref.core.case import Mode
from gemmref.core.errors import UsageError
from gemmref.planning.suite import Selection
from gemmref.plugin.arguments import attach_values
from gemmref.plugin.fixtures import WORKBENCH, assignment_of
from gemmref.plugin.options import Order, add_options, read_order
from gemmref.plugin.output import choose_folder, claim_folder
from gemmref.plugin.recorder import Recorder
from gemmref.plugin.refusals import plan_for
from gemmref.plugin.scheduling import ProgramScheduling
from gemmref.plugin.workbench import Workbench
from gemmref.runner import lock

_MAX_WORKERS = 16  # each holds a context, and with it some hundred MB of a GPU's memory


def pytest_addoption(parser: pytest.Parser) -> None:
    add_options(parser)


@pytest.hookimpl(wrapper=True)
def pytest_cmdline_main(config: pytest.Config) -> Generator[None, Any, Any]:
    option = config.option
    if option.tx and option.numprocesses is not None:
        raise pytest.UsageError("xdist drops --tx gateways when -n is given; give one or the other")
    if hasattr(config, "workerinput"):
        option.tx = []  # it has parsed the controller's arguments, and must not start gateways of its own
    elif option.tx:
        option.dist = "each"  # any other mode would share the cases out among the devices
    elif option.dist == "each":
        raise pytest.UsageError("--dist each is for --tx gateways; for several local devices, repeat --gemm-device")
    # Workers parse these again, and by then the output folder exists and would pass for a test path.
    invocation = config.invocation_params
    config.invocation_params = pytest.Config.InvocationParams(
        args=attach_values(invocation.args), plugins=invocation.plugins, dir=invocation.dir
    )
    if config.args_source is pytest.Config.ArgsSource.INVOCATION_DIR:  # `gemmref run`, away from the suite's folder
        config.args = [str(config.rootpath / path) for path in config.getini("testpaths")]
    return (yield)


@pytest.hookimpl(wrapper=True)
def pytest_xdist_auto_num_workers() -> Generator[None, int, int]:
    return min((yield), _MAX_WORKERS)


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config: pytest.Config) -> None:
    if config.option.help or config.option.markers:
        return
    worker = getattr(config, "workerinput", {})
    try:
        order = msgspec.json.decode(worker["gemm_order"], type=Order) if worker else _start_run(config)
    except UsageError as error:
        raise pytest.UsageError(str(error)) from None
    # The order holds this choice now; pytest-benchmark would skip every test that does not use its fixture.
    config.option.benchmark_only = False
    workbench = config.stash[WORKBENCH] = Workbench(order, worker.get("workerid", ""))
    config.add_cleanup(workbench.close)


def _start_run(config: pytest.Config) -> Order:
    option, order = config.option, read_order(config)
    if order.selection != Selection(order.selection.tier):  # so that a refusal comes once, not from every worker
        for device in order.devices.values():
            plan_for(order.selection, device)
    if option.collectonly or option.showfixtures:
        return order
    with lock.validating(order.devices.values()):  # unlike a worker, this process can say that it waits
        folder = choose_folder(config)
    claim_folder(config, folder)
    if order.compiles_afresh and not order.is_farm:
        cache = tempfile.TemporaryDirectory(prefix="gemmref-cache-", ignore_cleanup_errors=True)
        config.add_cleanup(cache.cleanup)
        order.cache_folder = cache.name
    if threading.current_thread() is threading.main_thread():  # CI cancels a job with SIGTERM: treat it as Ctrl-C
        previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
        config.add_cleanup(lambda: signal.signal(signal.SIGTERM, previous) and None)  # type: ignore[arg-type]
    config.pluginmanager.register(Recorder(config, order, folder), "gemmref-recorder")
    return order


def pytest_configure_node(node: Any) -> None:
    node.workerinput["gemm_order"] = msgspec.json.encode(node.config.stash[WORKBENCH].order)


@pytest.hookimpl(tryfirst=True)
def pytest_xdist_make_scheduler(config: pytest.Config, log: Any) -> ProgramScheduling | None:
    return None if config.option.dist == "each" else ProgramScheduling(config, log)


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    """Drops the placeholder of a test that has no cases, and puts the benchmarks last."""
    cases = {item: assignment_of(item) for item in items}
    timed = {item: case for item, case in cases.items() if case and case.entry.case.mode is Mode.TIMED}
    items[:] = [
        *(item for item, case in cases.items() if item not in timed and (case or not hasattr(item, "callspec"))),
        *timed,
    ]
    config.stash[WORKBENCH].to_time = list(timed.values())


@pytest.hookimpl(tryfirst=True)
def pytest_sessionfinish(session: pytest.Session) -> None:
    session.config.stash[WORKBENCH].close()  # which lets the benchmarks start

"""Gathers every worker's results into the run record, applies the gate, and writes the artifacts."""

import time
from collections.abc import Generator, Iterable
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import msgspec
import pytest

from gemmref import __version__
from gemmref.core.case import Mode
from gemmref.core.errors import UsageError
from gemmref.core.record import FORMAT, DeviceRun, Run, Verdict, save_run
from gemmref.core.result import Result
from gemmref.gate.summary import summary_lines, verdict_line
from gemmref.gate.verdict import conclude
from gemmref.plugin.allure_results import AllureResults
from gemmref.plugin.benchmark_json import add_benchmark, describe_machine, write_benchmark_json
from gemmref.plugin.fixtures import BAD_INPUT
from gemmref.plugin.gate_tests import INCONCLUSIVE, report_findings, report_problems
from gemmref.plugin.options import Order, describe_selection
from gemmref.plugin.scheduling import split_test_id
from gemmref.plugin.workbench import Outcome
from gemmref.report.page import write_report
from gemmref.selection.catalog import DEFAULT_SUBJECTS, load_subject

_SAVE_EVERY = 10  # seconds: what a killed run can lose
_decode_outcome = msgspec.json.Decoder(Outcome).decode


class Recorder:
    def __init__(self, config: pytest.Config, order: Order, folder: Path) -> None:
        self._config, self._order, self._folder = config, order, folder
        self._started = self._saved = time.monotonic()
        self._devices = {name: DeviceRun(name, device, "") for name, device in order.devices.items()}
        self._awaited: dict[str, None] = {}  # test ids without a result
        self._concluded = False
        self.met_bad_input = False  # found only in a worker, and so not a usage error of pytest's
        self._allure = AllureResults(folder / "allure-results")
        subjects = map(load_subject, order.selection.subjects or DEFAULT_SUBJECTS)
        self.run = Run(
            format=FORMAT,
            started=datetime.now(UTC).isoformat(timespec="seconds"),
            seconds=0,
            verdict=Verdict.PARTIAL,
            label=config.option.gemm_label,
            version=__version__,
            tier=order.selection.tier,
            seed=order.seed,
            selection=describe_selection(config, order),
            sources={subject.name: subject.digest for subject in subjects},
            baseline=str(config.option.gemm_baseline or ""),
        )
        self._save()

    def _save(self) -> None:
        self.run.seconds = round(time.monotonic() - self._started, 1)
        self.run.devices = sorted(self._devices.values(), key=lambda device: device.name)
        save_run(self.run, self._folder / "run.json")
        self._saved = time.monotonic()

    def _device_of(self, node_id: str) -> str:
        return split_test_id(node_id)[1] or next(iter(self._devices), "")

    def pytest_report_header(self) -> list[str]:
        devices = "; ".join(map(str, self._order.devices.values())) or "those of the gateways"
        return [f"gemmref: {self.run.tier} tier, seed {self.run.seed}, device {devices}"]

    def _await(self, node_ids: Iterable[str]) -> None:
        self._awaited |= dict.fromkeys(node_id for node_id in node_ids if "/" in split_test_id(node_id)[0])

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self._await(item.nodeid for item in session.items)

    def pytest_xdist_node_collection_finished(self, ids: list[str]) -> None:
        if self._order.is_farm or not self._awaited:  # local workers all collect the same, and so do their replacements
            self._await(ids)

    def pytest_testnodedown(self, error: object) -> None:
        if error:
            self.run.problems.append(f"a worker was lost: {str(error).strip().splitlines()[-1]}")

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self.met_bad_input |= BAD_INPUT in report.longreprtext
            self.run.problems.append(f"collection failed: {report.longreprtext.strip().splitlines()[0]}")

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.when != "call" and report.passed:
            return
        self.met_bad_input |= report.failed and report.longreprtext.startswith(BAD_INPUT)
        try:
            result = self._keep(report)
            self._allure.add(report, self._device_of(report.nodeid), split_test_id(report.nodeid)[0], result)
            if time.monotonic() - self._saved > _SAVE_EVERY:
                self._save()
        except (UsageError, OSError) as error:
            pytest.exit(f"cannot keep the results in {self._folder}: {error}", pytest.ExitCode.USAGE_ERROR)

    def _keep(self, report: pytest.TestReport) -> Result | None:
        if not hasattr(report, "gemm_outcome"):
            return None
        outcome = _decode_outcome(vars(report).pop("gemm_outcome"))
        if header := outcome.header:
            known = self._devices.setdefault(header.name, header)
            known.host, known.environment = header.host, header.environment
            known.ceilings = header.ceilings or known.ceilings
        device, result = self._devices[outcome.device], outcome.result
        timed = result.case.endswith(f"/{Mode.TIMED}")
        (device.benchmarks if timed else device.validations).append(result.but(evidence={}))
        if result.times:
            add_benchmark(self._config, report.nodeid, device, result)
        self._awaited.pop(report.nodeid, None)
        return result

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        done = yield
        self._conclude(finished=True)
        report_findings(session, self.run)
        if self._awaited or any(device.validations or device.benchmarks for device in self.run.devices):
            report_problems(session, self.run)  # with nothing selected, pytest's own exit code says so
        return done

    def _conclude(self, finished: bool) -> None:
        self._concluded = True
        self.run.devices = sorted(self._devices.values(), key=lambda device: device.name)
        for node_id in self._awaited:
            if device := self._devices.get(self._device_of(node_id)):
                device.unfinished.append(split_test_id(node_id)[0])
        for name in set(map(self._device_of, self._awaited)) - set(self._devices):
            self.run.problems.append(f"{name}: no case has a result")
        for device in self.run.devices:  # as workers finish in any order
            device.validations.sort(key=lambda result: result.case)
        if finished and (gate := self._order.gate):
            gate.apply(self.run)
        conclude(self.run, self._order.policy, finished)

    def pytest_report_teststatus(
        self, report: pytest.TestReport
    ) -> tuple[str, str, tuple[str, dict[str, bool]]] | None:
        if hasattr(report, INCONCLUSIVE):
            return "inconclusive", "I", ("INCONCLUSIVE", {"yellow": True})
        return None

    @pytest.hookimpl(tryfirst=True)
    def pytest_benchmark_generate_machine_info(self) -> dict[str, Any]:
        return describe_machine(self.run.devices)

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if not self._concluded:
            self._conclude(finished=False)
        if session.testsfailed and self.run.verdict is Verdict.PASSED:
            self.run.verdict = Verdict.FAILED
            self.run.problems.append("a test failed outside any case")
        try:
            self._save()
            self._allure.finish(self.run)
            write_benchmark_json(self._config, self._folder / "benchmark.json")
            write_report(self.run, self._folder / "report.html")
        except UsageError as error:
            self.run.problems.append(str(error))
            self.run.verdict, session.exitstatus = Verdict.FAILED, pytest.ExitCode.USAGE_ERROR
        if self.run.verdict is not Verdict.PASSED and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    @pytest.hookimpl(trylast=True)
    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        terminalreporter.section("gemmref")
        for line in summary_lines(self.run):
            terminalreporter.line(line)
        terminalreporter.line(f"results: {self._folder}")
        passed = self.run.verdict is Verdict.PASSED
        terminalreporter.line(verdict_line(self.run), bold=True, green=passed, red=not passed)
